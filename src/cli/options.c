// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define MIN_SECONDS 0.1
#define MAX_SECONDS 86400.0
#define MAX_OWN_OPTIONS 16

enum {
  COLLECT = 256,
  BY_CPU,
  COUNT,
  ENGINE,
  EVENT_FILE,
  GROUP_FILE,
  HOST_ROOT,
  JSON,
  SECONDS,
  SORT
};

static const struct option all_options[] = {
    {"by-cpu", no_argument, NULL, BY_CPU},
    {"collect", required_argument, NULL, COLLECT},
    {"count", required_argument, NULL, COUNT},
    {"engine", required_argument, NULL, ENGINE},
    {"event", required_argument, NULL, 'e'},
    {"event-file", required_argument, NULL, EVENT_FILE},
    {"events", required_argument, NULL, 'e'},
    {"group-file", required_argument, NULL, GROUP_FILE},
    {"help", no_argument, NULL, 'h'},
    {"host-root", required_argument, NULL, HOST_ROOT},
    {"interval", required_argument, NULL, SECONDS},
    {"json", no_argument, NULL, JSON},
    {"seconds", required_argument, NULL, SECONDS},
    {"sort", required_argument, NULL, SORT},
};

static int add_list(strings_t *strings, char *list, struct error *error) {
  while (list)
    if (strings_add(strings, strsep(&list, ",")) < 0)
      return fail_errno(error, -ENOMEM);
  return 0;
}

int parse_count(const char *option, const char *text, uint64_t most,
                uint64_t *ret, struct error *error) {
  if (text_to_u64(text, ret) < 0 || *ret == 0 || *ret > most)
    return fail(error, EINVAL, "%s takes a whole number from 1 to %" PRIu64,
                option, most);
  return 0;
}

int parse_seconds(const char *text, double *ret, struct error *error) {
  char *end;

  *ret = strtod(text, &end);
  if (*end || !(*ret >= MIN_SECONDS && *ret <= MAX_SECONDS))
    return fail(error, EINVAL,
                "\"%s\" is not a number of seconds from %g to %g", text,
                MIN_SECONDS, MAX_SECONDS);
  return 0;
}

static int apply(struct options *options, int letter, char *value,
                 struct error *error) {
  struct settings *settings = &options->settings;
  int status;

  switch (letter) {
  case COLLECT:
    return add_list(&settings->collect, value, error);
  case 'e':
    return event_list_parse(&options->events, value, error);
  case EVENT_FILE:
    return strings_add(&settings->event_files, value) < 0
               ? fail_errno(error, -ENOMEM)
               : 0;
  case BY_CPU:
    settings->by_cpu = true;
    return 0;
  case ENGINE:
    return engine_kind_parse(value, &settings->engine, error);
  case GROUP_FILE:
    status = settings_load_groups(settings, value, error);
    return status < 0 ? fail_in(error, status, "%s", value) : 0;
  case JSON:
    options->json = true;
    return 0;
  case COUNT:
    if (text_to_u64(value, &options->count) < 0 || options->count == 0)
      return fail(error, EINVAL, "--count takes a whole number above 0");
    return 0;
  case SORT:
    options->sort = value;
    return 0;
  case HOST_ROOT:
    if (!text_format(settings->host_root, PATH_MAX, "%s", value))
      return fail(error, EINVAL, "--host-root is too long");
    return 0;
  case SECONDS:
    return parse_seconds(value, &options->seconds, error);
  default:
    return 1;
  }
}

/* Returns how many of them are the command's own; those come first. */
static size_t list_options(const struct command *command, struct option *ret) {
  size_t own = 0;

  while (command->own_options && command->own_options[own].name &&
         own < MAX_OWN_OPTIONS)
    *ret++ = command->own_options[own++];
  for (size_t i = 0; i < COUNT_OF(all_options); i++)
    if (text_has_word(command->options, " ", all_options[i].name) ||
        text_has_word("help host-root", " ", all_options[i].name))
      *ret++ = all_options[i];
  return own;
}

static const struct option *find(const struct option *options, int val) {
  while (options->name && options->val != val)
    options++;
  return options;
}

/* `word` is the last that getopt has finished, which "-xy" is not at its x. */
static int refuse(const struct option *taken, const char *word,
                  struct error *error) {
  const char *known = optopt ? find(taken, optopt)->name : NULL;
  char name[256];

  if (known)
    return fail(error, EINVAL, "--%s takes no value", known);
  if (optopt)
    return fail(error, EINVAL, "unknown option \"-%c\"", optopt);

  text_format(name, sizeof(name), "%.*s", (int)strcspn(word, "="), word);
  struct guess guess = {.word = name + strspn(name, "-")};
  for (; taken->name; taken++)
    guess_consider(&guess, taken->name);
  return fail(error, EINVAL, "unknown option \"%s\"%s", name,
              guess_hint(&guess));
}

int options_parse(struct options *options, const struct command *command,
                  int argc, char **argv, struct error *error) {
  struct option taken[MAX_OWN_OPTIONS + COUNT_OF(all_options) + 1] = {0};
  size_t own = list_options(command, taken);
  char letters[2 * COUNT_OF(taken)] = ":";
  int status = 0;

  options->seconds = command->seconds;
  for (const struct option *option = taken; option->name; option++)
    if (option->val < COLLECT)
      text_append(letters, sizeof(letters), "%c%s", option->val,
                  option->has_arg ? ":" : "");
  for (int i = 1; command->takes_program && i < argc; i++) {
    if (strcmp(argv[i], "--") == 0) {
      options->program = argv + i + 1;
      argc = i;
    }
  }

  for (int letter; status == 0 && (letter = getopt_long(argc, argv, letters,
                                                        taken, NULL)) > 0;) {
    if (letter == '?')
      status = refuse(taken, argv[optind - 1], error);
    else if (letter == ':')
      status = fail(error, EINVAL, "%s needs a value", argv[optind - 1]);
    else if (find(taken, letter) < taken + own)
      status = command->own_option(letter, optarg, error);
    else
      status = apply(options, letter, optarg, error);
  }
  options->arguments = argv + optind;
  options->nr_arguments = argc - optind;
  if (status == 0 && options->nr_arguments > command->max_arguments)
    return fail(error, EINVAL, "unexpected argument \"%s\"",
                options->arguments[command->max_arguments]);
  return status == 0 ? settings_load_events(&options->settings, error) : status;
}

int options_check_groups(const struct options *options, struct error *error) {
  ARRAY_FOREACH (name, &options->settings.collect)
    if (!catalog_find(&options->settings.catalog, *name, error))
      return -EINVAL;
  return 0;
}
