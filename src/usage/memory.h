// SPDX-License-Identifier: MIT
/*
 * What the memory controller says of a cgroup and its descendants. Each
 * function fails as usage_is_absent() if the controller is off for the cgroup.
 */
#ifndef CGPERF_USAGE_MEMORY_H
#define CGPERF_USAGE_MEMORY_H

#include "metrics/group.h"
#include "usage/hierarchies.h"

#define MEMORY_MAX_NODES 64 /* further ones count only toward the total */

/*
 * Sizes are in bytes, and the major faults are those since the cgroup was made.
 * The limit is as from memory_read_limit(). OOM kills are not read. What is not
 * known is NaN.
 */
struct memory {
  double of[NR_MEMORY_SERIES];
  double resident_on[MEMORY_MAX_NODES];
};

int memory_read(const struct hierarchies *hierarchies,
                const struct cgroup *cgroup, struct memory *ret);

/* Its own limit: INFINITY if it has none, and NaN if that cannot be read. */
double memory_read_limit(const struct hierarchies *hierarchies,
                         const struct cgroup *cgroup);

/* The bytes of its page cache that have yet to reach a disk. */
int memory_read_unwritten(const struct hierarchies *hierarchies,
                          const struct cgroup *cgroup, uint64_t *ret);

/* OOM kills since the cgroup was made. */
struct oom_counts {
  uint64_t all; /* on cgroup v2 this usually includes the descendants' */
  uint64_t own; /* 0 where the kernel does not count those apart */
};

int memory_read_kills(const struct hierarchies *hierarchies,
                      const struct cgroup *cgroup, struct oom_counts *ret);

#endif
