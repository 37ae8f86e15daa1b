// SPDX-License-Identifier: MIT
/* Turns the events of "stat -e" into groups that this host can count. */
#ifndef CGPERF_CLI_EVENT_GROUPS_H
#define CGPERF_CLI_EVENT_GROUPS_H

#include "cli/cli.h"

/*
 * Defines as many groups as it takes, and collects them. Their values are all
 * called events-NAME. An event that cannot be counted is logged and left out.
 */
int event_groups_define(struct options *options, struct error *error);

#endif
