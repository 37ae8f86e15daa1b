// SPDX-License-Identifier: MIT
/* Finding an address in a sorted table. */
#ifndef CGPERF_STACKS_SEARCH_H
#define CGPERF_STACKS_SEARCH_H

#include "base/array.h"

#include <stddef.h>
#include <stdint.h>

/* How many items start at or below an address. Each begins with its start. */
static inline size_t count_up_to(const void *items, size_t count, size_t size,
                                 uint64_t address) {
  size_t low = 0;

  while (low < count) {
    size_t middle = low + (count - low) / 2;

    if (*(const uint64_t *)((const char *)items + middle * size) <= address)
      low = middle + 1;
    else
      count = middle;
  }
  return low;
}

/* Sorts such a table. */
static inline int compare_starts(const void *left, const void *right) {
  return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

#endif
