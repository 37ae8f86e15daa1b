// SPDX-License-Identifier: MIT
/* Profiles added up by function name, without addresses or lines. */
#ifndef CGPERF_REPORT_SUMMARY_H
#define CGPERF_REPORT_SUMMARY_H

#include "profile/profile.h"

/* A summary is a profile with two types: what is shown, and its base. */
enum side { AFTER, BEFORE, NR_SIDES };

struct profile *summary_new(const char *unit);

/*
 * For one profile on each side, which have limits of their own. A further limit
 * would cut the second side short, and so make up a difference.
 */
struct profile *summary_new_pair(const char *unit);

/* Adds the values of one of a profile's types to one side. */
int summary_add(struct profile *summary, enum side side,
                const struct profile *profile, size_t type);

struct function_total {
  const char *name;      /* lives as long as the summary */
  double flat[NR_SIDES]; /* in the function itself */
  double cum[NR_SIDES];  /* with all that it called */
};

typedef ARRAY(struct function_total) function_totals_t;

/*
 * Adds every function that has a value, with BEFORE multiplied by `scale`. The
 * one whose flat value grew the most is first.
 */
int summary_functions(const struct profile *summary, double scale,
                      function_totals_t *ret);

static inline double growth(const double values[NR_SIDES]) {
  return values[AFTER] - values[BEFORE];
}

#endif
