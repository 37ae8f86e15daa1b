// SPDX-License-Identifier: MIT
/* Counts of one interval, corrected for multiplexing. No system calls. */
#ifndef CGPERF_COUNTERS_TALLY_H
#define CGPERF_COUNTERS_TALLY_H

#include "metrics/group.h"

#include <stdint.h>

/* Below this share of time on the PMU, an estimate is not worth sending. */
#define TALLY_MIN_RUNNING 0.05

/* Below this share, it has taken turns with other events. */
#define TALLY_ALWAYS_RUNNING 0.99

/* An event set on one CPU: totals as the kernel gives them, or a difference. */
struct reading {
  uint64_t enabled, running; /* ns */
  uint64_t counts[GROUP_MAX_EVENTS];
};

/* The sum of differences on the CPUs of one PMU. A zeroed tally is empty. */
struct tally {
  uint64_t enabled, running;
  uint64_t unseen; /* enabled time in differences that never ran */
  double counts[GROUP_MAX_EVENTS];
};

void tally_add(struct tally *tally, const struct reading *difference,
               size_t nr_events);
void tally_merge(struct tally *sum, const struct tally *part, size_t nr_events);

struct estimate {
  bool idle;      /* never enabled: the counts are true zeros */
  bool usable;    /* else only `running` means anything */
  double enabled; /* ns */
  double running; /* 0 to 1; NaN when idle */
  double counts[GROUP_MAX_EVENTS];
};

/* Estimates the whole interval's counts, from one tally for each PMU. */
void tally_estimate(const struct tally *tallies, size_t nr_tallies,
                    size_t nr_events, struct estimate *ret);

#endif
