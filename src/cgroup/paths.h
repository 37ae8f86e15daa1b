// SPDX-License-Identifier: MIT
/* Lists of cgroup paths, in which a path includes the cgroups under it. */
#ifndef CGPERF_CGROUP_PATHS_H
#define CGPERF_CGROUP_PATHS_H

#include "base/array.h"

#include <stdbool.h>

/* Whether one of these paths is `path` or lies above it. */
bool cgroup_paths_cover(const strings_t *sorted, const char *path);

/* Sorts the paths, and drops those that repeat or lie under another. */
void cgroup_paths_keep_outermost(strings_t *paths);

#endif
