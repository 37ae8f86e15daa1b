// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#include "base/text.h"

#include <stdarg.h>
#include <string.h>

static const struct command *const commands[] = {
    &check_command, &events_command, &targets_command,
    &stat_command,  &top_command,    &cleanup_command,
};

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

static void print_help(FILE *out) {
  fputs(
      "Usage: cgperf COMMAND [OPTION]... [ARGUMENT]...\n"
      "Shows how well the hardware serves each service, container and VM.\n\n",
      out);
  for (size_t i = 0; i < COUNT_OF(commands); i++)
    fprintf(out, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
  fputs("\nExamples:\n"
        "  sudo cgperf check\n"
        "  sudo cgperf top\n"
        "  sudo cgperf stat --seconds 5 service-nginx\n"
        "\nSee also \"cgperf COMMAND --help\", \"cgperf --version\" and "
        "cgperf(1).\n",
        out);
}

static enum exit_status run(const struct command *command, int argc,
                            char **argv) {
  struct options options = {.host.root = -1};
  enum exit_status result = EXIT_DONE;
  struct error error;

  int status = settings_init(&options.settings, &error);
  if (status == 0)
    status = options_parse(&options, command, argc, argv, &error);
  if (status > 0)
    fputs(command->help, stdout);
  else if (status < 0)
    result =
        complain(status == -ENOMEM ? EXIT_FAILED : EXIT_USAGE,
                 "%s; see \"cgperf %s --help\"", error.text, command->name);
  else if (host_open(&options.host, options.settings.host_root, &error) < 0)
    result = complain(EXIT_FAILED, "%s", error.text);
  else
    result = command->run(&options);

  host_close(&options.host);
  strings_done(&options.events);
  settings_done(&options.settings);
  return result;
}

static enum exit_status choose(int argc, char **argv) {
  if (argc < 2) {
    print_help(stderr);
    return EXIT_USAGE;
  }
  if (text_has_word("--help -h help", " ", argv[1])) {
    print_help(stdout);
    return EXIT_DONE;
  }
  if (text_has_word("--version -V", " ", argv[1])) {
    puts("cgperf " CGPERF_VERSION);
    return EXIT_DONE;
  }

  struct guess guess = {.word = argv[1]};
  for (size_t i = 0; i < COUNT_OF(commands); i++) {
    if (strcmp(argv[1], commands[i]->name) == 0)
      return run(commands[i], argc - 1, argv + 1);
    guess_consider(&guess, commands[i]->name);
  }
  if (argv[1][0] == '-')
    return complain(EXIT_USAGE, "the command comes before any option; see "
                                "\"cgperf --help\"");
  return complain(EXIT_USAGE, "unknown command \"%s\"%s; see \"cgperf --help\"",
                  argv[1], guess_hint(&guess));
}

int main(int argc, char **argv) {
  log_set_sink(log_to_stderr);

  enum exit_status result = choose(argc, argv);
  if (fflush(stdout) != 0 || ferror(stdout))
    result = complain(EXIT_FAILED, "cannot write the output");
  return (int)result;
}
