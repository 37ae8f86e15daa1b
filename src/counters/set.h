// SPDX-License-Identifier: MIT
/* An event set: events that count as one kernel group on each CPU. */
#ifndef CGPERF_COUNTERS_SET_H
#define CGPERF_COUNTERS_SET_H

#include "counters/event.h"
#include "counters/perf.h"

#define SET_LEADER_ONLY (-1)

struct event_set {
  size_t size;
  size_t nr_opened; /* the first so many are perf events */
  bool software;    /* none of its events needs a counter */
  bool accounted;   /* see accounts.h */
  enum account_kind accounts[GROUP_MAX_EVENTS];
  unsigned shares; /* bit N: event N is a share of the first, Intel's `slots` */

  /* The core PMUs whose counts are wanted. The others get dummy events. */
  unsigned pmus;
  struct perf_event_attr attrs[CPUS_MAX_PMUS][GROUP_MAX_EVENTS];

  /* Which of the variant's events each is, or SET_LEADER_ONLY. */
  int events[GROUP_MAX_EVENTS];
};

/*
 * Makes a set of those `events` whose bit is in `chosen`, in an order that the
 * kernel accepts.
 */
int set_init(struct event_set *set, const struct cpus *cpus,
             const struct event *events, unsigned chosen, unsigned pmus);

/* Intel's four top-down shares, summed over a group's sets. Zero it first. */
struct share_sum {
  unsigned seen;
  double slots, shares;
};

/* `counts` are in the order of the set. */
void share_sum_add(struct share_sum *sum, const struct event_set *set,
                   const double *counts);

/* Whether all four were there, and do not add up to `slots`. */
bool share_sum_is_wrong(const struct share_sum *sum);

/* Starts counting on one CPU; as perf_open_group() otherwise. */
int set_open(const struct event_set *set, const struct cpu *cpu, int cgroup,
             int *ret_fds);

/* The same for all that runs on the CPU, with a cpu-clock as one more event. */
int set_open_with_clock(const struct event_set *set, const struct cpu *cpu,
                        int *ret_fds);

#endif
