// SPDX-License-Identifier: MIT
/* The CPU time that the kernel accounts to a cgroup and its descendants. */
#ifndef CGPERF_CGROUP_CPU_TIME_H
#define CGPERF_CGROUP_CPU_TIME_H

#include "cgroup/tree.h"

/* In ns. The last two may be coarse, so use their ratio and not their sum. */
struct cpu_time {
  uint64_t total, user, system;
};

/*
 * Reads cpu.stat or, on cgroup v1, the same path in the cpuacct hierarchy.
 * Returns -ENOENT if the cgroup is gone, or that hierarchy lacks the path.
 */
int cpu_time_read(const struct tree *tree, const struct cgroup *cgroup,
                  struct cpu_time *ret);

#endif
