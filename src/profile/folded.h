// SPDX-License-Identifier: MIT
/* Folded text: a line "root;caller;leaf 12" for each stack. */
#ifndef CGPERF_PROFILE_FOLDED_H
#define CGPERF_PROFILE_FOLDED_H

#include "profile/profile.h"

#include <stdio.h>

/*
 * The numbers are those of the default type; in place of time, they are counts
 * of samples. The format has no escapes, so ';' in a name becomes ':'.
 */
int folded_write(const struct profile *profile, FILE *out);

/*
 * folded_parse.c. Gives a profile of "samples", whose period is a guess at what
 * one sample adds to a count. An error names its line.
 */
int folded_parse(const char *text, size_t size, struct profile **ret,
                 struct error *error);

#endif
