// SPDX-License-Identifier: MIT
/* What the subcommands `start` and `run` share. */
#ifndef CGPERF_CLI_COLLECTING_H
#define CGPERF_CLI_COLLECTING_H

#include "cli/runs.h"
#include "run/collector.h"

extern const struct option collector_options[];

#define COLLECTOR_INTERVAL 10 /* seconds, by default */

#define HELP_SOURCES                                                           \
  "A SOURCE is a TARGET, or the URL of a pprof endpoint: cgperf's, or a Go\n"  \
  "program's. LABEL=SOURCE names it.\n" HELP_TARGET "\n"                       \
  "  --interval N       store profiles every N seconds (default 10)\n"         \
  "  --mode LIST        any of cpu, heap, offcpu and allocs (default "         \
  "cpu,heap)\n"                                                                \
  "  --delay N          skip the first N seconds, as a warm-up\n"              \
  "  --wait N           wait N seconds for a source to appear (default 600)\n" \
  "  --prometheus URL   list the alerts that this server fires during the "    \
  "run\n"                                                                      \
  "  --frequency N      for cgroups: samples a second on each CPU, up to "     \
  "1000\n"                                                                     \
  "  --no-counters      for cgroups: take profiles only\n" HELP_MAX_SLOWDOWN   \
      HELP_DEBUGINFOD                                                          \
  "  --timeout N        for URLs: seconds for each download (default 30)\n"    \
  "  --token-file FILE  for pprof endpoints: a Bearer token\n"                 \
  "  --ca-file FILE     for URLs: the certificates to trust\n" HELP_DIR

/*
 * Makes a collector from the arguments NAME and SOURCE... and from the options.
 * If it cannot, it says why and returns how to exit.
 */
enum exit_status collector_from_options(struct options *options,
                                        struct collector **ret);

#endif
