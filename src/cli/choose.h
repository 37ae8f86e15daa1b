// SPDX-License-Identifier: MIT
/* From CGROUP arguments to cgroups. */
#ifndef CGPERF_CLI_CHOOSE_H
#define CGPERF_CLI_CHOOSE_H

#include "cli/cli.h"

/*
 * Adds an entry for each argument: a target's name, a path from the hierarchy's
 * root, or a full path. Call roster_done() even if it fails.
 */
int choose_cgroups(const struct options *options, char *const *arguments,
                   int count, struct roster *ret, struct error *error);

#endif
