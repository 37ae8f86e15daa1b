// SPDX-License-Identifier: MIT
/* What the name of a function tells a comparison. */
#ifndef CGPERF_REPORT_FUNCTION_NAMES_H
#define CGPERF_REPORT_FUNCTION_NAMES_H

#include "profile/profile.h"

/*
 * The name without what a compiler, a linker or a runtime has added, and may
 * change in the next build. "parse.isra.0" gives "parse", and Node.js's
 * "JS:*parse /src/app.js:12:7" gives "parse app.js".
 */
void function_lasting_name(const char *name, char ret[PROFILE_MAX_STRING]);

/* False for what stands in for a name, such as "[libc.so.6]" or "[jit]". */
static inline bool function_is_named(const char *name) {
  return *name != '[';
}

#endif
