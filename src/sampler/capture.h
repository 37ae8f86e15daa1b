// SPDX-License-Identifier: MIT
/*
 * The sampler's first stage: it keeps the events open on the right CPUs and
 * cgroups, and moves the records that concern the scope into the pipeline.
 */
#ifndef CGPERF_SAMPLER_CAPTURE_H
#define CGPERF_SAMPLER_CAPTURE_H

#include "sampler/pipeline.h"
#include "sampler/plan.h"

struct capture {
  struct subject subject;
  struct cpus cpus;
  struct plan plan;
  struct rings *rings; /* NULL after a failure to open them again */
  struct pipeline *pipeline;
  struct kernel_names *kernel;
  bool has_backlog;

  /* Its own. */
  uint64_t newborn_time; /* for which a new cgroup is sampled, in any scope */
  struct ring_totals settled; /* what is already in some window */
  uint64_t settled_by_copier;
  amendments_t amendments; /* those that are in no window yet */
  uint64_t last_listed;    /* the processes, on clock_now() */
  bool must_follow;        /* a cgroup of the scope may have been made anew */
  bool must_relist;        /* the births of some cgroups may have been missed */
};

/*
 * Finds out what to sample, but opens no event. Set `pipeline` and `kernel`,
 * and zero the rest. Call capture_done() even if it fails.
 */
int capture_init(struct capture *capture, const struct host *host,
                 const struct scope *scope, const struct sampling *sampling,
                 struct error *error);
void capture_done(struct capture *capture);

/* Changes the scope, and opens the events if they are not open. */
int capture_set_scope(struct capture *capture, const struct scope *scope,
                      struct error *error);

/* Reads the rings. It sets `has_backlog` if it has left some samples there. */
int capture_read(struct capture *capture, struct error *error);

/* Call it a few times a second. It follows CPUs that come and go. */
int capture_tidy(struct capture *capture, struct error *error);

/* Adds the events' totals, and the notes, to the pipeline's window. */
void capture_settle(struct capture *capture);

#endif
