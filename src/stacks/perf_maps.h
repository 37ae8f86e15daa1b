// SPDX-License-Identifier: MIT
/* The names that JIT compilers write into /tmp/perf-PID.map. */
#ifndef CGPERF_STACKS_PERF_MAPS_H
#define CGPERF_STACKS_PERF_MAPS_H

#include "stacks/library.h"

/* Zero it, and set the library, whose room and socket it shares. */
struct perf_maps {
  struct library *library;

  LIST_HEAD(, perf_map) all;
  struct map by_program;
  size_t bytes;
};

void perf_maps_done(struct perf_maps *maps);

/*
 * The name at an address of the sampled process, good until the next call; or
 * NULL. It sets *ret_is_cut if there was no room for the whole map. A map is
 * read for new lines whenever the library's `now` has changed.
 */
const char *perf_maps_find(struct perf_maps *maps,
                           const struct user_state *user, uint64_t address,
                           bool *ret_is_cut);

/* Closes the descriptors, and later frees the names, that are not in use. */
void perf_maps_sweep(struct perf_maps *maps);

#endif
