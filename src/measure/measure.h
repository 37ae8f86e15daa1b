// SPDX-License-Identifier: MIT
/*
 * "cgperf check --measure": runs workloads with known answers under a real
 * monitor, once with each engine, and compares.
 */
#ifndef CGPERF_MEASURE_MEASURE_H
#define CGPERF_MEASURE_MEASURE_H

#include "measure/answers.h"
#include "monitor/settings.h"

/* What measuring adds to a switch between two targets. */
struct switch_cost {
  const char *engine;
  char groups[64];
  double base_ns, added_ns;
};

struct measurement {
  /* Set these, and zero the rest. */
  struct settings *settings; /* its blocks, Collect and engine are replaced */
  const struct host *host;
  const struct tree *tree;
  ARRAY(const struct group *) groups; /* those that work on this host */
  bool has_bpf;
  int stop; /* a descriptor that becomes readable to end it early */
  void (*on_check)(const struct check *check); /* as each is done; or NULL */

  ARRAY(struct check) checks;
  ARRAY(struct switch_cost) costs;
};

/* Gives -EINTR if it was ended early. Free the three arrays either way. */
int measure(struct measurement *measurement, struct error *error);

/* Adds a check, and passes it to on_check. Returns 0 or -ENOMEM. */
int measurement_add(struct measurement *measurement, const struct check *check);

/* The highest `enum result` among a group's checks. */
enum result measurement_result(const struct measurement *measurement,
                               const struct group *group);

#endif
