// SPDX-License-Identifier: MIT
/* From what is asked for to the event that samples it. */
#ifndef CGPERF_SAMPLER_PLAN_H
#define CGPERF_SAMPLER_PLAN_H

#include "sampler/rings.h"

struct plan {
  struct trigger trigger;
  char event[256]; /* its name */
  char type[256];  /* of the profile's values */
  const char *unit;
  uint64_t period; /* or 0, where the kernel aims at a frequency */
  uint64_t frequency, stack_bytes;
  bool is_time;
};

int plan_make(const struct sampling *sampling, const struct subject *subject,
              const struct cpus *cpus, struct plan *ret, struct error *error);

/* Explains a failure of rings_open(), and returns it. */
int plan_explain(const struct plan *plan, const struct cpus *cpus, int status,
                 struct error *error);

#endif
