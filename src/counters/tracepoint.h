// SPDX-License-Identifier: MIT
/* The kernel's tracepoints, by names such as "sched:sched_switch". */
#ifndef CGPERF_COUNTERS_TRACEPOINT_H
#define CGPERF_COUNTERS_TRACEPOINT_H

#include "base/array.h"
#include "base/host.h"

#define TRACEFS_MOUNT_COMMAND "mount -t tracefs nodev /sys/kernel/tracing"

bool tracefs_is_mounted(const struct host *host);

/* Gives the number by which perf knows it, or a negative errno. */
int tracepoint_id(const struct host *host, const char *name, uint64_t *ret);

/* Whether the name has wildcards, as "sched:*" has. */
bool tracepoint_is_pattern(const char *name);

/*
 * Adds the tracepoints that fit such a pattern, in order. Each keeps the
 * pattern's modifiers. Returns 0 or -ENOMEM.
 */
int tracepoint_expand(const struct host *host, const char *pattern,
                      strings_t *names);

#endif
