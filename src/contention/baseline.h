// SPDX-License-Identifier: MIT
/*
 * The usual value of one quantity, estimated so that outliers hardly move it.
 */
#ifndef CGPERF_CONTENTION_BASELINE_H
#define CGPERF_CONTENTION_BASELINE_H

#include <stdbool.h>
#include <stdint.h>

#define BASELINE_SAMPLES 30

/* A zeroed baseline has seen no values. */
struct baseline {
  float center, spread; /* the spread is a standard deviation */
  bool ready;           /* it has seen BASELINE_SAMPLES values */
  uint8_t next;
  float recent[BASELINE_SAMPLES];
};

/* Remembers a value. Once there are enough, their median is the center. */
void baseline_note(struct baseline *baseline, float value);

/* Moves a small and bounded step toward a value. */
void baseline_learn(struct baseline *baseline, float value);

/* Starts again from the values that were noted last. */
void baseline_relearn(struct baseline *baseline);

#endif
