// SPDX-License-Identifier: MIT
/* The Name option: text with placeholders such as %{namespace}. */
#ifndef CGPERF_CGROUP_TEMPLATE_H
#define CGPERF_CGROUP_TEMPLATE_H

#include "cgroup/identity.h"
#include "cgroup/pattern.h"

/* What a template's placeholders refer to. */
struct template_needs {
  size_t wildcards; /* the highest of %{1} to %{9} */
  bool identity;
};

int template_check(const char *template, struct template_needs *ret,
                   struct error *error);

/*
 * Fills in a checked template and cleans the result. Returns false if a
 * placeholder has no value. `identity` may be NULL where it is not needed.
 */
bool template_expand(const char *template, const char *path,
                     const struct captures *captures,
                     const struct identity *identity, char ret[NAME_SIZE]);

#endif
