// SPDX-License-Identifier: MIT
/* A process that has code without a file, and may name it in a perf map. */
#ifndef CGPERF_SAMPLER_JIT_H
#define CGPERF_SAMPLER_JIT_H

#include "sampler/image.h"

/* What all perf maps share. Set `images`, whose room they use too. */
struct jits {
  struct images *images;
  uint64_t round; /* count it up with each reading of the rings */
  bool full;      /* some perf map had no room */
  size_t bytes;
};

struct jit;

/* NULL if the thread has gone, or without memory. */
struct jit *jit_new(struct jits *all, pid_t tid);
void jit_free(struct jit *jit);

/* Opens the map, unless it is open. `root` may be NULL. */
void jit_open(struct jit *jit, const struct root *root);

/* The name, or NULL. It is good until the next call. */
const char *jit_name(struct jit *jit, const struct root *root,
                     uint64_t address);

#endif
