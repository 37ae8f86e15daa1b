// SPDX-License-Identifier: MIT
/* A made-up host, interval by interval. docs/contention.md describes it. */
#ifndef CGPERF_UNIT_TRACES_H
#define CGPERF_UNIT_TRACES_H

#include "contention/inputs.h"

#define DAY 8640 /* intervals */

/* The services come first, then the bystanders, then the antagonists. */
#define NR_SERVICES 6
#define NR_ANTAGONISTS 2
#define NR_TARGETS (NR_SERVICES + 4 + NR_ANTAGONISTS)
#define FIRST_ANTAGONIST (NR_TARGETS - NR_ANTAGONISTS)

extern const char *const trace_names[NR_TARGETS + 1];

/* What the code under test does not get to see. */
struct truth {
  double slowdown[NR_TARGETS]; /* that the antagonists cause */
  bool running[NR_TARGETS];    /* an antagonist's job, pauses included */
};

/* With `disguised`, a service's own changes never show in its references. */
struct trace *trace_new(uint64_t seed, bool disguised);
void trace_next(struct trace *trace, struct observation ret[NR_TARGETS],
                struct truth *ret_truth);

#endif
