// SPDX-License-Identifier: MIT
/* Which CPU this is, for choosing among a group's variants. */
#ifndef CGPERF_COUNTERS_MODEL_H
#define CGPERF_COUNTERS_MODEL_H

#include "base/host.h"

struct model {
  /* "GenuineIntel-6-55-7" as perf spells it, or "arm-41-d49-r0p3"; else "". */
  char name[64];
  bool smt;
};

/* A host without the files has an empty name, and no SMT. */
int model_detect(const struct host *host, struct model *ret);

#endif
