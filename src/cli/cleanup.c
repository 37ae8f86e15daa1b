// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "rdt/rdt.h"

static enum exit_status run(struct options *options) {
  struct error error;
  int removed = rdt_remove_orphans(&options->host, &error);

  if (removed < 0)
    return complain(EXIT_FAILED, "cannot remove a resctrl group: %s",
                    error.text);
  if (removed > 0)
    printf("resctrl groups removed: %d\n", removed);
  return EXIT_DONE;
}

const struct command cleanup_command = {
    .name = "cleanup",
    .summary = "remove the resctrl groups of a cgperf that was killed",
    .help = "Usage: cgperf cleanup [OPTION]...\n"
            "Removes the resctrl groups of cgperf processes that no longer "
            "run.\nThe plugin does the same when it starts.\n\n" HELP_HOST_ROOT
            "\nExample:\n  sudo cgperf cleanup\n",
    .options = "",
    .run = run,
};
