// SPDX-License-Identifier: MIT
/* Makes a profile of some targets from the windows of a sampler. */
#ifndef CGPERF_SAMPLER_EXTRACT_H
#define CGPERF_SAMPLER_EXTRACT_H

#include "cgroup/roster.h"
#include "sampler/window.h"

/* Which samples belong in a profile. */
struct choice {
  /* A sample counts once, with the innermost of these as its label. */
  const struct roster_entry *targets;
  size_t nr_targets;
  /* Or those of the scope's process, with this label, which may be "". */
  const char *process;
  /* The sampler had no other scope, so a sample in an unknown cgroup counts. */
  bool is_whole_scope;
  bool is_without_descendants; /* of the targets' cgroups */
};

/* A zeroed extract is empty. */
struct extract {
  bool labels_threads; /* set it to give each sample PROFILE_TID */

  struct profile *profile;
  struct rate rate;
  uint64_t samples, truncated, others;
  struct ring_totals totals;
  unsigned notes;
  unsigned problems;                   /* of its names, as bits */
  char missing[NR_NAME_PROBLEMS][128]; /* for each, the name of a file or "" */

  /* For waits and allocations. The last three are as in the latest window. */
  struct map open_samples; /* from an amendment's id to the profile's */
  amendments_t open_waits;
  bool misses_waits;
  struct probing probing;
};

/* Whether the window has any of the chosen samples. */
bool window_has(const struct window *window, const struct choice *choice);

/* The windows must follow each other. */
int extract_add(struct extract *extract, const struct window *window,
                const struct choice *choice);

/*
 * Gives the profile of at least one window, for the caller to free, and empties
 * the extract. Its comments say what it lacks and why. With `summarise`, the
 * first comment counts its samples, and the last ones say what would make a
 * poor profile better.
 */
int extract_finish(struct extract *extract, bool summarise,
                   struct profile **ret);

void extract_done(struct extract *extract);

#endif
