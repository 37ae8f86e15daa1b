// SPDX-License-Identifier: MIT
/*
 * Stores the continuous sampler's windows in the history, in a thread of its
 * own, so that a slow disk holds up nothing else.
 */
#ifndef CGPERF_SERVICE_KEEPER_H
#define CGPERF_SERVICE_KEEPER_H

#include "cgroup/roster.h"
#include "sampler/window.h"
#include "service/settings.h"

/* Windows that follow each other, and become one window of the history. */
struct batch {
  ARRAY(struct window *) windows;
  struct roster targets; /* with each cgroup that they had in that time */
};

void batch_done(struct batch *batch);

struct keeper;

/*
 * Borrows the settings. A failure to store is logged, and leaves a gap in
 * the history.
 */
int keeper_new(const struct profile_settings *settings, struct keeper **ret,
               struct error *error);

/* Stores what it has been given first, unless that takes many seconds. */
void keeper_free(struct keeper *keeper);

/* Takes what is in the batch, and returns at once. */
void keeper_add(struct keeper *keeper, struct batch *batch);

/* Waits until it has dealt with all batches so far. It gives up after 5 s. */
bool keeper_wait(struct keeper *keeper);

#endif
