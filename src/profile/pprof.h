// SPDX-License-Identifier: MIT
/* pprof's file format: gzipped protocol buffers. */
#ifndef CGPERF_PROFILE_PPROF_H
#define CGPERF_PROFILE_PPROF_H

#include "profile/profile.h"

#include <stdio.h>

#define PPROF_MAX_BYTES ((size_t)64 << 20) /* gzipped or not */

/* Returns 0 or -ENOMEM. The caller must check `out` for write errors. */
int pprof_write(const struct profile *profile, FILE *out);

/*
 * Parses an untrusted profile, gzipped or not, and checks every reference in
 * it. Times become nanoseconds, and sizes bytes. Returns -EINVAL for a corrupt
 * one and -EFBIG for one past a limit. Free the result with profile_free().
 */
int pprof_parse(const void *data, size_t size, struct profile **ret,
                struct error *error);

#endif
