// SPDX-License-Identifier: MIT
/*
 * Carries records to the helpers, and their answers into a window. Nothing here
 * waits for a helper once it has started. A record stays in the queue until
 * it has been answered, so that new helpers can take over from failed ones.
 */
#ifndef CGPERF_SAMPLER_PIPELINE_H
#define CGPERF_SAMPLER_PIPELINE_H

#include "sampler/copier.h"
#include "sampler/frames.h"
#include "sampler/helpers.h"

#include <sys/queue.h>

struct pipeline {
  struct helpers helpers;
  struct frames *frames;
  struct window *window;
  struct copier *copier; /* it gets the helper's findings; or NULL */
  bool is_surveying;     /* see pipeline_end_surveys() */

  /* Its own. */
  STAILQ_HEAD(, job) jobs;
  struct job *unsent; /* the first job that the helpers lack, or NULL */
  struct job *scope;  /* the latest that has left the queue, for new helpers */
  size_t bytes;       /* of the jobs */
  size_t awaited;     /* the jobs that get an answer */
  size_t owed;        /* see pipeline_end_window() */
  bool is_ending_window;
  bool is_sweeping; /* a sweep awaits its answer */
  bool has_dropped_changes;
  uint64_t restart_at;
};

/*
 * Starts the helpers, and borrows the host, the names and the copier. Call
 * pipeline_done() even if it fails.
 */
int pipeline_init(struct pipeline *pipeline, const struct host *host,
                  struct kernel_names *kernel,
                  const struct helper_settings *settings, struct copier *copier,
                  struct error *error);
void pipeline_done(struct pipeline *pipeline);

/* Waits until the stacks helper has confined itself, or says why it cannot. */
int pipeline_await_helpers(struct pipeline *pipeline, struct error *error);

/* Samples go into this window from now on. It remains the caller's. */
void pipeline_use_window(struct pipeline *pipeline, struct window *window);

/*
 * These add to the queue. If it is too long, samples lose their stacks and then
 * records are dropped, and the window notes that.
 */
int pipeline_add_scope(struct pipeline *pipeline,
                       const struct subject *subject);
void pipeline_add_process(struct pipeline *pipeline, pid_t pid);
void pipeline_add_change(struct pipeline *pipeline,
                         const struct record *record);
void pipeline_add_sample(struct pipeline *pipeline, const struct record *record,
                         struct pending_sample sample);

/* Sets `is_surveying` until the processes so far have been surveyed. */
void pipeline_end_surveys(struct pipeline *pipeline);

/*
 * Has the helpers let go of what they no longer need. Call it just after the
 * rings have been read. It does nothing until the sweep before is answered.
 */
void pipeline_add_sweep(struct pipeline *pipeline);

/* Sends and receives what it can, and replaces helpers that have failed. */
void pipeline_pump(struct pipeline *pipeline);

/*
 * Sets two descriptors that say when to pump, or -1. Returns true if it must
 * also be pumped every 100 ms, as it expects answers.
 */
bool pipeline_pollfds(const struct pipeline *pipeline, struct pollfd ret[2]);

/*
 * Marks the samples that are in the queue now as the last of this window, and
 * counts them in `owed`. Later ones wait for pipeline_use_window().
 */
void pipeline_end_window(struct pipeline *pipeline);

/*
 * Stops waiting for the `owed` samples, and adds them to the window without
 * their user frames.
 */
void pipeline_give_up(struct pipeline *pipeline);

#endif
