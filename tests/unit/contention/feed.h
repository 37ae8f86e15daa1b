// SPDX-License-Identifier: MIT
/* Gives the analysis made-up reads, as the monitor would. */
#ifndef CGPERF_UNIT_FEED_H
#define CGPERF_UNIT_FEED_H

#include "contention/contention.h"

#define FEED_SECONDS 10

struct feed {
  struct contention *contention;
  struct snapshot snapshot;
  struct series series[NR_INPUTS];
  bool has_pmu;

  /* The targets, ended by NULL. "a_b" is the cgroup /a/b. */
  const char *const *names;
};

/* Running out of memory ends the program. */
void feed_init(struct feed *feed, const struct contention_settings *settings,
               bool has_pmu, const char *const *names);
void feed_done(struct feed *feed);

void feed_begin(struct feed *feed);
void feed_target(struct feed *feed, const char *name);
void feed_value(struct feed *feed, enum input input, double number);

/* Adds _self, and has the read analysed. */
void feed_end(struct feed *feed);

#endif
