// SPDX-License-Identifier: MIT
/* What the analysis has to say about a victim. */
#ifndef CGPERF_CONTENTION_FINDING_H
#define CGPERF_CONTENTION_FINDING_H

#include "contention/history.h"

enum finding_kind {
  FOUND_VICTIM, /* an episode began, or has a new suspect */
  FOUND_END,
  FOUND_UNKNOWN,    /* it ended, as nothing was judged for a whole window */
  FOUND_NEW_NORMAL, /* it lasted so long that it became the baseline */
};

struct finding {
  enum finding_kind kind;
  enum signal signal;
  char victim[NAME_SIZE];
  uint64_t intervals; /* since the episode began */

  /* Of FOUND_VICTIM. The values are CPIs, or percentages of waiting. */
  double slowdown, value, baseline;
  char suspect[NAME_SIZE]; /* empty if nobody lines up */
  double score;
  enum measure measure;
};

/* One line. Where it is too long, it does without the victim's name. */
void finding_describe(const struct finding *finding, char *buffer, size_t size);

/* The value that a measure is, such as "cache-misses". */
const char *measure_label(enum measure measure);

#endif
