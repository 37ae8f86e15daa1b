// SPDX-License-Identifier: MIT
/* From what is asked for to the event that samples it. */
#ifndef CGPERF_SAMPLER_PLAN_H
#define CGPERF_SAMPLER_PLAN_H

#include "sampler/copier.h"
#include "sampler/rings.h"
#include "sampler/sampler.h"

struct plan {
  struct sampling_event event;
  struct rate rate;
  struct copier *copier; /* NULL if perf's rings carry the samples */
};

/* The caller frees the copier. */
int plan_make(const struct sampling *sampling, const struct scope *scope,
              const struct cpus *cpus, struct plan *ret, struct error *error);

/* Explains a failure of rings_open(), and returns it. */
int plan_explain(const struct plan *plan, const struct cpus *cpus, int status,
                 struct error *error);

#endif
