// SPDX-License-Identifier: MIT
/* From names and paths to cgroups, and from those to a monitor's blocks. */
#ifndef CGPERF_CLI_CHOOSE_H
#define CGPERF_CLI_CHOOSE_H

#include "cli/cli.h"

/* For both, call roster_done() even if they fail. */
int find_default_targets(const struct options *options, struct roster *ret,
                         struct error *error);

/*
 * The running plugin's targets or else, with *ret_running false, the defaults.
 */
int find_targets(const struct options *options, struct roster *ret,
                 bool *ret_running, struct error *error);

/*
 * Adds an entry for each argument: a target's name, a path from the hierarchy's
 * root, or a full path. Call roster_done() even if it fails.
 */
int choose_cgroups(const struct options *options, char *const *arguments,
                   int count, struct roster *ret, struct error *error);

/* Adds a block for exactly these cgroups, under this name, if there are any. */
int select_exactly(struct settings *settings, const char *name,
                   const strings_t *cgroups, struct error *error);

/* The same for each entry. */
int select_roster(struct settings *settings, const struct roster *roster,
                  struct error *error);

#endif
