// SPDX-License-Identifier: MIT
/* Arithmetic over named variables: + - * /, parentheses, min() and max(). */
#ifndef CGPERF_METRICS_FORMULA_H
#define CGPERF_METRICS_FORMULA_H

#include "base/log.h"

#include <stddef.h>

#define FORMULA_MAX_LENGTH 1024
#define FORMULA_MAX_DEPTH 32

struct formula;

/* The formula keeps neither the text nor the names. Free it with free(). */
int formula_parse(const char *text, const char *const *names, size_t nr_names,
                  struct formula **ret, struct error *error);

/*
 * `variables` are in the order of the names. A division by zero anywhere makes
 * the whole result NaN.
 */
double formula_evaluate(const struct formula *formula, const double *variables);

#endif
