// SPDX-License-Identifier: MIT
#include "cli/publish.h"

#include "base/file.h"
#include "base/text.h"
#include "report/s3.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#define MAX_PAGE_BYTES ((size_t)512 << 20)

static int is_page(const struct dirent *entry) {
  const char *name = entry->d_name;

  return (text_after(name, RUN_REPORT ".") ||
          text_after(name, RUN_COMPARISON_PREFIX)) &&
         (text_ends_with(name, ".html") || text_ends_with(name, ".md"));
}

static int send_page(const struct s3 *s3, const struct run *run,
                     const char *name, char ret[S3_SIGNED_LINK_SIZE],
                     struct error *error) {
  struct run_path path = run_file(run, name);
  char key[RUN_NAME_SIZE + NAME_MAX + 1], link[S3_LINK_SIZE], *text;
  size_t size;

  text_format(key, sizeof(key), "%s/%s", run->name, name);

  int status = s3_link(s3, key, link, error);
  if (status == 0)
    status = require_regular_file(path.text, error);
  if (status < 0)
    return status;
  status =
      file_read_bytes(AT_FDCWD, path.text, MAX_PAGE_BYTES, &text, &size, error);
  if (status < 0)
    return fail_in(error, status, "%s", path.text);
  status = s3_put(s3, link,
                  text_ends_with(name, ".html") ? "text/html;charset=utf-8"
                                                : "text/markdown;charset=utf-8",
                  text, size, error);
  free(text);
  if (status == 0 && run_options.presign)
    return s3_presign(s3, link, time(NULL), run_options.presign, ret, error);
  text_format(ret, S3_SIGNED_LINK_SIZE, "%s", link);
  return status;
}

/* The report's link alone is data; those of comparisons are told beside it. */
static int send_pages(const struct s3 *s3, const struct run *run,
                      struct error *error) {
  char link[S3_SIGNED_LINK_SIZE], report[S3_SIGNED_LINK_SIZE] = "";
  struct dirent **entries;
  int status = 0;

  int count = scandir(run->path, &entries, is_page, alphasort);
  if (count < 0)
    return fail(error, errno, "%s: %s", run->path, strerror(errno));
  for (int i = 0; i < count; i++) {
    const char *name = entries[i]->d_name;
    bool is_report = strcmp(name, RUN_REPORT ".html") == 0;

    if (status == 0)
      status = send_page(s3, run, name, is_report ? report : link, error);
    if (status == 0 && !is_report && text_ends_with(name, ".html"))
      fprintf(stderr, "cgperf: sent %s\n", link); /* too long for the log */
    free(entries[i]);
  }
  free(entries);
  if (status == 0)
    puts(report);
  return status;
}

static enum exit_status upload(const struct s3 *s3, const struct run *run) {
  struct error error;

  if (!has_current_report(run) &&
      analyze((char *[]){(char *)run->path}, 1, PRINT_NOTHING) != EXIT_DONE)
    return EXIT_FAILED;
  if (send_pages(s3, run, &error) < 0)
    return complain(EXIT_FAILED, "%s", error.text);
  return EXIT_DONE;
}

static enum exit_status run(struct options *options) {
  struct run stored = {0};
  enum exit_status result;
  char path[PATH_MAX];
  struct error error;
  struct s3 s3;

  if (options->nr_arguments != 2)
    return complain(EXIT_USAGE, "name a run and s3://BUCKET/PREFIX; see "
                                "\"cgperf profile upload --help\"");
  if (s3_parse(&s3, options->arguments[1], &error) < 0)
    return complain(EXIT_USAGE, "%s", error.text);
  if (s3_configure(&s3, &error) < 0 ||
      find_run(options->arguments[0], path, &error) < 0 ||
      run_load(&stored, path, &error) < 0)
    result = complain(EXIT_FAILED, "%s", error.text);
  else
    result = upload(&s3, &stored);
  run_done(&stored);
  return result;
}

const struct command upload_command = {
    .name = "upload",
    .summary = "send a run's report to an S3 store, and print its link",
    .help =
        "Usage: cgperf profile upload [OPTION]... NAME s3://BUCKET/PREFIX\n"
        "Sends the run's report and comparisons to PREFIX/NAME/, and prints "
        "the link.\n"
        "It needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and also reads\n"
        "AWS_SESSION_TOKEN, AWS_REGION, AWS_ENDPOINT_URL and "
        "AWS_CA_BUNDLE.\n\n"
        "  --presign SECONDS  print links that anyone can open for that long, "
        "at most\n"
        "                     a week (604800)\n" HELP_DIR "\nExample:\n"
        "  cgperf profile upload nightly s3://ci-reports/2026-12-25\n",
    .options = "",
    .own_options =
        (const struct option[]){
            {"presign", required_argument, NULL, RUN_PRESIGN}, OPTION_DIR, {0}},
    .own_option = run_option,
    .max_arguments = 2,
    .run = run,
};
