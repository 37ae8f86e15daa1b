// SPDX-License-Identifier: MIT
/* How long a cgroup has stalled, and been throttled, since it was made. */
#ifndef CGPERF_USAGE_PRESSURE_H
#define CGPERF_USAGE_PRESSURE_H

#include "usage/hierarchies.h"

enum pressure_total {
  /* Six stall times in us come first, in the order of the group's series. */
  NR_STALLS = 6,
  TOTAL_PERIODS = NR_STALLS,
  TOTAL_THROTTLED_PERIODS,
  TOTAL_THROTTLED_US,
  NR_TOTALS,
};

struct pressure {
  unsigned known; /* bits */
  uint64_t totals[NR_TOTALS];
};

/*
 * Reads at least the totals whose bits are `wanted`. A missing file is not
 * a failure.
 */
int pressure_read(const struct hierarchies *hierarchies,
                  const struct cgroup *cgroup, unsigned wanted,
                  struct pressure *ret);

/* How many CPUs its own limit allows; NaN if it has none, or is gone. */
double pressure_read_limit(const struct hierarchies *hierarchies,
                           const struct cgroup *cgroup);

#endif
