// SPDX-License-Identifier: MIT
/*
 * Runs `cgperf serve` in a thread of its own: starts it, tells it the targets
 * and the warnings, logs what it says, and starts it again if it dies or hangs.
 */
#ifndef CGPERF_PLUGIN_SUPERVISOR_H
#define CGPERF_PLUGIN_SUPERVISOR_H

#include "monitor/monitor.h"
#include "service/settings.h"

/* How the supervisor gets at the monitor. */
struct monitor_access {
  const struct monitor *monitor;
  void (*lock)(void *data), (*unlock)(void *data);
  void *data;
};

struct supervisor;

/*
 * Borrows the settings. It waits a few seconds at most for the service
 * to start.
 */
int supervisor_new(const struct profile_settings *settings,
                   struct monitor_access access, struct supervisor **ret,
                   struct error *error);

/*
 * Waits a few seconds for the service to store its last window, and then
 * kills it.
 */
void supervisor_free(struct supervisor *supervisor);

/* Any thread may call these three, and they return at once. */

/* The monitor's targets may have changed. */
void supervisor_wake(struct supervisor *supervisor);

void supervisor_tell_loads(struct supervisor *supervisor,
                           const struct snapshot *snapshot);

/* Reports a warning about a target. The name need not be that of a real one. */
void supervisor_tell_warning(struct supervisor *supervisor, const char *target);

#endif
