// SPDX-License-Identifier: MIT
/* An event set: a group's events as a kernel group, which counts as one. */
#ifndef CGPERF_COUNTERS_SET_H
#define CGPERF_COUNTERS_SET_H

#include "counters/cpus.h"
#include "counters/tally.h"

#include <linux/perf_event.h>

struct event_set {
  size_t size;
  bool software; /* none of its events needs a PMU */
  struct perf_event_attr attrs[GROUP_MAX_EVENTS];
};

/*
 * Resolves the group's events and tries them on each PMU. Gives -ENODEV if the
 * cause is that the host has no PMU, and -EACCES if it is a lack of privilege.
 */
int set_init(struct event_set *set, const struct group *group,
             const struct cpus *cpus, struct error *error);

/*
 * Starts counting on one CPU, for a cgroup's directory or, with -1, for all
 * that runs there. On failure every one of the set->size descriptors is -1.
 */
int set_open(const struct event_set *set, const struct cpus *cpus,
             const struct cpu *cpu, int cgroup, int *ret_fds);

void set_close(const struct event_set *set, int *fds);

/* Reads all its events with one call, from the first descriptor. */
int set_read(const struct event_set *set, int leader, struct reading *ret);

/* perf_event_open(2), giving a kept descriptor or a negative errno. */
int perf_open(struct perf_event_attr *attr, int cpu, int cgroup, int leader);

#endif
