// SPDX-License-Identifier: MIT
#ifndef CGPERF_CLI_RECORD_H
#define CGPERF_CLI_RECORD_H

#include "cli/cli.h"

extern const struct command record_command;

#endif
