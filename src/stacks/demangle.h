// SPDX-License-Identifier: MIT
/* C++ and Rust names as they were written. */
#ifndef CGPERF_STACKS_DEMANGLE_H
#define CGPERF_STACKS_DEMANGLE_H

#include <stdbool.h>

#define SYMBOL_SIZE 2048

/*
 * Demangles a name, without its parameters and hashes. Returns false for a name
 * that is not mangled, or is too long once demangled. A crafted name can keep
 * it from ever returning: see hazards.h.
 */
bool demangle(const char *name, char ret[SYMBOL_SIZE]);

#endif
