// SPDX-License-Identifier: MIT
#include "cli/why.h"

#include "base/signals.h"
#include "base/text.h"
#include "cli/choose.h"
#include "service/control.h"
#include "service/settings.h"
#include "why/print.h"

#include <string.h>
#include <unistd.h>

#define SERVICE_PATIENCE NS_PER_SECOND

enum { DEBUGINFOD = OPTION_LONG, DIRECTORY };

/* The options that only this command has. */
static const char *debuginfod, *directory;

static int take_option(int val, const char *value, struct error *error) {
  struct history_dir history;

  if (val == DEBUGINFOD)
    return debuginfod_check_urls(debuginfod = value, error);

  int status = history_open(&history, directory = value, error);
  if (status == 0)
    history_close(&history);
  return status;
}

int why_watch(struct why_request request, struct evidence **ret,
              struct error *error) {
  struct answer answer = {0};

  if (!request.history &&
      service_ask_directory(request.host, (struct span){0}, SERVICE_PATIENCE,
                            &answer, error) == 0)
    request.history = answer.body;

  int status = evidence_gather(&request, ret, error);
  answer_done(&answer);
  return status;
}

static int find_one(const struct options *options, struct roster *ret,
                    struct error *error) {
  const char *argument = options->arguments[0];

  if (name_is_reserved(argument))
    return fail(error, EINVAL,
                "%s is not one service; name a target, or a cgroup by its path",
                argument);

  int status = find_arguments(options, ret, error);
  roster_sort(ret);
  if (status == 0 && ret->entries.count > 1)
    return fail(error, EINVAL,
                "\"%s\" stands for %zu targets, such as %s and %s; name one",
                argument, ret->entries.count, ret->entries.items[0].name,
                ret->entries.items[1].name);
  return status;
}

/* The history knows a cgroup by the name that the plugin has given it. */
static const struct roster_entry *as_known(const struct roster_entry *target,
                                           const struct roster *known) {
  const struct roster_entry *found = roster_find(known, target->name);

  if (found && strings_equal(&found->cgroups, &target->cgroups))
    return found;
  ARRAY_FOREACH (entry, &known->entries)
    if (strings_equal(&entry->cgroups, &target->cgroups))
      return entry;
  return target;
}

static int explain(const struct options *options, int signals,
                   struct error *error) {
  struct roster chosen = {0}, known = {0};
  struct evidence *evidence = NULL;

  int status = find_one(options, &chosen, error);
  if (status == 0)
    status = find_targets(options, &known, &(bool){0}, error);
  roster_sort(&known);
  if (status == 0 && isatty(STDERR_FILENO))
    fprintf(stderr, "watching for %g s (Ctrl-C ends it early)",
            options->seconds);
  if (status == 0)
    status = why_watch(
        (struct why_request){.host = &options->host,
                             .target = as_known(chosen.entries.items, &known),
                             .argument = options->arguments[0],
                             .others = &known,
                             .seconds = options->seconds,
                             .engine = options->settings.engine,
                             .sampling = {.debuginfod = debuginfod},
                             .history = directory,
                             .stop = {signals, -1}},
        &evidence, error);
  if (isatty(STDERR_FILENO))
    fputs("\r\033[K", stderr);
  if (status == 0 && !options->json)
    why_print_text(evidence, stdout);
  else if (status == 0 && (status = why_print_json(evidence, stdout)) < 0)
    fail_errno(error, status);
  free(evidence);
  roster_done(&known);
  roster_done(&chosen);
  return status;
}

static enum exit_status run(struct options *options) {
  struct error error;

  if (!options->nr_arguments)
    return complain(EXIT_USAGE, "name a TARGET; \"cgperf targets\" lists them");

  int signals = signals_catch((const int[]){0}, NULL);
  int status = signals < 0 ? fail_errno(&error, -errno)
                           : explain(options, signals, &error);
  if (signals >= 0)
    close(signals);
  return status < 0 ? complain(EXIT_FAILED, "%s", error.text) : EXIT_DONE;
}

const struct command why_command = {
    .name = "why",
    .summary = "say why a service is slow",
    .help =
        "Usage: cgperf why [OPTION]... TARGET\n"
        "Watches one target for a few seconds, and says what holds it back: a "
        "neighbour,\n"
        "a CPU limit, its own threads, memory, a disk, a lock, the network, a "
        "sleep, the\n"
        "caches, or its own code. It needs no daemon, and changes "
        "nothing.\n\n" HELP_TARGET "It must stand for one target only.\n\n"
        "  --seconds N        how long to watch (default 5); Ctrl-C ends it "
        "early\n"
        "  --json             print the answer as JSON\n"
        "  --dir DIR          compare with the profile history in DIR "
        "(default: the\n"
        "                     running profile service's)\n" HELP_DEBUGINFOD
            HELP_ENGINE HELP_HOST_ROOT "\nExamples:\n"
        "  sudo cgperf why postgresql.service\n"
        "  sudo cgperf why --seconds 30 --json docker-web\n",
    .options = "seconds json engine",
    .own_options =
        (const struct option[]){
            {"debuginfod", required_argument, NULL, DEBUGINFOD},
            {"dir", required_argument, NULL, DIRECTORY},
            {0},
        },
    .own_option = take_option,
    .seconds = WHY_DEFAULT_SECONDS,
    .max_arguments = 1,
    .run = run,
};
