// SPDX-License-Identifier: MIT
/* perf_event_open(2), for events that count as one kernel group. */
#ifndef CGPERF_COUNTERS_PERF_H
#define CGPERF_COUNTERS_PERF_H

#include "base/host.h"
#include "counters/tally.h"

#include <linux/perf_event.h>

/* In place of a CPU: the calling thread, wherever it runs. */
#define PERF_OWN_THREAD (-1)

/* Gives a kept descriptor or a negative errno. */
int perf_open(struct perf_event_attr *attr, int cpu, int cgroup, int leader);

/*
 * Opens a group, stopped, on one CPU: for a cgroup's directory or, with -1, for
 * all that runs there. On failure every one of the descriptors is -1.
 */
int perf_open_group(const struct perf_event_attr *attrs, size_t size, int cpu,
                    int cgroup, int *ret_fds);

/* Closes the group if it fails. */
int perf_start_group(int *fds, size_t size);
void perf_close_group(int *fds, size_t size);

/*
 * Reads all its events with one call, and gives what they have gained since
 * `last`, which starts zeroed and is brought up to date.
 */
int perf_read_group(const int *fds, size_t size, struct reading *last,
                    struct reading *ret);

/*
 * If an open failed for want of a privilege or a descriptor, and so not because
 * of the event, says so and returns the error. Otherwise returns 0.
 */
int perf_explain(const struct host *host, int status, struct error *error);

#endif
