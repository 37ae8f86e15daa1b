// SPDX-License-Identifier: MIT
#include "cli/outputs.h"

#include "base/text.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

int outputs_take_option(struct outputs *outputs, int val, const char *value,
                        struct error *error) {
  if (val == OPTION_FORMAT) {
    outputs->has_format = true;
    return profile_format_parse(value, &outputs->format, error);
  }
  if (val == OPTION_TITLE)
    outputs->title = value;
  else if (outputs->count == MAX_OUTPUTS)
    return fail(error, EINVAL, "-o may be given at most %d times", MAX_OUTPUTS);
  else
    outputs->items[outputs->count++].path = value;
  return 0;
}

static bool is_stdout(const struct output *output) {
  return strcmp(output->path, "-") == 0;
}

/* A file's ending says what it is; --format is for those that have none. */
int outputs_choose_formats(struct outputs *outputs, struct error *error) {
  if (!outputs->count)
    outputs->items[outputs->count++].path =
        outputs->has_format ? "-" : "profile.svg";
  ARRAY_FOREACH (output, outputs) {
    int status = is_stdout(output)
                     ? fail(error, EINVAL, "-o - needs --format")
                     : profile_format_of(output->path, &output->format, error);

    if (status < 0 && !outputs->has_format)
      return status;
    if (status < 0)
      output->format = outputs->format;
    if (is_stdout(output) && output->format == PROFILE_PPROF &&
        isatty(STDOUT_FILENO))
      return fail(
          error, EINVAL,
          "pprof is binary, and is not written to a terminal; name a file");
  }
  return 0;
}

int outputs_check(const struct outputs *outputs, struct error *error) {
  int status = 0;

  ARRAY_FOREACH (output, outputs)
    if (status == 0 && !is_stdout(output))
      status = profile_can_save(output->path, error);
  return status;
}

/* One that fails does not cost the others, even at a limit on its size. */
enum exit_status outputs_save(const struct outputs *outputs,
                              const struct profile *profile,
                              const char *title) {
  enum exit_status result = EXIT_DONE;
  char written[1000] = "";
  struct error error;

  signal(SIGXFSZ, SIG_IGN);
  if (outputs->title)
    title = outputs->title;
  ARRAY_FOREACH (output, outputs) {
    if ((is_stdout(output)
             ? profile_write(profile, output->format, title, stdout, &error)
             : profile_save(profile, output->format, title, output->path,
                            &error)) < 0)
      result = complain(EXIT_FAILED, "%s", error.text);
    else if (!is_stdout(output))
      text_list(written, sizeof(written), output->path);
  }
  clearerr(stdout);
  if (result != EXIT_DONE)
    return result;
  ARRAY_FOREACH (comment, &profile->comments)
    complain(EXIT_DONE, "%s", *comment);
  return *written ? complain(EXIT_DONE, "wrote %s", written) : EXIT_DONE;
}
