// SPDX-License-Identifier: MIT
/* What the subcommands share. */
#ifndef CGPERF_CLI_CLI_H
#define CGPERF_CLI_CLI_H

#include "monitor/monitor.h"

#include <getopt.h>

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_REGRESSION };

struct options {
  struct settings settings; /* --host-root, --engine, --collect, --group-file */
  struct host host;
  strings_t events;
  const char *sort;
  double seconds; /* or --interval */
  uint64_t count;
  bool json;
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

  int max_arguments;
  bool takes_program;
  enum exit_status (*run)(struct options *options);

  /* In place of `run`, up to a NULL. Their list comes before `help`. */
  const struct command *const *subcommands;
};

extern const struct command check_command, cleanup_command, events_command,
    profile_command, stat_command, targets_command, top_command;

#define HELP_HOST_ROOT                                                         \
  "  --host-root DIR    where the host's /proc, /sys, /run and /var are\n"
#define HELP_GROUP_FILE "  --group-file FILE  more groups, as for GroupFile\n"
#define HELP_ENGINE "  --engine NAME      auto (the default), bpf or fd\n"

/* Prints a message, and returns `status`. */
enum exit_status complain(enum exit_status status, const char *format, ...)
    PRINTF_LIKE(2);

/* options.c. Returns 1 after --help, 0, or a negative errno. */
int options_parse(struct options *options, const struct command *command,
                  int argc, char **argv, struct error *error);

int parse_seconds(const char *text, double *ret, struct error *error);

/* session.c */

/* Logs to standard error, but for LOG_INFO. */
void log_to_stderr(int level, const char *message);

/* For both, call roster_done() even if they fail. */
int find_default_targets(const struct options *options, struct roster *ret,
                         struct error *error);

/* The running plugin's targets or else, with *ret_running false, the defaults.
 */
int find_targets(const struct options *options, struct roster *ret,
                 bool *ret_running, struct error *error);

/* Adds a block for exactly these cgroups, under this name. */
int select_exactly(struct settings *settings, const char *name,
                   const strings_t *cgroups, struct error *error);

/* A monitor that leaves resctrl alone if the plugin runs. */
int start_monitor(struct options *options, struct monitor **ret,
                  struct error *error);

/* Such a monitor, in the foreground. */
struct session {
  struct monitor *monitor;
  struct snapshot snapshot;
  int signals;
};

enum wake { WAKE_DEADLINE, WAKE_INPUT, WAKE_RESIZE, WAKE_STOP };

/* Takes the first read. Call session_end() even if it fails. */
int session_begin(struct session *session, struct options *options,
                  struct error *error);
void session_end(struct session *session);

/* Follows the cgroups until something happens. `input` may be -1. */
enum wake session_wait(struct session *session, uint64_t deadline, int input);

/* A value of the last read, or NaN. */
double snapshot_value(const struct snapshot *snapshot, const char *target,
                      const char *label);
double session_value(const struct session *session, const char *target,
                     const char *label);

#endif
