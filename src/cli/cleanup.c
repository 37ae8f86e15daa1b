// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "measure/worker.h"
#include "rdt/rdt.h"

static enum exit_status run(struct options *options) {
  struct error error;
  int removed = rdt_remove_orphans(&options->host, &error);

  if (removed < 0)
    return complain(EXIT_FAILED, "cannot remove a resctrl group: %s",
                    error.text);
  if (removed > 0)
    printf("resctrl groups removed: %d\n", removed);

  struct tree *tree = NULL;
  if (tree_new(&options->host, (struct tree_observer){0}, &tree, &error) == 0 &&
      (removed = workers_remove_orphans(tree)) > 0)
    printf("cgroups of \"check --measure\" removed: %d\n", removed);
  tree_free(tree);
  return EXIT_DONE;
}

const struct command cleanup_command = {
    .name = "cleanup",
    .summary = "remove what a cgperf that was killed has left behind",
    .help =
        "Usage: cgperf cleanup [OPTION]...\n"
        "Removes the resctrl groups of cgperf processes that no longer "
        "run, as the\nplugin does when it starts, and the cgroups of \"check "
        "--measure\".\n\n" HELP_HOST_ROOT "\nExample:\n  sudo cgperf cleanup\n",
    .options = "",
    .run = run,
};
