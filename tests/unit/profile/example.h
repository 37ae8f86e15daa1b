// SPDX-License-Identifier: MIT
/* Small profiles for tests. */
#ifndef CGPERF_UNIT_PROFILE_EXAMPLE_H
#define CGPERF_UNIT_PROFILE_EXAMPLE_H

#include "profile/save.h"

struct profile *example_folded(const char *text);

/* A CPU profile with one of everything. */
struct profile *example_cpu(void);

/* What profile_write() gives, to be freed. `ret_size` may be NULL. */
char *example_written(const struct profile *profile, enum profile_format format,
                      size_t *ret_size);

void assert_folds_to(const struct profile *profile, const char *wanted);

#endif
