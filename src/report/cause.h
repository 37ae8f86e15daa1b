// SPDX-License-Identifier: MIT
/* Finds the function that best explains why a total or a function grew. */
#ifndef CGPERF_REPORT_CAUSE_H
#define CGPERF_REPORT_CAUSE_H

#include "report/change.h"

/*
 * If render() calls memcpy() eight times as often, the samples are in memcpy(),
 * but the cause is render(): the program's own function nearest to the growth.
 */
struct growth_cause {
  const struct function_change *function; /* NULL if nothing grew */
  bool is_spread; /* all grew alike, and that function merely grew the most */

  /* The ones through which most of its growth comes, or NULL. */
  const char *caller, *callee;
};

/* Returns 0 or -ENOMEM. */
int growth_cause_find(const struct change *change, struct growth_cause *ret);

#endif
