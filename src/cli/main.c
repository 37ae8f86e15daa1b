// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/text.h"
#include "http/helper.h"
#include "sampler/sampler.h"
#include "service/server.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

static const struct command cgperf = {
    .name = "cgperf",
    .summary = "how well the hardware serves each service, container and VM",
    .help = "A target is a service, a container, a VM or another named set of "
            "cgroups.\n\n"
            "Examples:\n"
            "  sudo cgperf check --measure\n"
            "  sudo cgperf top\n"
            "  sudo cgperf why service-nginx\n"
            "  sudo cgperf stat --seconds 5 service-nginx\n"
            "  sudo cgperf profile record -o nginx.svg service-nginx\n"
            "\nSee also \"cgperf COMMAND --help\", \"cgperf --version\" and "
            "cgperf(1).\n",
    .subcommands =
        (const struct command *const[]){
            &check_command, &events_command, &targets_command, &stat_command,
            &top_command, &why_command, &profile_command, &serve_command,
            &cleanup_command, NULL},
};

void log_to_stderr(int level, const char *message) {
  if (level < LOG_INFO)
    fprintf(stderr, "cgperf: %s\n", message);
}

enum exit_status complain(enum exit_status status, const char *format, ...) {
  char message[2000];
  va_list args;

  va_start(args, format);
  vsnprintf(message, sizeof(message), format, args);
  va_end(args);
  text_make_printable(message);
  log_to_stderr(LOG_ERR, message);
  return status;
}

/* `path` is the words that lead to a command: "cgperf profile". */
static void print_menu(const struct command *menu, const char *path,
                       FILE *out) {
  fprintf(out, "Usage: %s COMMAND [OPTION]... [ARGUMENT]...\n%c%s.\n\n", path,
          toupper(*menu->summary), menu->summary + 1);
  for (const struct command *const *at = menu->subcommands; *at; at++)
    fprintf(out, "  %-9s%s\n", (*at)->name, (*at)->summary);
  fprintf(out, "\n%s", menu->help);
}

static enum exit_status run(const struct command *command, const char *path,
                            int argc, char **argv) {
  struct options options = {.host.root = -1};
  enum exit_status result = EXIT_DONE;
  struct error error;

  int status = settings_init(&options.settings, &error);
  if (status == 0)
    status = options_parse(&options, command, argc, argv, &error);
  if (status > 0)
    fputs(command->help, stdout);
  else if (status < 0)
    result = complain(status == -ENOMEM ? EXIT_FAILED : EXIT_USAGE,
                      "%s; see \"%s --help\"", error.text, path);
  else if (host_open(&options.host, options.settings.host_root, &error) < 0)
    result = complain(EXIT_FAILED, "%s", error.text);
  else
    result = command->run(&options);

  host_close(&options.host);
  event_list_done(&options.events);
  settings_done(&options.settings);
  return result;
}

static const struct command *find(const struct command *menu, const char *path,
                                  const char *word) {
  struct guess guess = {.word = word};

  for (const struct command *const *at = menu->subcommands; *at; at++) {
    if (strcmp(word, (*at)->name) == 0)
      return *at;
    guess_consider(&guess, (*at)->name);
  }
  if (*word == '-')
    complain(EXIT_USAGE,
             "the command comes before any option; see \"%s --help\"", path);
  else
    complain(EXIT_USAGE, "unknown command \"%s\"%s; see \"%s --help\"", word,
             guess_hint(&guess), path);
  return NULL;
}

static enum exit_status choose(int argc, char **argv) {
  const struct command *command = &cgperf;
  char path[64] = "cgperf";

  for (; !command->run; argc--, argv++) {
    if (argc < 2 || text_has_word("--help -h help", " ", argv[1])) {
      print_menu(command, path, argc < 2 ? stderr : stdout);
      return argc < 2 ? EXIT_USAGE : EXIT_DONE;
    }
    if (text_has_word("--version -V", " ", argv[1])) {
      puts("cgperf " CGPERF_VERSION);
      return EXIT_DONE;
    }
    command = find(command, path, argv[1]);
    if (!command)
      return EXIT_USAGE;
    text_append(path, sizeof(path), " %s", command->name);
  }
  return run(command, path, argc, argv);
}

int main(int argc, char **argv) {
  sampler_become_helper(argv[0]);
  if (strcmp(argv[0], HTTP_HELPER_NAME) == 0)
    http_helper_main();
  log_set_sink(log_to_stderr);

  enum exit_status result = choose(argc, argv);
  if (fflush(stdout) != 0 || ferror(stdout))
    result = complain(EXIT_FAILED, "cannot write the output");
  return (int)result;
}
