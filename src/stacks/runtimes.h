// SPDX-License-Identifier: MIT
/* The processes that may run Python or Java, with a way into their memory. */
#ifndef CGPERF_STACKS_RUNTIMES_H
#define CGPERF_STACKS_RUNTIMES_H

#include "stacks/library.h"
#include "stacks/memory.h"

struct runtime {
  struct process_memory memory;
  struct hazard hazard; /* of reading that */
  struct jvm *jvm;      /* NULL until it has been found; freed with this */
  /* The batches of the cache in which these were last done. */
  uint64_t jvm_sought_in, python_announced_in;

  /* The table's own. */
  LIST_ENTRY(runtime) link;
  uint64_t used; /* on clock_now() */
};

/* Zero it, and set the library, whose socket and time it shares. */
struct language_runtimes {
  struct library *library;
  struct memory_cache cache;

  LIST_HEAD(, runtime) all;
  struct map by_program;
};

/* The sampled process's, which lasts until the next sweep; or NULL. */
struct runtime *runtimes_get(struct language_runtimes *runtimes,
                             const struct user_state *user);

/* Forgets the processes that have not been sampled for some seconds. */
void runtimes_sweep(struct language_runtimes *runtimes);

#endif
