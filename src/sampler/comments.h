// SPDX-License-Identifier: MIT
/* The comments that say what a profile holds, and what it lacks. */
#ifndef CGPERF_SAMPLER_COMMENTS_H
#define CGPERF_SAMPLER_COMMENTS_H

#include "sampler/extract.h"

/* With `summarise`, the first one counts the samples. */
int add_comments(const struct extract *extract, bool summarise);

#endif
