// SPDX-License-Identifier: MIT
/*
 * Starts and watches a sampler's two helpers, the opener and the stacks
 * helper. When one crashes or hangs, the step that it was at is barred for a
 * while: see stacks/hazards.h.
 */
#ifndef CGPERF_SAMPLER_HELPERS_H
#define CGPERF_SAMPLER_HELPERS_H

#include "base/channel.h"
#include "base/child.h"
#include "base/host.h"
#include "stacks/hazards.h"

#define MOST_URGENT (-20) /* as a nice value */

/* What one helper has done since it last began or ended a step. */
struct helper_watch {
  uint64_t steps;
  uint64_t runtime;       /* at the last look, in ns; 0 before the first */
  uint64_t busy, blocked; /* ns */
};

/* A step that the helpers must leave out for a while, because it failed. */
struct bar {
  struct hazard hazard;
  uint64_t until;    /* on clock_now(); 0 once it has been lifted */
  uint64_t duration; /* it doubles whenever the step fails again */
  bool was_blocked;  /* the helper waited, and did not crash or spin */
};

struct helpers {
  struct channel to_opener, from_stacks; /* closed while they do not run */
  /*
   * The ns for which they have had work and not answered. Zero it when they do.
   */
  uint64_t silence;

  /* Their own. */
  const struct host *host;
  struct helper_settings settings;
  int usual_nice;
  struct child children[NR_HELPERS];
  ARRAY(struct child) dying;
  volatile struct helper_page *page;
  struct helper_watch watches[NR_HELPERS];
  uint64_t looked;
  ARRAY(struct bar) bars;
};

void helpers_init(struct helpers *helpers, const struct host *host,
                  const struct helper_settings *settings);
void helpers_done(struct helpers *helpers);

int helpers_start(struct helpers *helpers, struct error *error);

static inline bool helpers_run(const struct helpers *helpers) {
  return helpers->to_opener.fd >= 0;
}

/* Kills them, and does not wait. */
void helpers_stop(struct helpers *helpers);

/*
 * After a crash or a long silence: bars the step that one was at, and stops
 * them. Returns false if neither was at such a step.
 */
bool helpers_blame(struct helpers *helpers, uint64_t now);

/*
 * Call it often while they have work. If one has spun or been blocked for too
 * long, this does what helpers_blame() does, and returns true.
 */
bool helpers_end_if_hung(struct helpers *helpers, uint64_t now);

/*
 * Call it now and then. It reaps dead helpers, and stops the living ones when a
 * bar has run out, so that new ones try that step again.
 */
void helpers_tidy(struct helpers *helpers, uint64_t now);

/* Whether any step is barred now. */
bool helpers_have_bars(const struct helpers *helpers);

#endif
