// SPDX-License-Identifier: MIT
/* What the subcommands for runs share. */
#ifndef CGPERF_CLI_RUNS_H
#define CGPERF_CLI_RUNS_H

#include "cli/cli.h"
#include "report/change.h"

extern const struct command analyze_command, compare_command, run_command,
    start_command, stop_command, upload_command;

enum run_option {
  RUN_CA_FILE = OPTION_LONG,
  RUN_DEBUGINFOD,
  RUN_DELAY,
  RUN_DIR,
  RUN_FAIL_OVER,
  RUN_FIXED_WORK,
  RUN_FREQUENCY,
  RUN_INSTRUCTIONS,
  RUN_MAX_SLOWDOWN,
  RUN_MODE,
  RUN_NO_COUNTERS,
  RUN_PRESIGN,
  RUN_PROMETHEUS,
  RUN_STEADY_LOAD,
  RUN_TIMEOUT,
  RUN_TOKEN_FILE,
  RUN_WAIT,
  RUN_WORK,
};

struct run_options {
  const char *dir, *output;
  const char *token_file, *ca_file, *prometheus, *debuginfod;
  uint64_t frequency, presign, max_slowdown; /* or 0 */
  double delay, timeout, wait;               /* seconds */
  bool wanted[NR_KINDS];
  bool no_counters;
  double fail_over; /* or NaN */
  enum basis basis;
  const char *work; /* the text of --work, or NULL */
  bool by_instructions;
};

/* The command line's, as run_option() has set them. */
extern struct run_options run_options;

int run_option(int val, const char *value, struct error *error);

#define OPTION_DIR                                                             \
  { "dir", required_argument, NULL, RUN_DIR }
#define OPTION_OUTPUT                                                          \
  { "output", required_argument, NULL, 'o' }

#define HELP_DIR                                                               \
  "  --dir DIR          where the runs are (default ./profiles)\n"
#define HELP_JSON "  --json             print JSON in place of Markdown\n"
#define HELP_OUTPUT "  -o, --output NAME  write NAME.md and NAME.html instead\n"

/* Finds the folder of a run, from the run's name or from a path. */
int find_run(const char *argument, char ret[PATH_MAX], struct error *error);

/* Whether the run's report is newer than its manifest. */
bool has_current_report(const struct run *run);

/*
 * Fails if the path exists and is not a regular file. A run may come from an
 * archive, with links that lead out of its folder.
 */
int require_regular_file(const char *path, struct error *error);

/*
 * Reads the one run, or the profile files, that the arguments name. Free the
 * result with digest_free().
 */
int digest_arguments(char *const *arguments, size_t count, struct digest **ret,
                     struct error *error);

#endif
