// SPDX-License-Identifier: MIT
/* Patterns over cgroup paths: "*" stays in one level, "**" spans levels. */
#ifndef CGPERF_CGROUP_PATTERN_H
#define CGPERF_CGROUP_PATTERN_H

#include "base/log.h"

#include <stddef.h>

#define PATTERN_MAX_WILDCARDS 16

/* What each wildcard matched, as pieces of the path. */
struct captures {
  size_t count;
  struct {
    const char *start;
    size_t length;
  } piece[PATTERN_MAX_WILDCARDS];
};

struct pattern;

/* Doubled and trailing slashes are dropped. Free the result with free(). */
int pattern_parse(const char *text, struct pattern **ret, struct error *error);

/*
 * Returns a pattern for exactly this path, even if it has a "*", or NULL if
 * memory runs out. Free it with free().
 */
struct pattern *pattern_literal(const char *path);

const char *pattern_text(const struct pattern *pattern);
size_t pattern_wildcards(const struct pattern *pattern);

/*
 * `path` is shorter than PATH_MAX. Wildcards take as little as they can, from
 * the left. Only "/" matches the root.
 */
bool pattern_match(const struct pattern *pattern, const char *path,
                   struct captures *ret);

#endif
