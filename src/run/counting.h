// SPDX-License-Identifier: MIT
/* Reads the counters of a run's cgroup sources, all with one monitor. */
#ifndef CGPERF_RUN_COUNTING_H
#define CGPERF_RUN_COUNTING_H

#include "monitor/finder.h"
#include "monitor/monitor.h"
#include "run/follower.h"

/* Set the first three, and zero the rest. */
struct counting {
  const struct run_plan *plan;
  struct follower *followers;
  size_t nr_followers;

  struct monitor *monitor; /* or NULL */
  struct snapshot snapshot;
  bool is_off; /* it could not start, or this host has none of the groups */
};

/*
 * Starts to count, or starts again because a follower's `fixed_cgroups` have
 * changed. A selector also counts cgroups that are made later, from their
 * birth. Call monitor_follow() whenever the monitor makes `epoll` readable.
 */
void counting_start(struct counting *counting, const struct finder *finder,
                    int epoll);

/* Gives each follower its counters since the last read. */
void counting_read(struct counting *counting);

/* Drops what was counted since the last read. */
void counting_skip(struct counting *counting);

void counting_stop(struct counting *counting);

#endif
