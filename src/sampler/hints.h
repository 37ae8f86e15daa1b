// SPDX-License-Identifier: MIT
/* Finds out why a profile is a poor one, and says what would make it better. */
#ifndef CGPERF_SAMPLER_HINTS_H
#define CGPERF_SAMPLER_HINTS_H

#include "sampler/extract.h"

/* Adds them as comments. A good profile gets none. */
int add_hints(const struct extract *extract);

#endif
