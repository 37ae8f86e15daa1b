// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/text.h"
#include "cli/choose.h"

#include <string.h>
#include <sys/param.h>

static void print_table(struct roster *roster) {
  int width = 0;

  ARRAY_FOREACH (entry, &roster->entries)
    width = MAX(width, (int)strlen(entry->name));
  ARRAY_FOREACH (entry, &roster->entries) {
    ARRAY_FOREACH (path, &entry->cgroups) {
      text_make_printable(*path);
      printf("%-*s  %s\n", width, entry->name, *path);
    }
  }
}

static enum exit_status run(struct options *options) {
  struct roster roster = {0};
  struct error error;
  bool running = true;

  int status = options->nr_arguments
                   ? find_arguments(options, &roster, &error)
                   : find_targets(options, &roster, &running, &error);
  if (status == 0 && !running)
    log_message(LOG_NOTICE, "the plugin is not running; %s",
                roster.entries.count
                    ? "these are the targets that it has by default"
                    : "by default it would have no targets, as there are no "
                      "services, containers, VMs, jobs or users here");
  if (status == 0 && !options->json)
    print_table(&roster);
  else if (status == 0 && roster_print_json(&roster, stdout) < 0)
    status = fail_errno(&error, -ENOMEM);
  roster_done(&roster);
  return status < 0 ? complain(EXIT_FAILED, "%s", error.text) : EXIT_DONE;
}

const struct command targets_command = {
    .name = "targets",
    .summary = "the names in the graphs, and their cgroups",
    .help = "Usage: cgperf targets [OPTION]... [TARGET]...\n"
            "Lists the running plugin's targets, or else the default ones, "
            "with one line\n"
            "for each cgroup. With a TARGET, it lists what that stands "
            "for.\n\n" HELP_TARGET
            "\n  --json             print JSON\n" HELP_HOST_ROOT "\nExamples:\n"
            "  cgperf targets\n"
            "  cgperf targets postgresql.service 'docker-*'\n",
    .options = "json",
    .max_arguments = INT_MAX,
    .run = run,
};
