// SPDX-License-Identifier: MIT
/* How many counters a PMU really has to offer. */
#ifndef CGPERF_COUNTERS_PROBE_H
#define CGPERF_COUNTERS_PROBE_H

#include "counters/cpus.h"

struct probe {
  size_t present; /* the largest group that the kernel accepts */
  size_t free;    /* the largest that gets to run: the rest are pinned */
};

/* Tries ever larger groups on one CPU, each for a moment. */
int probe_counters(const struct cpus *cpus, const struct cpu *cpu,
                   struct probe *ret);

#endif
