// SPDX-License-Identifier: MIT
/* The samplers of a run: one for each kind of profile, for all its sources. */
#ifndef CGPERF_RUN_SAMPLERS_H
#define CGPERF_RUN_SAMPLERS_H

#include "run/progress.h"
#include "sampler/sampler.h"

/* Set the collection, and zero the rest. */
struct samplers {
  const struct collection *collection;
  struct sampler *of[NR_KINDS]; /* NULL while it does not run */
  /* Why one was stopped, until that has been told; or "". */
  struct error failures[NR_KINDS];
};

/* What a sampler has given: a window, a failure, or nothing. */
struct sampler_result {
  struct window *window;
  bool has_failed;
  struct error error;
};

/* Starts one, if the plan wants it and it does not run. */
int samplers_start(struct samplers *samplers, enum profile_kind kind,
                   const strings_t *cgroups);

/* Changes the cgroups of the running samplers. One that fails is stopped. */
void samplers_aim(struct samplers *samplers, const strings_t *cgroups);

void samplers_stop(struct samplers *samplers, enum profile_kind kind);
void samplers_stop_all(struct samplers *samplers);

/* Whether any has so many samples that its window should end. */
bool samplers_are_full(struct samplers *samplers);

/*
 * Ends their windows, which the caller must free. A profile of the whole run
 * cannot go on after a gap, so its sampler is stopped if it fails.
 */
void samplers_take(struct samplers *samplers,
                   struct sampler_result ret[NR_KINDS]);

#endif
