// SPDX-License-Identifier: MIT
/* The cgroup sources of a run: follows them, and reads their counters. */
#ifndef CGPERF_RUN_WATCH_H
#define CGPERF_RUN_WATCH_H

#include "monitor/finder.h"
#include "monitor/monitor.h"
#include "run/follower.h"
#include "sampler/sampler.h"

struct watched {
  struct follower follower;
  char *argument;
  struct error absence;
};

/* Set the first three, and zero the rest. */
struct watch {
  const struct run_plan *plan;
  bool with_counters;
  int events; /* the caller's epoll, to which the monitor is added */

  size_t count;
  struct watched sources[RUN_MAX_SOURCES];
  struct finder finder;
  struct sampler *sampler; /* for all sources; NULL until one has cgroups */
  struct monitor *monitor;
  struct snapshot snapshot;
};

/* A TARGET: see finder.h. -EINVAL means wrong usage. */
int watch_add(struct watch *watch, const char *argument,
              struct progress progress, struct error *error);
void watch_done(struct watch *watch);

/* Tries to sample the sources that are there already, and keeps nothing. */
int watch_try(struct watch *watch, struct error *error);

/* Looks for cgroups that have come or gone. */
void watch_look(struct watch *watch);

/* The first look. The time that it takes is in no window. */
void watch_begin(struct watch *watch);

/* Takes the first snapshot of each source that has none yet. */
void watch_prime(struct watch *watch);

/* Waits until the deadline, or until `events` is readable. */
void watch_wait(struct watch *watch, uint64_t deadline);

/* Ends an interval, or the last one. */
void watch_tick(struct watch *watch);
void watch_finish(struct watch *watch);

#endif
