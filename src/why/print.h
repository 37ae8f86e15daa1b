// SPDX-License-Identifier: MIT
/* Judges the evidence, and writes the answer. */
#ifndef CGPERF_WHY_PRINT_H
#define CGPERF_WHY_PRINT_H

#include "why/evidence.h"

void why_print_text(const struct evidence *evidence, FILE *out);

/* The same text in a string for the caller to free; NULL without memory. */
char *why_text(const struct evidence *evidence);

/* Returns 0 or -ENOMEM. */
int why_print_json(const struct evidence *evidence, FILE *out);

#endif
