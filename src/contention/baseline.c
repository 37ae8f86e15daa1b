// SPDX-License-Identifier: MIT
#include "contention/baseline.h"

#include "base/array.h"

#include <math.h>
#include <string.h>

#define MEMORY 300.0F /* values; slow beside an episode, quick beside a day */
#define CLIP 2.0F     /* spreads; a value further out counts as this far */
#define LEAST_SPREAD 0.01F

/* From the median and the mean absolute deviation of a normal distribution. */
#define SPREAD_PER_MEDIAN 1.4826F
#define SPREAD_PER_MEAN 1.2533F

static int compare_floats(const void *a, const void *b) {
  return ORDER(*(const float *)a, *(const float *)b);
}

static float median(float values[BASELINE_SAMPLES]) {
  qsort(values, BASELINE_SAMPLES, sizeof(*values), compare_floats);
  return (values[(BASELINE_SAMPLES - 1) / 2] + values[BASELINE_SAMPLES / 2]) /
         2;
}

void baseline_relearn(struct baseline *baseline) {
  float values[BASELINE_SAMPLES];

  memcpy(values, baseline->recent, sizeof(values));
  baseline->center = median(values);
  for (size_t i = 0; i < BASELINE_SAMPLES; i++)
    values[i] = fabsf(values[i] - baseline->center);
  baseline->spread = fmaxf(SPREAD_PER_MEDIAN * median(values), LEAST_SPREAD);
}

void baseline_note(struct baseline *baseline, float value) {
  if (!isfinite(value))
    return;
  baseline->recent[baseline->next] = value;
  if (++baseline->next < BASELINE_SAMPLES)
    return;
  baseline->next = 0;
  if (!baseline->ready)
    baseline_relearn(baseline);
  baseline->ready = true;
}

void baseline_learn(struct baseline *baseline, float value) {
  if (!baseline->ready || !isfinite(value))
    return;

  float off = value - baseline->center, most = CLIP * baseline->spread;
  float step = fabsf(off) < most ? off : copysignf(most, off);

  baseline->center += step / MEMORY;
  /* A value far out is not noise, and must not widen what counts as noise. */
  if (fabsf(off) < 2 * most)
    baseline->spread +=
        (SPREAD_PER_MEAN * fabsf(off) - baseline->spread) / MEMORY;
  if (baseline->spread < LEAST_SPREAD)
    baseline->spread = LEAST_SPREAD;
}
