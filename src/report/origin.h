// SPDX-License-Identifier: MIT
/* Tells a program's own code from the code that it calls. */
#ifndef CGPERF_REPORT_ORIGIN_H
#define CGPERF_REPORT_ORIGIN_H

#include "profile/profile.h"

/* The mapping of all library code in a summary, which has no real files. */
#define PROFILE_LIBRARY "[library]"

enum origin {
  ORIGIN_OWN,
  ORIGIN_LIBRARY, /* such as zlib, or a Python package */
  ORIGIN_RUNTIME, /* libc, an interpreter, or a language's standard library */
  ORIGIN_KERNEL,
};

/* `function` is one of those at the location. */
enum origin origin_of(const struct profile *profile,
                      const struct profile_location *location,
                      const struct profile_function *function);

/* Whether the name alone shows that the code has ORIGIN_RUNTIME. */
bool function_is_standard(const char *name);

#endif
