// SPDX-License-Identifier: MIT
/* Names and amounts, made fit to be shown. */
#ifndef CGPERF_PROFILE_WORDS_H
#define CGPERF_PROFILE_WORDS_H

#include <stdint.h>
#include <stdio.h>

#define UTF8_REPLACEMENT "\xef\xbf\xbd"

/* The bytes of the first character and its code, or 0 if it is not UTF-8. */
size_t utf8_decode(const char *text, uint32_t *ret);

/* Copies as many whole characters as fit, and returns their bytes. */
size_t utf8_repair(const char *text, char *buffer, size_t size);

/*
 * Writes text for XML or HTML, in an element or a quoted attribute. What is
 * wider than `columns` ends in an ellipsis.
 */
void markup_put_cut(FILE *out, const char *text, size_t columns);
void markup_put(FILE *out, const char *text);

struct amount {
  char text[48];
};

/* "1.25 s", "340 MiB", "12 k": in pprof's units, to three digits. */
struct amount amount_of(double value, const char *unit);

/* The same with its sign. */
struct amount amount_of_change(double value, const char *unit);

#endif
