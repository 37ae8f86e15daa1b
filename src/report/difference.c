// SPDX-License-Identifier: MIT
#include "report/difference.h"

#include <math.h>
#include <sys/param.h>

#define DEVIATIONS 3

/* Growth beyond this share of its noise is too likely a regression to pass. */
#define DOUBT (2.0 / DEVIATIONS)
#define DOUBT_OF_ASSUMED 0.6

/* Runs that agree closely by luck, or drift together, still leave this much. */
#define LEAST_RELATIVE_SPREAD 0.01

/* By Welford's method, which needs no second pass. */
void difference_add_run(struct difference *difference, enum side side,
                        double value) {
  double *mean = &difference->values[side], distance = value - *mean;

  *mean += distance / ++difference->runs[side];
  difference->squares += distance * (value - *mean);
}

/*
 * Samples are a Poisson count: n of them, of size g, have the variance n g².
 * A short run may have no sample by chance, which does not make it exact. So
 * the variance is also taken from the rate of both runs together.
 */
double sampling_noise(const double values[NR_SIDES],
                      const double grain[NR_SIDES]) {
  double before = fabs(values[BEFORE]), after = fabs(values[AFTER]);
  double apart = before * grain[BEFORE] + after * grain[AFTER];
  double pooled = before * grain[AFTER] + after * grain[BEFORE];

  return DEVIATIONS * sqrt(fmax(apart, pooled));
}

static unsigned degrees_of_freedom(const struct difference *difference) {
  return difference->runs[BEFORE] + difference->runs[AFTER] - 2;
}

/*
 * A spread from few runs is itself uncertain, so it is multiplied by Student's
 * t for 99%. That is capped at 5, as the assumed noise covers the fewest runs.
 */
static double noise_of_spread(const struct difference *difference) {
  static const double factors[] = {5, 5, 4.54, 3.75, 3.36, 3.14, DEVIATIONS};
  unsigned freedom = degrees_of_freedom(difference);

  if (freedom == 0)
    return 0;

  double variance =
      difference->squares / freedom *
      (1.0 / difference->runs[BEFORE] + 1.0 / difference->runs[AFTER]);
  return fmax(factors[MIN(freedom, COUNT_OF(factors)) - 1] * sqrt(variance),
              LEAST_RELATIVE_SPREAD * fabs(difference->values[BEFORE]));
}

void difference_judge(struct difference *difference, struct noise noise,
                      double allowance) {
  /* Only repetition on both sides shows that neither met a slow machine. */
  unsigned fewer = MIN(difference->runs[BEFORE], difference->runs[AFTER]);
  double assumed = noise.assumed / (2 * fewer - 1);
  double spread = noise_of_spread(difference),
         grown = growth(difference->values);

  double doubt = fmax(hypot(noise.sampling * DOUBT, assumed * DOUBT_OF_ASSUMED),
                      spread * DOUBT);

  difference->noise =
      fmax(fmax(hypot(noise.sampling, assumed), spread), noise.least) +
      noise.excused;
  if (!(grown > allowance && grown > fmax(doubt, noise.least) + noise.excused))
    difference->assessment = ASSESSED_NOT_WORSE;
  else
    difference->assessment =
        grown > difference->noise ? ASSESSED_WORSE : ASSESSED_UNSURE;
}

bool difference_stands_out(const struct difference *difference) {
  return fabs(growth(difference->values)) > difference->noise;
}
