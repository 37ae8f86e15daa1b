// SPDX-License-Identifier: MIT
/* C++ and Rust names as they were written. */
#ifndef CGPERF_SAMPLER_DEMANGLE_H
#define CGPERF_SAMPLER_DEMANGLE_H

#include <stdbool.h>

#define SYMBOL_SIZE 2048

/*
 * Leaves out parameters and hashes. Gives false for a name that is not mangled,
 * and for one that takes too much room or time. Borrows SIGVTALRM.
 */
bool demangle(const char *name, char ret[SYMBOL_SIZE]);

#endif
