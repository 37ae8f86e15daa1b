// SPDX-License-Identifier: MIT
/* A run while it is collected: what is wanted, and how each source fares. */
#ifndef CGPERF_RUN_PROGRESS_H
#define CGPERF_RUN_PROGRESS_H

#include "monitor/settings.h"
#include "run/run.h"

#include <pthread.h>

#define MAX_FAILED_ROUNDS 3

/* What is to be collected, and how. All pointers are borrowed. */
struct run_plan {
  const char *dir, *name; /* the run's folder is DIR/NAME */
  const struct host *host;
  struct settings *counters; /* for their monitor; NULL to leave them out */
  bool wanted[NR_KINDS];

  /* In ns. */
  uint64_t interval;
  uint64_t delay;    /* before anything is collected */
  uint64_t patience; /* to wait for a source that has never been up */
  uint64_t timeout;  /* of a download, beyond its sampling time */

  uint64_t frequency;    /* of samples, or 0 to choose one for this host */
  uint64_t max_slowdown; /* by KIND_ALLOCS in percent, or 0 for the default */
  const char *token_file, *ca_file, *prometheus, *debuginfod; /* or NULL */
};

static inline bool plan_takes_samples(const struct run_plan *plan) {
  return plan->wanted[KIND_CPU] || plan->wanted[KIND_OFFCPU] ||
         plan->wanted[KIND_ALLOCS];
}

struct collection {
  struct run run;
  struct run_plan plan;
  char *token;          /* from the plan's file, or NULL */
  uint64_t began;       /* by clock_now() */
  pthread_mutex_t lock; /* for the sources of `run` */
};

/* How one source fares. Each belongs to one thread. */
struct progress {
  struct collection *collection;
  struct run_source *source;
  uint64_t stored[NR_KINDS];
  uint64_t next_ms[NR_KINDS];
  unsigned failed_rounds;
  unsigned absences; /* since it last delivered */
  double last_seen;  /* seconds into the run */
  bool delivered;    /* in this round */
};

/* How long it has been collecting. */
double collection_seconds(const struct collection *collection);

/* Writes the manifest as it is now. */
int collection_save(struct collection *collection, struct error *error);

/* Whether some source has not been given up. */
bool collection_is_open(struct collection *collection);

/* Where a profile goes that is taken now. */
struct run_path progress_path(struct progress *progress,
                              enum profile_kind kind);

/* Records that the source answered, or that it failed, and why. */
void progress_deliver(struct progress *progress);
void progress_fail(struct progress *progress, const struct error *error);

/*
 * Records that the source is not there. If it comes back, that counts as
 * a failure. If it has never been up, this gives true and the round does
 * not count.
 */
bool progress_await(struct progress *progress, const struct error *error);

/* Gives up after MAX_FAILED_ROUNDS in a row in which nothing was delivered. */
void progress_end_round(struct progress *progress);

/* Records that the source has gone before the end of the run. */
void progress_note_end(struct progress *progress);

static inline bool progress_is_open(const struct progress *progress) {
  return progress->source->state != SOURCE_GIVEN_UP;
}

#endif
