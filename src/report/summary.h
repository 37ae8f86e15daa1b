// SPDX-License-Identifier: MIT
/* Profiles added up by function name, without addresses or lines. */
#ifndef CGPERF_REPORT_SUMMARY_H
#define CGPERF_REPORT_SUMMARY_H

#include "profile/profile.h"

/*
 * A summary is a profile with two types: what is shown, and its base. Each of
 * its locations is one function. One that has a mapping is not the program's
 * own code, but the kernel's or a library's.
 */
enum side { AFTER, BEFORE, NR_SIDES };

/* `expected` is about how much it will hold. A small count keeps fractions. */
struct profile *summary_new(const char *unit, double expected);

/*
 * For one profile on each side, which have limits of their own. A further limit
 * would cut the second side short, and so make up a difference.
 */
struct profile *summary_new_pair(const char *unit, double expected);

/* How the values of one of a profile's types are added to a summary. */
struct addition {
  enum side side;
  double factor;
  bool by_lasting_names; /* see function_lasting_name() */
  bool ends_at_own_code; /* a stack loses what the program has called into */
};

/*
 * The waits of idle threads are left out. If the sums would overflow, it adds
 * nothing and returns -ERANGE.
 */
int summary_add(struct profile *summary, const struct profile *profile,
                size_t type, struct addition how);

static inline double summary_value(const struct profile *summary,
                                   const struct profile_sample *sample,
                                   enum side side) {
  return (double)sample->values[side] / summary->divisor;
}

/* The place of a frame's function in the summary's array; the leaf is at 0. */
static inline size_t summary_function_at(const struct profile *summary,
                                         const struct profile_sample *sample,
                                         size_t depth) {
  return summary->locations.items[sample->stack[depth] - 1].lines->function - 1;
}

struct function_total {
  const char *name;      /* lives as long as the summary */
  double flat[NR_SIDES]; /* in the function itself */
  double cum[NR_SIDES];  /* with all that it called */
};

typedef ARRAY(struct function_total) function_totals_t;

/* Gives every function, in the summary's order. NULL without memory. */
struct function_total *summary_totals(const struct profile *summary);

/* Gives those that have a value. The one whose flat value grew most is first.
 */
int summary_functions(const struct profile *summary, function_totals_t *ret);

static inline double growth(const double values[NR_SIDES]) {
  return values[AFTER] - values[BEFORE];
}

#endif
