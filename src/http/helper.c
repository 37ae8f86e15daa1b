// SPDX-License-Identifier: MIT
#include "http/helper.h"

#include "base/channel.h"
#include "base/sandbox.h"
#include "http/routes.h"
#include "service/server.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define IDLE_SECONDS 10U
/* Beyond MaxConnections, these many are accepted so as to be told so. */
#define SPARE_CONNECTIONS 32
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

static void count_connection(void *data, struct MHD_Connection *connection,
                             void **state,
                             enum MHD_ConnectionNotificationCode code) {
  struct routes *routes = data;

  (void)connection;
  (void)state;
  if (code == MHD_CONNECTION_NOTIFY_STARTED)
    routes->connections++;
  else if (--routes->connections == 0)
    malloc_trim(0);
}

static int start_daemon(struct routes *routes, const char *cert,
                        const char *key, struct error *error) {
  bool has_tls = *routes->settings->cert_file;
  struct MHD_OptionItem tls[] = {
      {has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)cert},
      {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)key},
      {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)TLS_PRIORITIES},
      {MHD_OPTION_END, 0, NULL},
  };
  unsigned flags = MHD_USE_THREAD_PER_CONNECTION |
                   MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                   (has_tls ? MHD_USE_TLS : 0);

  if (MHD_start_daemon(
          flags, 0, NULL, NULL, routes_handle, routes, MHD_OPTION_LISTEN_SOCKET,
          FD_LISTENER, MHD_OPTION_CONNECTION_LIMIT,
          (unsigned)(routes->settings->max_connections + SPARE_CONNECTIONS),
          MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
          MHD_OPTION_NOTIFY_CONNECTION, count_connection, routes,
          MHD_OPTION_ARRAY, tls, MHD_OPTION_END))
    return 0;
  return fail(error, EIO, "libmicrohttpd does not start%s",
              has_tls
                  ? "; are CertFile and KeyFile a certificate and its key, in "
                    "PEM format and without a password?"
                  : "");
}

/* The settings stay in the channel, which is never read again. */
static int start(struct channel *setup, struct routes *routes,
                 struct error *error) {
  size_t offset = sizeof(*routes->settings);
  struct message message;

  if (channel_await(setup, -1, &message) <= 0)
    return fail_errno(error, -EPIPE);
  routes->settings = (const void *)message.data;

  const char *zone = message_text(&message, &offset);
  const char *cert = message_text(&message, &offset);
  const char *key = message_text(&message, &offset);
  if (!zone || !cert || !key)
    return fail_errno(error, -EBADMSG);
  /* With TZ set, glibc reads the zone's file now and never again. */
  setenv("TZ", zone, 1);
  tzset();
  signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_NAME, HTTP_HELPER_NAME);

  int status = sandbox_enter(SANDBOX_SERVER, error);
  return status < 0 ? status : start_daemon(routes, cert, key, error);
}

void http_helper_main(void) {
  struct channel setup = {.fd = FD_SETUP, .max_size = MAX_SERVICE_MESSAGE};
  struct routes routes = {.orders = FD_ORDERS};
  struct error error;
  int status = start(&setup, &routes, &error);

  channel_put_text(&setup, 0, status < 0 ? error.text : "");
  channel_flush(&setup);
  if (status == 0)
    TEMP_FAILURE_RETRY(
        poll(&(struct pollfd){.fd = FD_ORDERS, .events = POLLIN}, 1, -1));
  _exit(status < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
