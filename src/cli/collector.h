// SPDX-License-Identifier: MIT
/*
 * What `start` and `run` both do: collect a run from all its sources at once.
 */
#ifndef CGPERF_CLI_COLLECTOR_H
#define CGPERF_CLI_COLLECTOR_H

#include "cli/runs.h"
#include "report/enclosure.h"

extern const struct option collector_options[];

#define COLLECTOR_INTERVAL 10 /* seconds, by default */

#define HELP_SOURCES                                                           \
  "A SOURCE is a TARGET, or the URL of a pprof endpoint: cgperf's, or a Go\n"  \
  "program's. LABEL=SOURCE names it.\n" HELP_TARGET "\n"                       \
  "  --interval N       seconds for each round of profiles (default 10)\n"     \
  "  --mode MODE        cpu, heap or both (the default)\n"                     \
  "  --delay N          seconds of warm-up to skip\n"                          \
  "  --wait N           seconds that a source may take to appear (default "    \
  "600)\n"                                                                     \
  "  --no-counters      for cgroups: profiles only\n"                          \
  "  --timeout N        for URLs: seconds for each download (default 30)\n"    \
  "  --token-file FILE  for URLs: a Bearer token\n"                            \
  "  --ca-file FILE     for URLs: the certificates to trust\n" HELP_DIR

struct collector;

/* The arguments are NAME and SOURCEs. -EINVAL means wrong usage. */
int collector_new(struct options *options, struct collector **ret,
                  struct error *error);

/* Removes the folder of a run that never began. */
void collector_free(struct collector *collector);

/* "[LABEL=]SOURCE". */
int collector_add(struct collector *collector, const char *argument,
                  struct error *error);

/* Makes the run's folder, and fails now for what would fail later. */
int collector_open(struct collector *collector, struct error *error);

const struct run *collector_run(const struct collector *collector);

/*
 * Collects until it is stopped, until all sources are gone or, with a command,
 * until that ends. The command is released, sent the signals that come for this
 * process, and waited for. `ready`, unless it is -1, gets a byte at the same
 * moment: when the work to be profiled may begin.
 */
int collector_collect(struct collector *collector, struct enclosure *command,
                      int ready, struct error *error);

#endif
