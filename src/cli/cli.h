// SPDX-License-Identifier: MIT
/* What the subcommands share. */
#ifndef CGPERF_CLI_CLI_H
#define CGPERF_CLI_CLI_H

#include "base/clock.h"
#include "counters/event_list.h"
#include "monitor/monitor.h"

#include <getopt.h>

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_REGRESSION };

struct options {
  struct settings settings; /* --host-root, --engine, --collect, --group-file */
  struct host host;
  struct event_list events;
  const char *sort;
  double seconds; /* or --interval */
  uint64_t count;
  bool json;
  bool waits_for_targets; /* a TARGET with "*" need not fit any cgroup yet */
  char **arguments;
  int nr_arguments;
  char **program; /* what follows "--", up to a NULL; else NULL */
};

#define OPTION_LONG 512

struct command {
  const char *name;
  const char *summary;
  const char *help;
  const char *options; /* the common long ones that it takes, between spaces */

  /* Options that it alone has. `val` is the short form, or OPTION_LONG + N. */
  const struct option *own_options; /* up to a zeroed one */
  int (*own_option)(int val, const char *value, struct error *error);

  double seconds; /* the default of --seconds or --interval */
  int max_arguments;
  bool takes_program;
  enum exit_status (*run)(struct options *options);

  /* In place of `run`, up to a NULL. Their list comes before `help`. */
  const struct command *const *subcommands;
};

extern const struct command check_command, cleanup_command, events_command,
    profile_command, record_command, serve_command, show_command, stat_command,
    targets_command, top_command, why_command;

#define HELP_TARGET                                                            \
  "A TARGET is a name that \"cgperf targets\" lists, a systemd unit, a "       \
  "container's\n"                                                              \
  "name or a cgroup's path. \"*\" in it stands for any text.\n"
#define HELP_DEBUGINFOD                                                        \
  "  --debuginfod URL   fetch debug symbols from here (default "               \
  "$DEBUGINFOD_URLS)\n"
#define HELP_MAX_SLOWDOWN                                                      \
  "  --max-slowdown N   for allocs: stop if the probes cost over N% (default " \
  "10)\n"
#define HELP_HOST_ROOT                                                         \
  "  --host-root DIR    where the host's /proc, /sys, /run and /var are\n"
#define HELP_GROUP_FILE "  --group-file FILE  more groups, as for GroupFile\n"
#define HELP_EVENT_FILE                                                        \
  "  --event-file PATH  more names of events, from perf's or Intel's JSON "    \
  "files\n"
#define HELP_ENGINE "  --engine NAME      auto (the default), bpf or fd\n"

/* A sink for the log: prints all but LOG_INFO to standard error. */
void log_to_stderr(int level, const char *message);

/* Prints a message, and returns `status`. */
enum exit_status complain(enum exit_status status, const char *format, ...)
    PRINTF_LIKE(2);

/* options.c. Returns 1 after --help, 0, or a negative errno. */
int options_parse(struct options *options, const struct command *command,
                  int argc, char **argv, struct error *error);

/* Fails unless every group that --collect names is defined by now. */
int options_check_groups(const struct options *options, struct error *error);

/* A whole number from 1 to `most`, as the value of `option`. */
int parse_count(const char *option, const char *text, uint64_t most,
                uint64_t *ret, struct error *error);
int parse_seconds(const char *text, double *ret, struct error *error);

static inline uint64_t ns_of(double seconds) {
  return (uint64_t)(seconds * NS_PER_SECOND);
}

#endif
