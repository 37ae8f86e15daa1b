// SPDX-License-Identifier: MIT
/* The options -o, --format and --title of the commands that write a profile. */
#ifndef CGPERF_CLI_OUTPUTS_H
#define CGPERF_CLI_OUTPUTS_H

#include "cli/cli.h"
#include "profile/save.h"

#define MAX_OUTPUTS 8

enum { OPTION_FORMAT = OPTION_LONG, OPTION_TITLE, OPTION_AFTER_OUTPUTS };

#define OUTPUT_OPTIONS                                                         \
  {"format", required_argument, NULL, OPTION_FORMAT},                          \
      {"output", required_argument, NULL, 'o'}, {                              \
    "title", required_argument, NULL, OPTION_TITLE                             \
  }

#define HELP_OUTPUTS                                                           \
  "  -o, --output FILE  FILE.svg, .html, .pb.gz or .folded; may repeat\n"      \
  "                     (default profile.svg); - is standard output\n"         \
  "  --format NAME      svg, html, pprof or folded, where a name does not "    \
  "say\n"                                                                      \
  "  --title TEXT       the heading of a flame graph\n"

/* Zeroed, it has none. */
struct outputs {
  const char *title; /* or NULL */
  bool has_format;
  enum profile_format format;
  struct output {
    const char *path;
    enum profile_format format;
  } items[MAX_OUTPUTS];
  size_t count;
};

/* Takes one of OUTPUT_OPTIONS, whose `val`s are below OPTION_AFTER_OUTPUTS. */
int outputs_take_option(struct outputs *outputs, int val, const char *value,
                        struct error *error);

/* Call it after the options. A failure means wrong usage. */
int outputs_choose_formats(struct outputs *outputs, struct error *error);

/* Fails if a file could not be written. Call it before a long recording. */
int outputs_check(const struct outputs *outputs, struct error *error);

/*
 * Writes each file, and prints the profile's comments. `title` is used unless
 * --title was given.
 */
enum exit_status outputs_save(const struct outputs *outputs,
                              const struct profile *profile, const char *title);

#endif
