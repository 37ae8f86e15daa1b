// SPDX-License-Identifier: MIT
#include "endpoint/server.h"

#include "base/file.h"
#include "base/text.h"
#include "endpoint/routes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PEM_SIZE MIB
#define IDLE_SECONDS 10U

/* Beyond MaxConnections, these many are accepted so as to be told so. */
#define SPARE_CONNECTIONS 32

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct server {
  struct routes routes;
  struct MHD_Daemon *daemon;
  char *cert, *key;
};

static void count_connection(void *data, struct MHD_Connection *connection,
                             void **state,
                             enum MHD_ConnectionNotificationCode code) {
  struct routes *routes = data;

  (void)connection;
  (void)state;
  if (code == MHD_CONNECTION_NOTIFY_STARTED)
    routes->connections++;
  else
    routes->connections--;
}

static int read_pem(const char *path, char **ret, struct error *error) {
  int status = file_read_text(AT_FDCWD, path, MAX_PEM_SIZE, ret, error);

  if (status == -EILSEQ) /* more likely DER than UTF-16 */
    fail(error, EILSEQ, "not in PEM format");
  return status < 0 ? fail_in(error, status, "cannot read %s", path) : 0;
}

/* Our own, for the reason if it fails. Returns the socket. */
static int listen_on(const struct address *address, struct error *error) {
  int on = 1, fd = socket(address->socket.any.sa_family,
                          SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

  if (fd >= 0 &&
      setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
      bind(fd, &address->socket.any, address->size) == 0 &&
      listen(fd, SOMAXCONN) == 0)
    return fd;

  int status = fail(error, errno, "%s", strerror(errno));
  if (fd >= 0)
    close(fd);
  return status;
}

static int start_daemon(struct server *server, int listener,
                        struct error *error) {
  const struct profile_settings *settings = server->routes.recorder->settings;
  struct MHD_OptionItem tls[] = {
      {server->cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
       server->cert},
      {MHD_OPTION_HTTPS_MEM_KEY, 0, server->key},
      {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)TLS_PRIORITIES},
      {MHD_OPTION_END, 0, NULL},
  };
  /* poll(), as the daemon has descriptors beyond the reach of select(). */
  unsigned flags = MHD_USE_THREAD_PER_CONNECTION |
                   MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                   (server->cert ? MHD_USE_TLS : 0);

  struct stat before = {0}, now;
  fstat(listener, &before);
  server->daemon = MHD_start_daemon(
      flags, 0, NULL, NULL, routes_handle, &server->routes,
      MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
      (unsigned)(settings->max_connections + SPARE_CONNECTIONS),
      MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_NOTIFY_CONNECTION,
      count_connection, &server->routes, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
  if (server->daemon)
    return 0;
  /* The library closes the listener on some failures, and not on others. */
  if (fstat(listener, &now) == 0 && now.st_dev == before.st_dev &&
      now.st_ino == before.st_ino)
    close(listener);
  return fail(error, EIO, "libmicrohttpd does not start%s",
              server->cert ? "; are CertFile and KeyFile a certificate and its "
                             "key, in PEM format and without a password?"
                           : "");
}

static int start(struct server *server, struct error *error) {
  const struct profile_settings *settings = server->routes.recorder->settings;
  const char *scratch = getenv("TMPDIR");
  int status = 0;

  text_format(server->routes.scratch, sizeof(server->routes.scratch), "%s",
              scratch && *scratch == '/' ? scratch : "/tmp");
  if (*settings->cert_file)
    status = read_pem(settings->cert_file, &server->cert, error);
  if (status == 0 && *settings->key_file)
    status = read_pem(settings->key_file, &server->key, error);
  if (status < 0)
    return status;

  int listener = listen_on(&settings->address, error);
  return listener < 0 ? listener : start_daemon(server, listener, error);
}

int server_new(const struct recorder *recorder, struct server **ret,
               struct error *error) {
  const struct address *address = &recorder->settings->address;
  struct server *server = calloc(1, sizeof(*server));
  if (!server)
    return fail(error, ENOMEM, "cannot serve profiles: %s", strerror(ENOMEM));
  server->routes.recorder = recorder;

  int status = start(server, error);
  if (status < 0) {
    server_free(server);
    return fail_in(error, status, "cannot serve profiles on %s", address->text);
  }
  log_message(LOG_INFO, "serving profiles at %s://%s/debug/pprof/",
              server->cert ? "https" : "http", address->text);
  if (!server->cert && !address_is_loopback(address))
    log_message(LOG_WARNING,
                "on %s the token and the profiles cross the network in the "
                "clear; set CertFile and KeyFile",
                address->text);
  *ret = server;
  return 0;
}

void server_free(struct server *server) {
  if (!server)
    return;
  if (server->daemon)
    MHD_stop_daemon(server->daemon);
  free(server->cert);
  free(server->key);
  free(server);
}
