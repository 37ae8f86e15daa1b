// SPDX-License-Identifier: MIT
/* From samples to named stacks in a profile. */
#ifndef CGPERF_SAMPLER_TRACER_H
#define CGPERF_SAMPLER_TRACER_H

#include "profile/profile.h"
#include "sampler/process.h"

struct tracer;

/* NULL without memory. Borrows the processes. */
struct tracer *tracer_new(struct processes *processes);
void tracer_free(struct tracer *tracer);

/* Of the names of the kernel's code. */
size_t tracer_bytes(const struct tracer *tracer);

/*
 * Samples go into this profile from now on. Its types are a count and a weight.
 */
void tracer_begin(struct tracer *tracer, struct profile *profile);

/* Returns 1 if the stack is truncated, 0, or a negative errno. */
int tracer_add(struct tracer *tracer, const struct record *record,
               int64_t weight);

/* Comments on the names that this profile lacks, and why. */
int tracer_end(struct tracer *tracer);

#endif
