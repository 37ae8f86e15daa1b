// SPDX-License-Identifier: MIT
/* Looks up in the history how a target's busiest functions did before. */
#ifndef CGPERF_WHY_EARLIER_H
#define CGPERF_WHY_EARLIER_H

#include "why/evidence.h"

/*
 * Adds the earlier profiles to evidence that has its CPU profile, or notes why
 * there are none. `began` is when the watching began, in ms since 1970.
 */
void earlier_look_up(struct evidence *evidence, const char *directory,
                     int64_t began);

#endif
