// SPDX-License-Identifier: MIT
/* Decides when the probes on allocators have cost a workload too much. */
#ifndef CGPERF_SAMPLER_SLOWDOWN_H
#define CGPERF_SAMPLER_SLOWDOWN_H

#include <stdbool.h>
#include <stdint.h>

/* The probes may cost so many ns beyond their limit, so that a burst passes. */
#define SLOWDOWN_ALLOWANCE 200000000

/* All in ns. */
struct time_spent {
  uint64_t in_probes, on_cpu, on_clock;
};

/* Of one process, or of all together. Zeroed, it has had no time yet. */
struct slowdown {
  struct time_spent total;
  double excess; /* the ns beyond the limit, lately; never below 0 */
};

/*
 * Adds a stretch of time, and returns whether the allowance is used up. `limit`
 * is a share from 0 to 1. A quiet time earns no credit for a later one.
 */
bool slowdown_add(struct slowdown *slowdown, struct time_spent spent,
                  double limit);

/* The probes' share of all its time, from 0 to 1. */
double slowdown_share(const struct slowdown *slowdown);

#endif
