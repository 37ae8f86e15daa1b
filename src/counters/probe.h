// SPDX-License-Identifier: MIT
/* What a PMU really has to offer, found by trying it for a moment. */
#ifndef CGPERF_COUNTERS_PROBE_H
#define CGPERF_COUNTERS_PROBE_H

#include "counters/set.h"

enum trial {
  TRIAL_OPEN, /* the kernel checks a group against an empty PMU */
  TRIAL_RUN,  /* beside the events that others have pinned */
};

/*
 * Tries the set on one CPU of each PMU. Returns -EBUSY if it opens but does not
 * get to run.
 */
int probe_set(const struct event_set *set, const struct cpus *cpus,
              enum trial trial);

/* Whether all these sets get to run on this CPU at once, and take no turns. */
bool probe_fit_together(const struct event_set *sets, size_t count,
                        const struct cpu *cpu);

/*
 * Counts the set for this thread while it spins for a millisecond. Gives -EBUSY
 * if the set did not get to run that long.
 */
int probe_own_thread(const struct event_set *set, struct reading *ret);

struct probe {
  size_t present; /* the largest group that the kernel accepts */
  size_t free;    /* the largest that gets to run: the rest are pinned */
};

/* Tries ever larger groups on one CPU. */
int probe_counters(const struct cpu *cpu, struct probe *ret);

/* Whether a count of cycles or instructions is large enough to be real. */
static inline bool probe_is_plausible(double count, double running_ns) {
  return count >= running_ns / 1e4;
}

/* Whether the PMU claims to run, and misses this thread's own instructions. */
bool probe_counts_nothing(void);

#endif
