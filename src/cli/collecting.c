// SPDX-License-Identifier: MIT
#include "cli/collecting.h"

#include <string.h>

const struct option collector_options[] = {
    {"ca-file", required_argument, NULL, RUN_CA_FILE},
    {"debuginfod", required_argument, NULL, RUN_DEBUGINFOD},
    {"delay", required_argument, NULL, RUN_DELAY},
    {"frequency", required_argument, NULL, RUN_FREQUENCY},
    {"max-slowdown", required_argument, NULL, RUN_MAX_SLOWDOWN},
    {"mode", required_argument, NULL, RUN_MODE},
    {"no-counters", no_argument, NULL, RUN_NO_COUNTERS},
    {"prometheus", required_argument, NULL, RUN_PROMETHEUS},
    {"timeout", required_argument, NULL, RUN_TIMEOUT},
    {"token-file", required_argument, NULL, RUN_TOKEN_FILE},
    {"wait", required_argument, NULL, RUN_WAIT},
    OPTION_DIR,
    {0},
};

enum exit_status collector_from_options(struct options *options,
                                        struct collector **ret) {
  struct run_plan plan = {
      .dir = run_options.dir,
      .name = *options->arguments,
      .host = &options->host,
      .counters = run_options.no_counters ? NULL : &options->settings,
      .interval = ns_of(options->seconds),
      .delay = ns_of(run_options.delay),
      .patience = ns_of(run_options.wait),
      .timeout = ns_of(run_options.timeout),
      .frequency = run_options.frequency,
      .max_slowdown = run_options.max_slowdown,
      .debuginfod = run_options.debuginfod,
      .prometheus = run_options.prometheus,
      .token_file = run_options.token_file,
      .ca_file = run_options.ca_file};
  struct error error;

  memcpy(plan.wanted, run_options.wanted, sizeof(plan.wanted));

  int status = collector_new(&plan, ret, &error);
  for (int i = 1; status == 0 && i < options->nr_arguments; i++) {
    status = collector_add(*ret, options->arguments[i], &error);
    if (status < 0)
      collector_free(*ret);
  }
  return status == 0 ? EXIT_DONE
                     : complain(status == -EINVAL ? EXIT_USAGE : EXIT_FAILED,
                                "%s", error.text);
}
