// SPDX-License-Identifier: MIT
/*
 * Notices a service that dies or restarts during a run. Jobs come and go by
 * design, so their ends must not be taken for that.
 */
#ifndef CGPERF_RUN_PRESENCE_H
#define CGPERF_RUN_PRESENCE_H

#include "cgroup/tasks.h"
#include "run/progress.h"

/* What one look at a source's cgroups has shown. */
struct sighting {
  bool has_processes; /* in them, or under them */
  uint64_t identity;  /* changes whenever one of them is made anew */
  tids_t pids; /* of those that are directly in it, if it is one cgroup */
};

/* Set `is_pattern`, and zero the rest. */
struct presence {
  bool is_pattern;
  bool has_looked, ran_at_start, has_run;
  /* Its present processes ran at the start, or for two looks. */
  bool has_lasted;
  unsigned empty_looks; /* in a row */
  struct sighting last; /* with processes; free the items of its pids */
};

/* Takes over the sighting's pids. */
void presence_note(struct presence *presence, struct progress *progress,
                   struct sighting sighting);

/* Call it after the last look. */
void presence_finish(const struct presence *presence,
                     struct progress *progress);

#endif
