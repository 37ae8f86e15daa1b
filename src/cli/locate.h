// SPDX-License-Identifier: MIT
/* The cgroups that a run's CGROUP or pattern stands for at the moment. */
#ifndef CGPERF_CLI_LOCATE_H
#define CGPERF_CLI_LOCATE_H

#include "cli/cli.h"

/* Set the first two, and zero the rest. */
struct locator {
  const struct options *options;
  bool has_patterns;
  struct tree *tree;
};

struct found {
  strings_t cgroups;
  uint64_t identity; /* changes if one of them is made anew */
};

int locator_open(struct locator *locator, struct error *error);
void locator_close(struct locator *locator);

/* Takes in the cgroups that have come or gone. */
void locator_refresh(struct locator *locator);

/* `pattern` is the argument as one, or NULL. -ENOENT if nothing fits. */
int locate(const struct locator *locator, char *argument,
           const struct pattern *pattern, struct found *ret,
           struct error *error);

#endif
