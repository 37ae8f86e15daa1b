// SPDX-License-Identifier: MIT
/*
 * A range of a history. Reading its files and parsing them are two steps, so
 * that a confined process can do the second.
 */
#ifndef CGPERF_HISTORY_EXCERPT_H
#define CGPERF_HISTORY_EXCERPT_H

#include "history/layout.h"
#include "profile/profile.h"

struct excerpt_window {
  struct span span;
  char *bytes; /* pprof, which the excerpt owns */
  size_t size;
};

/* Set `wanted`, and zero the rest. */
struct excerpt {
  struct span wanted; /* it begins at 0 for the whole history */
  spans_t recorded;   /* all of the history's, in order */
  ARRAY(struct excerpt_window) windows;
};

void excerpt_done(struct excerpt *excerpt);

/* Adds each window of a target that reaches into the wanted span. */
int excerpt_read(struct excerpt *excerpt, const struct history_dir *history,
                 const char *target, struct error *error);

/*
 * Merges the windows into a profile that the caller frees. Its time and
 * duration are what it really covers, and its comments name the gaps.
 * `ret_recorded_ms` gets that duration without the gaps. Gives -ENODATA if it
 * is all a gap.
 */
int excerpt_merge(const struct excerpt *excerpt, struct profile **ret,
                  int64_t *ret_recorded_ms, struct error *error);

#endif
