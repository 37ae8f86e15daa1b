// SPDX-License-Identifier: MIT
/* The counters of a cgroup over the course of a run. */
#ifndef CGPERF_RUN_READINGS_H
#define CGPERF_RUN_READINGS_H

#include "base/array.h"
#include "base/json.h"

enum counter_id {
  COUNTER_CPUS,
  COUNTER_INSTRUCTIONS = 4,
  COUNTER_OCCUPANCY = 10,
  COUNTER_WAITING,
  NR_COUNTERS
};

#define MAX_READINGS 256

/*
 * A span that is less than this share of the one before is too short to show.
 */
#define MIN_SPAN_SHARE 0.25

struct counter {
  const char *label; /* the monitor's: "core-cpi" */
  const char *title;
  const char *unit;    /* for amount_of() */
  const char *divisor; /* of a ratio: the label of the rate that weighs it */
};

extern const struct counter counters[NR_COUNTERS];

struct readout {
  double at, seconds;         /* it ended so long after the run began */
  double values[NR_COUNTERS]; /* NaN: not measured */
};

typedef ARRAY(struct readout) readings_t;

/*
 * Appends a reading. One that is too short to show is merged into the one
 * before it. Past MAX_READINGS, the shortest adjacent pair is merged.
 */
int readings_add(readings_t *readings, const struct readout *reading);

/* A counter's mean over the time in which it was measured, or NaN. */
double readings_mean(const readings_t *readings, size_t counter);

/*
 * The sum of a rate over time, such as CPU seconds from COUNTER_CPUS. It is NaN
 * unless the counter was measured for very nearly `seconds`, or for longer.
 */
double readings_sum(const readings_t *readings, enum counter_id counter,
                    double seconds);

/* Whether the time for which a counter was measured is nearly `seconds`. */
static inline bool counter_covers(double measured, double seconds) {
  return measured > 0 && measured >= 0.98 * seconds - 0.02;
}

/* For a source that has existed only for the reading's last so many seconds. */
void readout_shorten(struct readout *reading, double seconds);

void readings_put_json(const readings_t *readings, yajl_gen json);
int readings_from_json(readings_t *readings, yajl_val array);

#endif
