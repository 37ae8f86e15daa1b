// SPDX-License-Identifier: MIT
/* One target's baselines and its last intervals. */
#ifndef CGPERF_CONTENTION_HISTORY_H
#define CGPERF_CONTENTION_HISTORY_H

#include "contention/baseline.h"
#include "contention/inputs.h"
#include "contention/settings.h"

/* A target that uses fewer CPUs disturbs nobody. */
#define ACTIVE_CPUS 0.05

/* The activity that a suspect is scored by, the best first. */
enum measure {
  BY_BANDWIDTH,
  BY_OCCUPANCY,
  BY_MISSES,
  BY_CPUS,
  NR_MEASURES,

  /* These only show whether it did more. */
  BY_REFERENCES = NR_MEASURES,
  BY_WORK, /* instructions, or CPUs without a PMU */
  NR_RECORDED_MEASURES,
};

enum judgement {
  NOT_JUDGED, /* not busy enough, not measured, or there is no baseline yet */
  USUAL,
  SLOW,
  SLOW_OTHER_WORK, /* but it was doing another kind of work than usual */
  SLOW_MORE_WORK,  /* but it was doing more than usual */
  NR_JUDGEMENTS,
};

/* A zeroed interval is one in which the target did nothing. */
struct interval {
  enum judgement judgement;
  float excess;                         /* the logarithm of the slowdown */
  float activity[NR_RECORDED_MEASURES]; /* NaN where it was not measured */
};

/* All three are logarithms. */
enum trait {
  LEVEL, /* CPI, or how much waiting for a CPU stretches its work */
  MIX,   /* cache references per instruction, which neighbours hardly move */
  LOAD,  /* instructions per second, or CPUs */
  NR_TRAITS,
};

struct history {
  uint64_t last;     /* the number of the last interval that was added */
  unsigned changing; /* how long the baselines have looked out of date */
  unsigned counts[NR_JUDGEMENTS]; /* in the window */
  struct baseline baselines[NR_TRAITS];
  struct interval *window; /* interval N is at N % the window's size */
};

/* Whether history_add() would add more than a zeroed interval. */
bool observation_matters(const struct observation *observation,
                         const struct contention_settings *settings);

/*
 * Adds interval `now`, after zeroed ones for those that it missed. A `frozen`
 * history learns nothing.
 */
void history_add(struct history *history, uint64_t now, double seconds,
                 const struct observation *observation, bool frozen,
                 const struct contention_settings *settings);

/* Adds zeroed intervals up to `now`. */
void history_catch_up(struct history *history, uint64_t now, size_t size);

/* Takes the last intervals as usual, and forgets how they were judged. */
void history_relearn(struct history *history, size_t size);

/* The CPI, or the percentage of waiting, that a LEVEL stands for. */
double level_value(enum signal signal, double level);

#endif
