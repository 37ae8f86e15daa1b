// SPDX-License-Identifier: MIT
/* Running a monitor in the foreground. */
#include "cli/cli.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/signals.h"
#include "monitor/publisher.h"
#include "rdt/rdt.h"

#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

void log_to_stderr(int level, const char *message) {
  if (level < LOG_INFO)
    fprintf(stderr, "cgperf: %s\n", message);
}

int find_default_targets(const struct options *options, struct roster *ret,
                         struct error *error) {
  struct monitor *monitor = NULL;
  struct settings settings;

  int status = settings_init(&settings, error);
  settings.names_only = true;
  settings.max_targets = SIZE_MAX;
  text_format(settings.host_root, PATH_MAX, "%s", options->settings.host_root);
  if (status == 0)
    status = settings_finish(&settings, error);
  if (status == 0)
    status = monitor_new(&settings, &monitor, error);
  if (status == 0) {
    monitor_settle_names(monitor);
    if (monitor_roster(monitor, ret) < 0)
      status = fail_errno(error, -ENOMEM);
  }
  monitor_free(monitor);
  settings_done(&settings);
  return status;
}

int find_targets(const struct options *options, struct roster *ret,
                 bool *ret_running, struct error *error) {
  int status = roster_load(&options->host, ret);

  *ret_running = status != -ESRCH;
  if (status == -ESRCH)
    return find_default_targets(options, ret, error);
  if (status < 0)
    return fail(error, -status,
                "cannot read the plugin's targets in %s/run: %s",
                options->host.prefix, strerror(-status));
  return 0;
}

int select_exactly(struct settings *settings, const char *name,
                   const strings_t *cgroups, struct error *error) {
  struct block *block = settings_add_block(settings);

  if (!block || array_reserve(&block->match, cgroups->count) < 0)
    return fail_errno(error, -ENOMEM);
  ARRAY_FOREACH (path, cgroups) {
    struct pattern *pattern = pattern_literal(*path);
    if (!pattern)
      return fail_errno(error, -ENOMEM);
    block->match.items[block->match.count++] = pattern;
  }
  return block_set_name(block, name, error);
}

int start_monitor(struct options *options, struct monitor **ret,
                  struct error *error) {
  options->settings.max_targets = SIZE_MAX;
  options->settings.max_rmids =
      roster_plugin_runs(&options->host) ? 0 : RDT_DEFAULT_BUDGET;

  int status = settings_finish(&options->settings, error);
  return status < 0 ? status : monitor_new(&options->settings, ret, error);
}

int session_begin(struct session *session, struct options *options,
                  struct error *error) {
  /* They come through a descriptor, so that resctrl is always cleaned up. */
  *session =
      (struct session){.signals = signals_catch(
                           (const int[]){SIGQUIT, SIGPIPE, SIGWINCH, 0}, NULL)};
  if (session->signals < 0)
    return fail_errno(error, -errno);

  int status = start_monitor(options, &session->monitor, error);
  if (status == 0)
    monitor_read(session->monitor, &session->snapshot);
  return status;
}

void session_end(struct session *session) {
  monitor_free(session->monitor);
  snapshot_done(&session->snapshot);
  if (session->signals >= 0)
    close(session->signals);
  *session = (struct session){.signals = -1};
}

enum wake session_wait(struct session *session, uint64_t deadline, int input) {
  struct pollfd fds[] = {
      {.fd = session->signals, .events = POLLIN},
      {.fd = monitor_fd(session->monitor), .events = POLLIN},
      {.fd = input, .events = POLLIN},
  };

  for (uint64_t now; (now = clock_now()) < deadline;) {
    struct timespec timeout = clock_timespec(deadline - now);
    struct signalfd_siginfo signal;

    if (ppoll(fds, COUNT_OF(fds), &timeout, NULL) <= 0)
      continue;
    if (fds[0].revents && read(session->signals, &signal, sizeof(signal)) > 0)
      return signal.ssi_signo == SIGWINCH ? WAKE_RESIZE : WAKE_STOP;
    if (fds[1].revents)
      monitor_follow(session->monitor);
    if (fds[2].revents)
      return fds[2].revents & POLLHUP ? WAKE_STOP : WAKE_INPUT;
  }
  return WAKE_DEADLINE;
}

double snapshot_value(const struct snapshot *snapshot, const char *target,
                      const char *label) {
  ARRAY_FOREACH (value, &snapshot->values)
    if (strcmp(value->series->label, label) == 0 &&
        strcmp(value_target(snapshot, value), target) == 0)
      return value->number;
  return NAN;
}

double session_value(const struct session *session, const char *target,
                     const char *label) {
  return snapshot_value(&session->snapshot, target, label);
}
