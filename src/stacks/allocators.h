// SPDX-License-Identifier: MIT
/* Finds malloc() and related functions in the files of a process. */
#ifndef CGPERF_STACKS_ALLOCATORS_H
#define CGPERF_STACKS_ALLOCATORS_H

#include "stacks/walk.h"

/* Adds a FROM_STACKS_ALLOCATOR message for each file that has any. */
void allocators_announce(struct walk *walk);

#endif
