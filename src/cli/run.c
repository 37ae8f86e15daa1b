// SPDX-License-Identifier: MIT
#include "cli/collecting.h"

#include "cli/publish.h"

static int make_command_the_source(struct collector *collector,
                                   struct wrapped *command,
                                   const struct host *host,
                                   struct error *error) {
  int status = wrapped_make_cgroup(command, host, error);
  return status < 0 ? status
                    : collector_add_command(collector, command->cgroup, error);
}

static enum exit_status wrap(struct collector *collector,
                             struct options *options) {
  enum exit_status result = EXIT_DONE;
  struct wrapped command;
  struct error error;

  int status = wrapped_init(&command, options->program, &error);
  if (status == 0 && options->nr_arguments == 1)
    status =
        make_command_the_source(collector, &command, &options->host, &error);
  if (status == 0)
    status = collector_open(collector, &error);
  if (status < 0) {
    wrapped_done(&command);
    return complain(EXIT_FAILED, "%s", error.text);
  }
  if (collector_collect(collector, &command, -1, &error) < 0)
    result = complain(EXIT_FAILED, "%s", error.text);
  wrapped_done(&command);
  if (!command.could_not_start &&
      analyze((char *[]){(char *)collector_run(collector)->path}, 1,
              printing_for(options)) != EXIT_DONE)
    result = EXIT_FAILED;
  return command.status ? (enum exit_status)command.status : result;
}

static enum exit_status run(struct options *options) {
  struct collector *collector;

  if (options->nr_arguments == 0 || !options->program || !*options->program)
    return complain(EXIT_USAGE, "give a NAME and, after \"--\", a COMMAND; see "
                                "\"cgperf profile run --help\"");

  enum exit_status result = collector_from_options(options, &collector);
  if (result != EXIT_DONE)
    return result;
  result = wrap(collector, options);
  collector_free(collector);
  return result;
}

const struct command run_command = {
    .name = "run",
    .summary = "collect a run around a command, and write its report",
    .help =
        "Usage: cgperf profile run [OPTION]... NAME [SOURCE]... -- COMMAND...\n"
        "Collects while COMMAND runs, analyzes, and exits as COMMAND did if it "
        "failed.\n"
        "With no SOURCE it profiles COMMAND, in a cgroup of its "
        "own.\n" HELP_SOURCES HELP_JSON HELP_ENGINE HELP_HOST_ROOT
        "\nExamples:\n"
        "  sudo cgperf profile run build -- make -j8\n"
        "  sudo cgperf profile run load service-nginx -- wrk -d 60 "
        "http://localhost\n",
    .options = "interval engine json",
    .own_options = collector_options,
    .own_option = run_option,
    .seconds = COLLECTOR_INTERVAL,
    .max_arguments = INT_MAX,
    .takes_program = true,
    .run = run,
};
