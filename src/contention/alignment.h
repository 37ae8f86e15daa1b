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
 * Many small neighbours move with a large one, so a score is the correlation,
 * lessened as the rise falls short of the largest one in the same unit.
 */
struct scale {
  float largest[NR_MEASURES];
};

void scale_include(struct scale *scale,
                   const struct alignment alignments[NR_MEASURES]);
float alignment_score(const struct alignment alignments[NR_MEASURES],
                      const struct scale *scale, enum measure *ret_measure);

#endif
