// SPDX-License-Identifier: MIT
/*
 * The cgroup sources of a run: finds their cgroups, and shares out
 * their samples.
 */
#ifndef CGPERF_RUN_WATCH_H
#define CGPERF_RUN_WATCH_H

#include "run/counting.h"

/* Set the first two, and the collection in `samplers`. Zero the rest. */
struct watch {
  const struct collection *collection;
  int events; /* the caller's epoll, to which the monitor is added */

  size_t count;
  struct follower sources[RUN_MAX_SOURCES];
  struct finder finder;
  struct samplers samplers;
  struct counting counting;

  /* By clock_now(). */
  uint64_t last_look;
  uint64_t change_seen; /* when a cgroup came or went since that look; or 0 */
  uint64_t next_early_snapshot;
  uint64_t snapshots_paid; /* from then on, their cost is within budget */
};

/*
 * Adds a source, given as a TARGET (see finder.h). -EINVAL means wrong usage.
 */
int watch_add(struct watch *watch, const char *argument,
              struct progress progress, struct error *error);
void watch_done(struct watch *watch);

/* Finds out whether the sources can be sampled, and keeps nothing running. */
int watch_try(struct watch *watch, struct error *error);

/* Starts the samplers and the counters, and takes the first snapshots. */
void watch_begin(struct watch *watch);

/*
 * Follows the cgroups and works on snapshots. It returns by the deadline, and
 * as soon as `events` is readable.
 */
void watch_wait(struct watch *watch, uint64_t deadline);

/* Ends an interval, or the last one. */
void watch_tick(struct watch *watch);
void watch_finish(struct watch *watch);

#endif
