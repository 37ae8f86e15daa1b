// SPDX-License-Identifier: MIT
/* How one target's activity lines up with another's slow intervals. */
#ifndef CGPERF_CONTENTION_ALIGNMENT_H
#define CGPERF_CONTENTION_ALIGNMENT_H

#include "contention/history.h"

struct alignment {
  float correlation; /* of the activity with the victim's excess */
  float rise;        /* of the activity, from usual intervals to slow ones */
};

/*
 * Compares two windows that end with the same interval, by the best measures
 * that the suspect has. The others, and those that hardly rose, are zeroed.
 */
void align(const struct interval *victim, const struct interval *suspect,
           size_t size, struct alignment ret[NR_MEASURES]);

/*
 * The activity of many small neighbours rises and falls with that of a large
 * one. So a score is the correlation, reduced in so far as the suspect's rise
 * is smaller than the largest rise in the same unit, which this holds.
 */
struct scale {
  float largest[NR_MEASURES];
};

void scale_include(struct scale *scale,
                   const struct alignment alignments[NR_MEASURES]);
float alignment_score(const struct alignment alignments[NR_MEASURES],
                      const struct scale *scale, enum measure *ret_measure);

#endif
