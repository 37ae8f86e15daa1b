// SPDX-License-Identifier: MIT
/* From the plugin's targets, or those on the command line, to a monitor's
 * blocks. */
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
 * Adds the targets that the arguments stand for. Call roster_done() either way.
 */
int find_arguments(const struct options *options, struct roster *ret,
                   struct error *error);

/*
 * The same, but it also adds blocks for them to the settings. _host and _other
 * get entries without cgroups.
 */
int select_arguments(struct options *options, struct roster *ret,
                     struct error *error);

/*
 * Adds blocks for the running plugin's targets, or else for the default ones.
 */
int select_usual_targets(struct options *options, struct error *error);

/* Adds a block for exactly the cgroups of each entry. */
int select_roster(struct settings *settings, const struct roster *roster,
                  struct error *error);

#endif
