// SPDX-License-Identifier: MIT
/*
 * Runs one sampler for any number of recordings, and for the history. Without a
 * history, the sampler exists only while some recording does. Any thread may
 * use a recorder; a thread of its own does the work. A recorder of waits or
 * allocations serves one recording only.
 */
#ifndef CGPERF_SERVICE_RECORDER_H
#define CGPERF_SERVICE_RECORDER_H

#include "sampler/sampler.h"
#include "service/keeper.h"
#include "service/registry.h"

/* All of these are borrowed. */
struct recorder_setup {
  const struct host *host;
  struct registry *registry;
  struct sampling sampling;
  pid_t self;            /* the process of NAME_SELF */
  struct keeper *keeper; /* if set, it samples every target all the time */
};

struct recorder;

/*
 * With a keeper, sampling has begun when this returns, or the reason why not
 * has been logged.
 */
int recorder_new(const struct recorder_setup *setup, struct recorder **ret,
                 struct error *error);

/* Ends the recordings with -ECANCELED, and gives the keeper the last window. */
void recorder_stop(struct recorder *recorder);

/* Stops it first. No other thread may be using it. */
void recorder_free(struct recorder *recorder);

/* Call it when the registry's targets have changed. */
void recorder_follow_targets(struct recorder *recorder);

/*
 * Records a target, and gives a profile that the caller frees. Gives -ECANCELED
 * as soon as `cancel` is readable; that may be -1.
 */
int recorder_record(struct recorder *recorder, const char *target,
                    uint64_t nanoseconds, int cancel, struct profile **ret,
                    struct error *error);

/* Ends the history's current window early, and waits until it is stored. */
void recorder_flush(struct recorder *recorder);

#endif
