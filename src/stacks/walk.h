// SPDX-License-Identifier: MIT
/* The walk up one stack, and the sources of frames that take its steps. */
#ifndef CGPERF_STACKS_WALK_H
#define CGPERF_STACKS_WALK_H

#include "stacks/library.h"
#include "stacks/site.h"

struct walk {
  struct library *library;
  struct sites *sites;
  struct channel *out;

  const struct user_state *user;
  const struct code_range *ranges;
  struct runtime *runtime; /* see runtimes.h; or NULL */
  struct unwinder unwinder;

  uint32_t frames[MAX_USER_FRAMES]; /* slots of sites, the innermost first */
  size_t depth;
  enum name_problem problem;
  int status; /* the first failure to add a message */
};

static inline void walk_add(struct walk *walk, const struct site *site) {
  if (walk->depth < MAX_USER_FRAMES)
    walk->frames[walk->depth++] = (uint32_t)(site - walk->sites->slots);
}

static inline void walk_describe(struct walk *walk, struct site *site,
                                 struct code_place *place) {
  if (walk->status == 0)
    walk->status = site_describe(walk->sites, site, place, walk->out);
}

/*
 * Call it if a site's name could not be read from a runtime. The next sample
 * tries again.
 */
void walk_give_up_on(struct walk *walk, struct site *site);

/*
 * A frame source knows one kind of code. If the walk is in such code, it adds
 * that frame, moves the unwinder to the caller, sets *ret and returns true.
 */
typedef bool frame_source(struct walk *walk, const struct code_range *range,
                          enum step *ret);

frame_source native_frames; /* code from an ELF file, Go's included */
frame_source hotspot_frames;

#endif
