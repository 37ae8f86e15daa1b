// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/text.h"

#include <getopt.h>
#include <string.h>

#define MIN_SECONDS 0.1
#define MAX_SECONDS 86400.0

static const struct option all_options[] = {
    {"collect", required_argument, NULL, 'c'},
    {"count", required_argument, NULL, 'n'},
    {"engine", required_argument, NULL, 'E'},
    {"events", required_argument, NULL, 'e'},
    {"group-file", required_argument, NULL, 'g'},
    {"help", no_argument, NULL, 'h'},
    {"host-root", required_argument, NULL, 'r'},
    {"interval", required_argument, NULL, 's'},
    {"json", no_argument, NULL, 'j'},
    {"seconds", required_argument, NULL, 's'},
    {"sort", required_argument, NULL, 'o'},
};

static int add_list(strings_t *strings, char *list, struct error *error) {
  while (list)
    if (strings_add(strings, strsep(&list, ",")) < 0)
      return fail_errno(error, -ENOMEM);
  return 0;
}

static int parse_seconds(const char *text, double *ret, struct error *error) {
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
  case 'c':
    return add_list(&settings->collect, value, error);
  case 'e':
    return add_list(&options->events, value, error);
  case 'E':
    return engine_kind_parse(value, &settings->engine, error);
  case 'g':
    status = settings_load_groups(settings, value, error);
    return status < 0 ? fail_in(error, status, "%s", value) : 0;
  case 'j':
    options->json = true;
    return 0;
  case 'n':
    if (text_to_u64(value, &options->count) < 0 || options->count == 0)
      return fail(error, EINVAL, "--count takes a whole number above 0");
    return 0;
  case 'o':
    options->sort = value;
    return 0;
  case 'r':
    if (!text_format(settings->host_root, PATH_MAX, "%s", value))
      return fail(error, EINVAL, "--host-root is too long");
    return 0;
  case 's':
    return parse_seconds(value, &options->seconds, error);
  default:
    return 1;
  }
}

static int unknown(const struct option *taken, const char *word,
                   struct error *error) {
  struct guess guess = {.word = word + strspn(word, "-")};

  for (; taken->name; taken++)
    guess_consider(&guess, taken->name);
  return fail(error, EINVAL, "unknown option \"%s\"%s", word,
              guess_hint(&guess));
}

int options_parse(struct options *options, const struct command *command,
                  int argc, char **argv, struct error *error) {
  struct option taken[COUNT_OF(all_options) + 1] = {0};
  const char *letters =
      text_has_word(command->options, " ", "events") ? ":he:" : ":h";
  size_t count = 0;
  int status = 0;

  for (size_t i = 0; i < COUNT_OF(all_options); i++)
    if (text_has_word(command->options, " ", all_options[i].name) ||
        text_has_word("help host-root", " ", all_options[i].name))
      taken[count++] = all_options[i];

  for (int letter; status == 0 && (letter = getopt_long(argc, argv, letters,
                                                        taken, NULL)) > 0;) {
    if (letter == '?')
      status = unknown(taken, argv[optind - 1], error);
    else if (letter == ':')
      status = fail(error, EINVAL, "%s needs a value", argv[optind - 1]);
    else
      status = apply(options, letter, optarg, error);
  }
  options->arguments = argv + optind;
  options->nr_arguments = argc - optind;
  if (status == 0 && options->nr_arguments > command->max_arguments)
    return fail(error, EINVAL, "unexpected argument \"%s\"",
                options->arguments[command->max_arguments]);
  return status;
}
