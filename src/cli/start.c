// SPDX-License-Identifier: MIT
#include "cli/collecting.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Whoever waits for the end of our output must not wait for the collector. */
static int leave_the_terminal(const struct run *run, struct error *error) {
  struct run_path path = run_file(run, RUN_LOG);
  int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  int log = open(path.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  int status = 0;

  if (null < 0 || log < 0 || dup2(null, STDIN_FILENO) < 0 ||
      dup2(null, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
    status =
        fail(error, errno, "cannot open %s: %s", path.text, strerror(errno));
  close(null);
  close(log);
  return status;
}

/* Closes all but the standard descriptors and two others. */
static void close_inherited(unsigned a, unsigned b) {
  unsigned low = a < b ? a : b, high = a < b ? b : a;

  close_range(STDERR_FILENO + 1, low - 1, 0);
  close_range(low + 1, high - 1, 0);
  close_range(high + 1, ~0U, 0);
}

/* Tells its own failure; after a byte on `ready`, to the log. */
static enum exit_status be_collector(struct collector *collector, int ready) {
  struct error error;

  int status = collector_open(collector, &error);
  if (status == 0) {
    const struct run *run = collector_run(collector);

    log_message(LOG_NOTICE, "collecting into %s until \"cgperf profile stop\"",
                run->path);
    status = leave_the_terminal(run, &error);
  }
  if (status == 0)
    status = collector_collect(collector, NULL, ready, &error);
  return status < 0 ? complain(EXIT_FAILED, "%s", error.text) : EXIT_DONE;
}

static enum exit_status run(struct options *options) {
  struct collector *collector;
  int ready[2];
  pid_t pid;

  if (options->nr_arguments < 2)
    return complain(EXIT_USAGE, "give a NAME and a SOURCE; see \"cgperf "
                                "profile start --help\"");

  enum exit_status result = collector_from_options(options, &collector);
  if (result != EXIT_DONE)
    return result;
  if (pipe2(ready, O_CLOEXEC) < 0 || (pid = fork()) < 0) {
    result = complain(EXIT_FAILED, "cannot start the collector: %s",
                      strerror(errno));
  } else if (pid == 0) {
    setsid();
    close_inherited((unsigned)ready[1], (unsigned)options->host.root);
    result = be_collector(collector, ready[1]);
  } else {
    close(ready[1]);
    result = read(ready[0], &(char){0}, 1) == 1 ? EXIT_DONE : EXIT_FAILED;
    close(ready[0]);
  }
  collector_free(collector);
  return result;
}

const struct command start_command = {
    .name = "start",
    .summary = "begin a run: collect profiles in the background",
    .help =
        "Usage: cgperf profile start [OPTION]... NAME SOURCE...\n"
        "Collects profiles and counters into DIR/NAME, until \"cgperf profile "
        "stop\".\n" HELP_SOURCES HELP_ENGINE HELP_HOST_ROOT "\nExamples:\n"
        "  sudo cgperf profile start nightly service-nginx "
        "'/system.slice/web-*'\n"
        "  cgperf profile start --delay 30 e2e api=http://localhost:6060\n",
    .options = "interval engine",
    .own_options = collector_options,
    .own_option = run_option,
    .seconds = COLLECTOR_INTERVAL,
    .max_arguments = INT_MAX,
    .run = run,
};
