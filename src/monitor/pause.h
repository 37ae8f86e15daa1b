// SPDX-License-Identifier: MIT
/* PauseFile: while it exists, a job wants the PMU to itself. */
#ifndef CGPERF_MONITOR_PAUSE_H
#define CGPERF_MONITOR_PAUSE_H

#include "monitor/settings.h"

struct pause {
  const struct settings *settings;
  int fd; /* readable when the file may have appeared; or -1 */
  bool wanted;
};

/* Without inotify, the file is still noticed at each read. */
void pause_init(struct pause *pause, const struct settings *settings);
void pause_done(struct pause *pause);

/* Whether the file exists now. */
bool pause_is_wanted(const struct settings *settings);

/* Reads the pending inotify events, and returns whether there were any. */
bool pause_drain_events(const struct pause *pause);

/* Looks for the file, and logs a change. Returns pause->wanted. */
bool pause_check(struct pause *pause);

#endif
