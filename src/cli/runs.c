// SPDX-License-Identifier: MIT
#include "cli/runs.h"

#include "base/text.h"
#include "report/s3.h"
#include "service/settings.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

/* Above this, the kernel samples only cgroups that it has been told of. */
#define MAX_FREQUENCY 1000

struct run_options run_options = {.dir = "profiles",
                                  .timeout = 30,
                                  .wait = 600,
                                  .wanted = {true, true},
                                  .fail_over = NAN};

static int parse_mode(const char *text, struct error *error) {
  const char *list = strcmp(text, "both") == 0 ? "cpu,heap" : text;
  size_t length = 0;

  for (size_t kind = 0; kind < NR_KINDS; kind++) {
    run_options.wanted[kind] = text_has_word(list, ",", kind_names[kind]);
    length += run_options.wanted[kind] ? strlen(kind_names[kind]) + 1 : 0;
  }
  if (length != strlen(list) + 1)
    return fail(error, EINVAL,
                "--mode is cpu, heap, offcpu or allocs, or a list such as "
                "cpu,offcpu, and not \"%s\"",
                text);
  return 0;
}

static int parse_percent(const char *text, double *ret, struct error *error) {
  char *end;

  *ret = strtod(text, &end);
  if (end == text || (*end && strcmp(end, "%") != 0) || *ret < 0 ||
      !isfinite(*ret))
    return fail(error, EINVAL, "\"%s\" is not a percentage of 0 or more", text);
  return 0;
}

static int set_path(const char **option, const char *value,
                    struct error *error) {
  *option = value;
  return *value ? 0 : fail(error, EINVAL, "a path is empty");
}

static int set_basis(enum basis basis, struct error *error) {
  if (run_options.basis != BASIS_DEFAULT && run_options.basis != basis)
    return fail(error, EINVAL,
                "give only one of --fixed-work, --steady-load and --work");
  run_options.basis = basis;
  return 0;
}

int run_option(int val, const char *value, struct error *error) {
  switch (val) {
  case 'o':
    return set_path(&run_options.output, value, error);
  case RUN_CA_FILE:
    return set_path(&run_options.ca_file, value, error);
  case RUN_DIR:
    return set_path(&run_options.dir, value, error);
  case RUN_TOKEN_FILE:
    return set_path(&run_options.token_file, value, error);
  case RUN_DELAY:
    run_options.delay = 0;
    return strcmp(value, "0") == 0
               ? 0
               : parse_seconds(value, &run_options.delay, error);
  case RUN_TIMEOUT:
    return parse_seconds(value, &run_options.timeout, error);
  case RUN_WAIT:
    return parse_seconds(value, &run_options.wait, error);
  case RUN_FREQUENCY:
    return parse_count("--frequency", value, MAX_FREQUENCY,
                       &run_options.frequency, error);
  case RUN_PRESIGN:
    return parse_count("--presign", value, S3_MAX_LINK_SECONDS,
                       &run_options.presign, error);
  case RUN_PROMETHEUS:
    run_options.prometheus = value;
    return 0;
  case RUN_DEBUGINFOD:
    run_options.debuginfod = value;
    return debuginfod_check_urls(value, error);
  case RUN_MAX_SLOWDOWN:
    return parse_count("--max-slowdown", value, 100, &run_options.max_slowdown,
                       error);
  case RUN_MODE:
    return parse_mode(value, error);
  case RUN_FAIL_OVER:
    return parse_percent(value, &run_options.fail_over, error);
  case RUN_FIXED_WORK:
    return set_basis(BASIS_FIXED_WORK, error);
  case RUN_STEADY_LOAD:
    return set_basis(BASIS_STEADY_LOAD, error);
  case RUN_WORK:
    run_options.work = value;
    return set_basis(BASIS_GIVEN_WORK, error);
  case RUN_INSTRUCTIONS:
    run_options.by_instructions = true;
    return 0;
  case RUN_NO_COUNTERS:
    run_options.no_counters = true;
    return 0;
  default:
    return fail_errno(error, -EINVAL);
  }
}

static bool is_folder(const char *path) {
  struct stat about;

  return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static int no_such_run(const char *argument, struct error *error) {
  struct guess guess = {.word = argument};
  struct dirent **entries = NULL;

  int count = scandir(run_options.dir, &entries, NULL, alphasort);
  for (int i = 0; i < count; i++)
    if (*entries[i]->d_name != '.')
      guess_consider(&guess, entries[i]->d_name);
  fail(error, ENOENT, "there is no run \"%s\" in %s%s", argument,
       run_options.dir, guess_hint(&guess));
  for (int i = 0; i < count; i++)
    free(entries[i]);
  free(entries);
  return -ENOENT;
}

int find_run(const char *argument, char ret[PATH_MAX], struct error *error) {
  if (run_check_name(argument, "", error) == 0 &&
      text_format(ret, PATH_MAX, "%s/%s", run_options.dir, argument) &&
      is_folder(ret))
    return 0;
  if (text_format(ret, PATH_MAX, "%s", argument) && is_folder(ret))
    return 0;
  return no_such_run(argument, error);
}

bool has_current_report(const struct run *run) {
  struct stat report, manifest;

  if (stat(run_file(run, RUN_REPORT ".html").text, &report) < 0 ||
      stat(run_file(run, RUN_MANIFEST).text, &manifest) < 0)
    return false;
  if (report.st_mtime != manifest.st_mtime)
    return report.st_mtime > manifest.st_mtime;
  return report.st_mtim.tv_nsec >= manifest.st_mtim.tv_nsec;
}

int require_regular_file(const char *path, struct error *error) {
  struct stat about;

  if (lstat(path, &about) == 0 && !S_ISREG(about.st_mode))
    return fail(error, EINVAL, "%s is not a regular file; remove it", path);
  return 0;
}

int digest_arguments(char *const *arguments, size_t count, struct digest **ret,
                     struct error *error) {
  char path[PATH_MAX];
  struct stat about;

  if (count == 1) {
    if (find_run(*arguments, path, error) == 0)
      return digest_run(path, ret, error);
    if (stat(*arguments, &about) < 0) {
      text_append(error->text, sizeof(error->text), ", and no such file");
      return -ENOENT;
    }
  }
  return digest_files(arguments, count, ret, error);
}
