// SPDX-License-Identifier: MIT
/* pprof's file format: gzipped protocol buffers. */
#ifndef CGPERF_PROFILE_PPROF_H
#define CGPERF_PROFILE_PPROF_H

#include "profile/profile.h"

#include <stdio.h>

#define PPROF_MAX_BYTES ((size_t)64 << 20) /* gzipped or not */

/* Returns 0 or -ENOMEM. Whether `out` took it all is the caller's to ask. */
int pprof_write(const struct profile *profile, FILE *out);

/*
 * Takes a profile, gzipped or not, from anyone: every reference is checked.
 * Times become nanoseconds, and sizes bytes. Gives -EINVAL for a corrupt one
 * and -EFBIG for one past a limit.
 */
int pprof_parse(const void *data, size_t size, struct profile **ret,
                struct error *error);

#endif
