// SPDX-License-Identifier: MIT
/* `cgperf serve` as the plugin starts it. */
#ifndef CGPERF_CLI_SERVE_PLUGIN_H
#define CGPERF_CLI_SERVE_PLUGIN_H

#include "cli/cli.h"

/*
 * The plugin is on standard input. It sends the settings and the targets, and
 * gets the log. This returns once it has closed that socket.
 */
enum exit_status serve_for_plugin(void);

#endif
