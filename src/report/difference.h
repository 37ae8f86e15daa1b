// SPDX-License-Identifier: MIT
/*
 * One value before and after a change, and whether it grew by more than noise.
 * docs/runs.md explains the rules.
 */
#ifndef CGPERF_REPORT_DIFFERENCE_H
#define CGPERF_REPORT_DIFFERENCE_H

#include "report/summary.h"

/*
 * The share by which two single runs of the same code may differ, even on a
 * quiet machine.
 */
#define LEAST_RELATIVE_NOISE 0.1

enum assessment {
  ASSESSED_NOT_WORSE,
  ASSESSED_UNSURE, /* it looks worse, but noise could explain that */
  ASSESSED_WORSE,
};

/* A zeroed difference has no runs yet. */
struct difference {
  double values[NR_SIDES]; /* the means of each side's runs */
  unsigned runs[NR_SIDES];
  double squares; /* of the runs' distances from their side's mean */

  /* From difference_judge(). */
  double noise;
  enum assessment assessment;
};

/* How far a difference may be from zero without any change in the code. */
struct noise {
  double sampling; /* three standard deviations that come from the samples */
  double assumed;  /* between single runs; the spread of several replaces it */
  double least;    /* it is never less than this */
  double excused; /* growth with a known cause, such as a gap in the baseline */
};

void difference_add_run(struct difference *difference, enum side side,
                        double value);

/* Growth up to `allowance` is not worse, however little noise there is. */
void difference_judge(struct difference *difference, struct noise noise,
                      double allowance);

/* `grain` is what one sample adds to each side's mean. */
double sampling_noise(const double values[NR_SIDES],
                      const double grain[NR_SIDES]);

static inline bool difference_is_known(const struct difference *difference) {
  return difference->runs[BEFORE] && difference->runs[AFTER];
}

/* Whether it grew or shrank by more than noise. */
bool difference_stands_out(const struct difference *difference);

#endif
