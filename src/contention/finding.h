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

struct suspect {
  char name[NAME_SIZE];
  char cgroup[NAME_SIZE]; /* by sched, the worst cgroup in _other; else "" */
  bool is_target;         /* else the name is the path of a cgroup */
  double score;           /* by sched, the share of the wait that it caused */
};

struct finding {
  enum finding_kind kind;
  enum signal signal;
  char victim[NAME_SIZE];
  uint64_t intervals; /* since the episode began */

  /* Of FOUND_VICTIM. The values are CPIs, or percentages of waiting. */
  double slowdown, value, baseline;
  double waiting; /* by sched: seconds a second, for other cgroups */
  size_t nr_suspects;
  struct suspect suspects[MAX_NEIGHBOURS]; /* only sched has more than one */
  enum measure measure;                    /* not by sched */
};

/* Describes it in one line, without the victim's name if that does not fit. */
void finding_describe(const struct finding *finding, char *buffer, size_t size);

/* Names the value by which the suspect was found, such as "cache-misses". */
const char *finding_measure(const struct finding *finding);

#endif
