// SPDX-License-Identifier: MIT
/*
 * Fault injection. calls.c wraps the allocations and system calls of whatever
 * it is linked with, and asks fault_strikes() before each whether it fails.
 * Makefile.am takes the names to wrap from the WRAP lines.
 */
#ifndef CGPERF_FAULTS_FAULTS_H
#define CGPERF_FAULTS_FAULTS_H

#include <stdbool.h>
#include <stddef.h>

/* The program defines this. If it returns true, it has set errno to `code`. */
bool fault_strikes(const char *function, int code);

/* How many wrapped calls this thread is inside of. */
extern _Thread_local int fault_depth;

/* Blocks from wrapped allocations that have not been freed. */
size_t fault_blocks_held(void);

/* The descriptors of the whole process. */
int fault_descriptors_open(void);

/*
 * On x86-64 and arm64, six integers or pointers travel in registers, also to a
 * variadic function, so one prototype serves for all.
 */
#define PARAMETERS long a, long b, long c, long d, long e, long f
#define WRAP(name, failure, code, after)                                       \
  long __real_##name(PARAMETERS);                                              \
  long __wrap_##name(PARAMETERS);                                              \
  long __wrap_##name(PARAMETERS) {                                             \
    if (fault_strikes(#name, code))                                            \
      return failure;                                                          \
    fault_depth++;                                                             \
    long result = __real_##name(a, b, c, d, e, f);                             \
    fault_depth--;                                                             \
    after;                                                                     \
    return result;                                                             \
  }
#define NOTHING (void)0

#endif
