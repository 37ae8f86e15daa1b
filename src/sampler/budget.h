// SPDX-License-Identifier: MIT
/* The memory of one recording. */
#ifndef CGPERF_SAMPLER_BUDGET_H
#define CGPERF_SAMPLER_BUDGET_H

#include <stddef.h>
#include <sys/resource.h>

/* The rings and the kernel's names come first; the workload's get the rest. */
#define BUDGET_SHARED ((size_t)128 << 20)
#define BUDGET_RINGS ((size_t)80 << 20)
#define BUDGET_LEAST_FOR_NAMES ((size_t)16 << 20)

#define BUDGET_PROFILE ((size_t)24 << 20)

/* The program, and processes, mappings, images and sites at their limits. */
#define BUDGET_OTHER ((size_t)36 << 20)

_Static_assert(BUDGET_SHARED + BUDGET_PROFILE + BUDGET_OTHER <= 200000000,
               "a recording stays under 200 MB");

/*
 * libelf and libdw allocate what a file tells them to: gigabytes, for a few
 * bytes of unwinding rules. Between these calls, malloc() fails in all threads
 * once the process has grown by well over `bytes`.
 */
struct rlimit budget_fence(size_t bytes);
void budget_unfence(struct rlimit before);

#endif
