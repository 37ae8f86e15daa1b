// SPDX-License-Identifier: MIT
/* Formats names and amounts for display. */
#ifndef CGPERF_PROFILE_WORDS_H
#define CGPERF_PROFILE_WORDS_H

#include <stdint.h>
#include <stdio.h>

/* As markup_put(), but what is wider than `columns` ends in an ellipsis. */
void markup_put_cut(FILE *out, const char *text, size_t columns);

struct amount {
  char text[48];
};

/* "1.25 s", "340 MiB", "12 k": in pprof's units, to three digits. */
struct amount amount_of(double value, const char *unit);

/* The same with its sign. */
struct amount amount_of_change(double value, const char *unit);

/* The ending of "1 file" and "2 files". */
static inline const char *plural(uint64_t count) {
  return count == 1 ? "" : "s";
}

#endif
