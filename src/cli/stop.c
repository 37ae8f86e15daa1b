// SPDX-License-Identifier: MIT
#include "cli/publish.h"

#include "base/file.h"
#include "base/text.h"
#include "run/control.h"

#include <fcntl.h>

#define EXTRA_PATIENCE 120.0 /* seconds, beyond an interval */

struct candidates {
  size_t count;
  char names[512], path[PATH_MAX];
};

static void consider(struct candidates *candidates, const struct run *run) {
  candidates->count++;
  text_list(candidates->names, sizeof(candidates->names), run->name);
  text_format(candidates->path, sizeof(candidates->path), "%s", run->path);
}

/*
 * The run that is collecting; else the one that ended, and awaits its report.
 */
static int find_the_run(char ret[PATH_MAX], struct error *error) {
  struct candidates collecting = {0}, unreported = {0};
  DIR *dir = dir_open(AT_FDCWD, run_options.dir);

  for (struct dirent *entry; dir && (entry = dir_next(dir));) {
    struct run run = {0};

    text_format(ret, PATH_MAX, "%s/%s", run_options.dir, entry->d_name);
    if (run_load(&run, ret, error) == 0) {
      if (control_is_open(&run))
        consider(&collecting, &run);
      else if (!has_current_report(&run))
        consider(&unreported, &run);
    }
    run_done(&run);
  }
  if (dir)
    closedir(dir);

  const struct candidates *found = collecting.count ? &collecting : &unreported;
  if (found->count == 0)
    return fail(error, ENOENT, "no run is collecting in %s", run_options.dir);
  if (found->count > 1)
    return fail(error, EINVAL, "name the run to stop: %s", found->names);
  text_format(ret, PATH_MAX, "%s", found->path);
  return 0;
}

static enum exit_status run(struct options *options) {
  struct run stored = {0};
  char path[PATH_MAX];
  struct error error;

  int status = options->nr_arguments
                   ? find_run(*options->arguments, path, &error)
                   : find_the_run(path, &error);
  if (status == 0)
    status = run_load(&stored, path, &error);
  if (status == 0)
    status = control_stop(&stored, stored.interval + EXTRA_PATIENCE, &error);
  run_done(&stored);
  if (status < 0)
    return complain(EXIT_FAILED, "%s", error.text);
  return analyze((char *[]){path}, 1, printing_for(options));
}

const struct command stop_command = {
    .name = "stop",
    .summary = "end a run, and write its report",
    .help =
        "Usage: cgperf profile stop [OPTION]... [NAME]\n"
        "Ends what \"cgperf profile start\" began, waits for it, and analyzes "
        "the run.\n"
        "NAME is needed only if there are several to choose from.\n\n" HELP_DIR
            HELP_OUTPUT HELP_JSON "\nExample:\n"
        "  sudo cgperf profile stop\n",
    .options = "json",
    .own_options = (const struct option[]){OPTION_DIR, OPTION_OUTPUT, {0}},
    .own_option = run_option,
    .max_arguments = 1,
    .run = run,
};
