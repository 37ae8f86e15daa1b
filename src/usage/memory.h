// SPDX-License-Identifier: MIT
/* The memory that a cgroup and its descendants hold now, in bytes. */
#ifndef CGPERF_USAGE_MEMORY_H
#define CGPERF_USAGE_MEMORY_H

#include "metrics/group.h"
#include "usage/hierarchies.h"

#define MEMORY_MAX_NODES 64 /* further ones count only toward the total */

/* What is not known is NaN, and so is the limit of a cgroup that has none. */
struct memory {
  double of[NR_MEMORY_SERIES];
  double resident_on[MEMORY_MAX_NODES];
};

/* Fails as usage_is_absent() if the controller is off for this cgroup. */
int memory_read(const struct hierarchies *hierarchies,
                const struct cgroup *cgroup, struct memory *ret);

#endif
