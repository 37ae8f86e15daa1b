// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/text.h"
#include "unit.h"

static void assert_refused(const char *line, const char *message) {
  static const struct command command = {.options = "seconds json",
                                         .max_arguments = 1};
  struct options options = {0};
  char copy[64], *argv[8] = {0};
  struct error error;
  int argc = 0;

  text_format(copy, sizeof(copy), "%s", line);
  for (char *rest = copy; rest;)
    argv[argc++] = strsep(&rest, " ");
  optind = 0;
  assert_int_equal(options_parse(&options, &command, argc, argv, &error),
                   -EINVAL);
  assert_string_equal(error.text, message);
}

TEST(the_option_at_fault_is_named) {
  assert_refused("stat -x", "unknown option \"-x\"");
  assert_refused("stat -json", "unknown option \"-j\"");
  assert_refused("stat --json /a -seconds 1", "unknown option \"-s\"");
  assert_refused("stat --json=yes", "--json takes no value");
  assert_refused("stat --secnods=30",
                 "unknown option \"--secnods\" (did you mean \"seconds\"?)");
  assert_refused("stat --seconds", "--seconds needs a value");
}

SUITE(PLAIN(the_option_at_fault_is_named));
