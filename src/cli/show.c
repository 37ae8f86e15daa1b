// SPDX-License-Identifier: MIT
#include "cli/outputs.h"

#include "base/text.h"
#include "monitor/finder.h"
#include "monitor/publisher.h"
#include "service/control.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#define SERVICE_PATIENCE (15 * NS_PER_SECOND)

enum { DIRECTORY = OPTION_AFTER_OUTPUTS, FROM, UNTIL };

/* What the options of this command ask for. */
static struct {
  const char *directory, *from, *until;
  struct outputs outputs;
} wish;

static int take_option(int val, const char *value, struct error *error) {
  if (val < OPTION_AFTER_OUTPUTS)
    return outputs_take_option(&wish.outputs, val, value, error);
  *(val == DIRECTORY ? &wish.directory
    : val == FROM    ? &wish.from
                     : &wish.until) = value;
  return 0;
}

static bool is_same_folder(const char *a, const char *b) {
  struct stat x, y;

  return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev &&
         x.st_ino == y.st_ino;
}

static int open_history(const struct host *host, struct span span,
                        struct history_dir *ret, struct error *error) {
  struct answer answer = {0};
  int asked = service_ask_directory(host, (struct span){0}, SERVICE_PATIENCE,
                                    &answer, error);
  const char *own = asked == 0 ? answer.body : NULL;
  const char *directory = wish.directory ? wish.directory : own;
  int status = directory ? history_open(ret, directory, error) : asked;

  /* If this fails, the profile says that its last seconds are a gap. */
  if (status == 0 && own && is_same_folder(directory, own) &&
      history_lacks_end_of(ret, span))
    service_ask_directory(host, span, SERVICE_PATIENCE, &answer, error);
  answer_done(&answer);
  return status;
}

/* The plugin may know a running target that has no samples yet, or by another
 * word. */
static int find_running(const struct host *host, const char *argument,
                        struct roster *chosen) {
  struct roster found = {0}, targets = {0};
  struct finder finder;
  struct error error;
  int status = 0;

  if (finder_open(&finder, host, &error) == 0)
    finder_find(&finder, argument, &found, NULL, &error);
  roster_load(host, &targets);
  ARRAY_FOREACH (target, &targets.entries) {
    const struct roster_entry *same = roster_find(&found, target->name);

    /* A path has another name than the plugin may give it. */
    if (!same && found.entries.count == 1 && target->cgroups.count == 1 &&
        found.entries.items->cgroups.count == 1 &&
        strcmp(*target->cgroups.items, *found.entries.items->cgroups.items) ==
            0)
      same = target;
    if (same && !roster_add(chosen, target->name))
      status = -ENOMEM;
  }
  roster_done(&targets);
  roster_done(&found);
  finder_close(&finder);
  return status;
}

static int choose(const struct host *host, const strings_t *stored,
                  const char *argument, struct roster *chosen,
                  struct error *error) {
  size_t before = chosen->entries.count;
  struct guess guess = {.word = argument};
  int status = 0;

  ARRAY_FOREACH (name, stored) {
    guess_consider(&guess, *name);
    if (fnmatch(argument, *name, 0) == 0 && !roster_add(chosen, *name))
      status = -ENOMEM;
  }
  if (status == 0 && chosen->entries.count == before)
    status = strcmp(argument, NAME_SELF) != 0
                 ? find_running(host, argument, chosen)
             : roster_add(chosen, NAME_SELF) ? 0
                                             : -ENOMEM;
  if (status < 0)
    return fail_errno(error, status);
  return chosen->entries.count > before
             ? 0
             : fail(error, ENOENT, "the history has no target \"%s\"%s",
                    argument, guess_hint(&guess));
}

static int choose_all(const struct options *options,
                      const struct history_dir *history, struct roster *ret,
                      struct error *error) {
  strings_t stored = {0};
  int status = history_list_targets(history, &stored);

  if (status < 0)
    fail(error, -status, "cannot list %s: %s", history->path,
         strerror(-status));
  for (int i = 0; status == 0 && i < options->nr_arguments; i++)
    status = choose(&options->host, &stored, options->arguments[i], ret, error);
  roster_sort(ret);
  strings_done(&stored);
  return status;
}

static int make_profile(const struct options *options, struct span span,
                        struct profile **ret, struct error *error) {
  struct excerpt excerpt = {.wanted = span};
  struct history_dir history = {.dir = -1};
  struct roster chosen = {0};
  int status = outputs_check(&wish.outputs, error);

  if (status == 0)
    status = open_history(&options->host, span, &history, error);
  if (status == 0)
    status = choose_all(options, &history, &chosen, error);
  ARRAY_FOREACH (target, &chosen.entries)
    if (status == 0)
      status = excerpt_read(&excerpt, &history, target->name, error);
  if (status == 0)
    status = excerpt_merge(&excerpt, ret, &(int64_t){0}, error);
  if (status == 0 && chosen.entries.count > 1)
    profile_comment(*ret,
                    "if one of these targets lies inside another, its samples "
                    "count for both");
  roster_done(&chosen);
  excerpt_done(&excerpt);
  history_close(&history);
  return status;
}

static enum exit_status run(struct options *options) {
  struct profile *profile = NULL;
  char title[256] = "CPU time of ";
  struct error error;
  struct span span = {0};
  int status = options->nr_arguments
                   ? outputs_choose_formats(&wish.outputs, &error)
                   : fail(&error, EINVAL, "name a TARGET");

  if (status < 0 ||
      span_parse(wish.from, wish.until, date_ms(), &span, &error) < 0)
    return complain(EXIT_USAGE, "%s; see \"cgperf profile show --help\"",
                    error.text);
  for (int i = 0; i < options->nr_arguments; i++)
    text_append(title, sizeof(title), "%s%s", i ? ", " : "",
                options->arguments[i]);

  enum exit_status result =
      make_profile(options, span, &profile, &error) == 0 && profile
          ? outputs_save(&wish.outputs, profile, title)
          : complain(EXIT_FAILED, "%s", error.text);
  profile_free(profile);
  return result;
}

const struct command show_command = {
    .name = "show",
    .summary =
        "look back: a profile of a time that has passed, from the history",
    .help =
        "Usage: cgperf profile show [OPTION]... TARGET...\n"
        "Writes the CPU profile of a past time, from the history that the "
        "profile\n"
        "service keeps with \"Continuous true\". A TARGET may have stopped "
        "since.\n"
        "\"*\" in a TARGET stands for any text.\n\n"
        "A TIME is a time ago (90s, 10m, 2h, 1d), a local clock time (14:05),\n"
        "2026-01-31T14:05:00Z, or @ and seconds since 1970.\n\n"
        "  --from TIME        where the profile begins (default: the oldest "
        "sample)\n"
        "  --until TIME       where it ends (default: now)\n"
        "  --dir DIR          the history's Directory (default: the running "
        "service's)\n" HELP_OUTPUTS HELP_HOST_ROOT "\nExamples:\n"
        "  sudo cgperf profile show --from 10m --until 5m service-nginx\n"
        "  sudo cgperf profile show --from 03:10 --until 03:20 -o night.pb.gz "
        "'docker-*'\n",
    .options = "",
    .own_options =
        (const struct option[]){
            {"dir", required_argument, NULL, DIRECTORY},
            {"from", required_argument, NULL, FROM},
            {"until", required_argument, NULL, UNTIL},
            OUTPUT_OPTIONS,
            {0},
        },
    .own_option = take_option,
    .max_arguments = INT_MAX,
    .run = run,
};
