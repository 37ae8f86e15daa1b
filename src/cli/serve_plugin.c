// SPDX-License-Identifier: MIT
#include "cli/serve_plugin.h"

#include "base/signals.h"
#include "service/service.h"

#include <string.h>
#include <unistd.h>

#define MAX_UNSENT ((size_t)1 << 20) /* beyond it, messages are dropped */
#define TURN_MS 1000

/* Any thread may write to it. Only the main thread reads. */
static struct channel plugin = {.fd = STDIN_FILENO,
                                .max_size = MAX_SERVICE_MESSAGE};
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

/* What the socket does not take now goes with the next heartbeat. */
static void tell(uint32_t type, const struct iovec *parts, size_t count) {
  pthread_mutex_lock(&writing);
  if (channel_unsent(&plugin) < MAX_UNSENT)
    channel_put_parts(&plugin, type, parts, count);
  channel_send(&plugin);
  pthread_mutex_unlock(&writing);
}

static void log_to_plugin(int level, const char *message) {
  const struct iovec parts[] = {{&(int32_t){level}, sizeof(int32_t)},
                                text_part(message)};

  tell(MESSAGE_LOG, parts, COUNT_OF(parts));
}

static void on_recorded(const char *target, const struct recorded *files) {
  const struct iovec parts[] = {text_part(target), text_part(files->pprof),
                                text_part(files->svg), text_part(files->why)};

  tell(MESSAGE_RECORDED, parts, COUNT_OF(parts));
}

static int take_settings(struct profile_settings *ret, struct error *error) {
  struct message message;
  int status = channel_await(&plugin, -1, &message);
  const char *version =
      status > 0 ? message_text(&message, &(size_t){0}) : NULL;

  if (!version)
    return fail(error, EPROTO, "--" PLUGIN_OPTION " is only for the plugin");
  if (strcmp(version, CGPERF_VERSION) != 0 ||
      channel_await(&plugin, -1, &message) <= 0 || message.size != sizeof(*ret))
    return fail(
        error, EPROTO,
        "the command is version " CGPERF_VERSION
        ", and the plugin is another; restart collectd after an upgrade");
  memcpy(ret, message.data, sizeof(*ret));
  return 0;
}

/* The first targets come before the start, so that no request finds none. */
static int start(struct service *service, struct error *error) {
  struct message targets;

  if (channel_await(&plugin, -1, &targets) <= 0)
    return fail_errno(error, -EPIPE);
  service_take(service, &targets);

  int status = service_start(service, error);
  if (status == 0 && service_listen(service, error) < 0)
    log_message(LOG_ERR, "%s", error->text);
  return status;
}

static void serve(struct service *service, int signals) {
  enum { SIGNALS = SERVICE_POLLFDS, PLUGIN, NR_POLLFDS };
  struct pollfd fds[NR_POLLFDS] = {
      [SIGNALS] = {.fd = signals, .events = POLLIN},
      [PLUGIN] = {.fd = plugin.fd, .events = POLLIN}};
  uint64_t heartbeat = 0;
  struct message message;

  while (!fds[SIGNALS].revents &&
         (!fds[PLUGIN].revents || channel_receive(&plugin) == 0)) {
    /* A request must see the targets that were sent before it. */
    while (channel_next(&plugin, &message) > 0)
      service_take(service, &message);
    service_work(service, fds);
    if (clock_now() >= heartbeat) {
      heartbeat = clock_now() + SECONDS_BETWEEN_HEARTBEATS * NS_PER_SECOND;
      tell(MESSAGE_ALIVE, NULL, 0);
    }
    service_pollfds(service, fds);
    poll(fds, NR_POLLFDS, TURN_MS);
  }
}

enum exit_status serve_for_plugin(void) {
  static struct profile_settings settings;
  struct service *service = NULL;
  struct error error;
  int signals = signals_catch((const int[]){0}, NULL);
  int status = signals < 0 ? fail_errno(&error, -errno)
                           : take_settings(&settings, &error);

  log_set_sink(log_to_plugin);
  if (status == 0)
    status = service_new(&settings, on_recorded, &service, &error);
  if (status == 0)
    status = start(service, &error);
  if (status == 0)
    serve(service, signals);
  service_free(service);
  /* The plugin logs the last line of standard error. */
  return status < 0 ? complain(EXIT_FAILED, "%s", error.text) : EXIT_DONE;
}
