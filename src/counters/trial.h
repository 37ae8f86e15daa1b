// SPDX-License-Identifier: MIT
/*
 * A PMU may accept events and then count them wrongly, above all in a VM. This
 * counts a group for a moment, to see whether its numbers can be true.
 */
#ifndef CGPERF_COUNTERS_TRIAL_H
#define CGPERF_COUNTERS_TRIAL_H

#include "counters/layout.h"

enum verdict {
  COUNTS_POSSIBLE,
  COUNTS_IMPOSSIBLE, /* an event that must count is 0, or a check fails */
  SHARES_ARE_SLOTS,  /* Intel's top-down shares all read the `slots` counter */
};

/* Spins for a millisecond for each set, or a few times that if in doubt. */
enum verdict trial_count(const struct layout *layout, const struct cpus *cpus);

#endif
