// SPDX-License-Identifier: MIT
/*
 * Our own words with names in them, such as those of functions. A page shows
 * the names as code, and a message shows them as they are.
 */
#ifndef CGPERF_REPORT_SENTENCE_H
#define CGPERF_REPORT_SENTENCE_H

#include "base/array.h"
#include "base/log.h"

/* It stands before and after each name. */
#define SENTENCE_MARK "\x1f"

/* A zeroed sentence is empty. */
struct sentence {
  char text[4000];
};

void sentence_add(struct sentence *sentence, const char *format, ...)
    PRINTF_LIKE(2);

/* Adds our words, and then a name. A long name is cut. */
void sentence_add_name(struct sentence *sentence, const char *words,
                       const char *name);

/* The same without its marks. */
struct sentence sentence_plain(const struct sentence *sentence);

#endif
