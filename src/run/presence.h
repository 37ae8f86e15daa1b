// SPDX-License-Identifier: MIT
/*
 * Notices a service that dies or restarts during a run. Jobs come and go by
 * design, so their ends must not be taken for that.
 */
#ifndef CGPERF_RUN_PRESENCE_H
#define CGPERF_RUN_PRESENCE_H

#include "run/progress.h"

/* Set `is_pattern`, and zero the rest. */
struct presence {
  bool is_pattern;
  bool has_looked, ran_at_start, has_run;
  unsigned empty_looks; /* in a row */
  uint64_t identity;
};

/*
 * Takes one look's result: whether the source has any process, and a number
 * that changes whenever one of its cgroups is made anew.
 */
void presence_note(struct presence *presence, struct progress *progress,
                   bool has_processes, uint64_t identity);

/* Call it after the last look. */
void presence_finish(const struct presence *presence,
                     struct progress *progress);

#endif
