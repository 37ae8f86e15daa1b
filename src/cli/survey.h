// SPDX-License-Identifier: MIT
/* The lines of "cgperf check": what this host can measure, found by trial. */
#ifndef CGPERF_CLI_SURVEY_H
#define CGPERF_CLI_SURVEY_H

#include "cli/cli.h"
#include "counters/layout.h"
#include "usage/hierarchies.h"

struct survey_line {
  bool good;
  char topic[GROUP_NAME_SIZE + 8];
  char text[1400];
  const struct group *group;     /* that the line is about, or NULL */
  const struct variant *variant; /* that an event group uses here, or NULL */
};

/* Set `options`, and zero the rest. */
struct survey {
  const struct options *options;
  ARRAY(struct survey_line) lines;
  bool incomplete; /* memory ran out */
  struct tree *tree;
  struct cpus cpus;
  char kernel[136];
  bool bpf, any_group;

  /* What earlier lines have found, for later ones. */
  bool has_cpus, sched, rdt;
  struct hierarchies hierarchies;
  struct error no_sched, no_rdt;
  size_t events, series; /* of the default groups that work, for each target */
};

/* Tries each feature, and fills in `lines`. Call survey_done() afterwards. */
void survey_take(struct survey *survey);
void survey_done(struct survey *survey);

#endif
