// SPDX-License-Identifier: MIT
#include "endpoint/recording.h"

#include "base/clock.h"
#include "base/text.h"
#include "endpoint/child.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *format_suffix(enum recording_format format) {
  return format == FORMAT_SVG ? ".svg" : ".pb.gz";
}

static int add_pair(strings_t *argv, const char *first, const char *second) {
  return strings_add(argv, first) < 0 ? -ENOMEM : strings_add(argv, second);
}

static int add_number(strings_t *argv, const char *option, size_t number) {
  char text[24];

  text_format(text, sizeof(text), "%zu", number);
  return add_pair(argv, option, text);
}

static int add_cgroups(strings_t *argv, const struct roster *roster,
                       const char *target, struct error *error) {
  struct guess guess = {.word = target};

  ARRAY_FOREACH (entry, &roster->entries) {
    if (entry->cgroups.count == 0)
      continue;
    if (strcmp(entry->name, target) != 0) {
      guess_consider(&guess, entry->name);
      continue;
    }
    ARRAY_FOREACH (path, &entry->cgroups)
      if (strings_add(argv, *path) < 0)
        return fail_errno(error, -ENOMEM);
    return 0;
  }
  return fail(error, ESRCH, "there is no target \"%s\"%s", target,
              guess_hint(&guess));
}

static int add_subject(strings_t *argv, const struct recorder *recorder,
                       const char *target, struct error *error) {
  struct roster roster = {0};

  /* The daemon is in its own /proc, whatever the host's root. */
  if (strcmp(target, NAME_SELF) == 0)
    return add_pair(argv, "--title", "collectd") < 0 ||
                   add_number(argv, "--pid", (size_t)getpid()) < 0
               ? fail_errno(error, -ENOMEM)
               : 0;
  if (add_pair(argv, "--title", target) < 0 ||
      add_pair(argv, "--host-root", recorder->host_root) < 0)
    return fail_errno(error, -ENOMEM);

  int status = recorder->get_roster(recorder->data, &roster);
  status = status < 0 ? fail_errno(error, status)
                      : add_cgroups(argv, &roster, target, error);
  roster_done(&roster);
  return status;
}

static int add_options(strings_t *argv, const struct recording *recording,
                       const struct recorder *recorder,
                       const struct order *order) {
  if (strings_add(argv, recorder->settings->command) < 0 ||
      add_pair(argv, "profile", "record") < 0 ||
      add_pair(argv, "--type", order->type) < 0 ||
      (order->seconds && add_number(argv, "--seconds", order->seconds) < 0))
    return -ENOMEM;
  ARRAY_FOREACH (list, recorder->ignored_cpus)
    if (add_pair(argv, "--ignore-cpus", *list) < 0)
      return -ENOMEM;
  for (int f = 0; f < NR_FORMATS; f++)
    if (order->formats[f] && add_pair(argv, "-o", recording->files[f]) < 0)
      return -ENOMEM;
  return 0;
}

/* Whoever may write to the parent can put a link in its place. */
static int open_folder(const char *path, DIR **ret) {
  int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

  if (fd >= 0 && (*ret = fdopendir(fd)))
    return 0;

  int status = -errno;
  if (fd >= 0)
    close(fd);
  rmdir(path);
  return status;
}

static int make_folder(struct recording *recording, struct error *error) {
  char folder[PATH_MAX - sizeof("/profile.pb.gz")];
  int status = -ENAMETOOLONG;

  if (text_format(folder, sizeof(folder), "%s/.cgperf-XXXXXX",
                  recording->parent))
    status =
        mkdtemp(folder) ? open_folder(folder, &recording->listing) : -errno;
  if (status < 0)
    return fail(error, EIO, "cannot make a folder in %s: %s", recording->parent,
                strerror(-status));
  text_format(recording->folder, PATH_MAX, "%s", folder);
  for (enum recording_format f = 0; f < NR_FORMATS; f++)
    text_format(recording->files[f], PATH_MAX, "%s/profile%s", folder,
                format_suffix(f));
  return 0;
}

/* The command's files appear whole or not at all. */
static bool has_files(const struct recording *recording,
                      const struct order *order) {
  struct stat file;

  for (int f = 0; f < NR_FORMATS; f++)
    if (order->formats[f] && (lstat(recording->files[f], &file) < 0 ||
                              !S_ISREG(file.st_mode) || file.st_size == 0))
      return false;
  return true;
}

static int run(const struct recording *recording,
               const struct recorder *recorder, const struct order *order,
               char *const *argv, struct error *error) {
  const struct profile_settings *settings = recorder->settings;
  struct child_limits limits = {
      .memory = settings->max_memory_mib * MIB,
      .file_size = recording->max_file_size,
      .deadline =
          clock_now() + (order->seconds + settings->timeout) * NS_PER_SECOND,
      .stop = recorder->stop,
      .client = recording->client};

  int status = child_run(argv, &limits, error);
  return status == 0 && !has_files(recording, order) ? -EIO : status;
}

int recording_make(struct recording *recording, const struct recorder *recorder,
                   const struct order *order, struct error *error) {
  strings_t argv = {0};

  int status = make_folder(recording, error);
  if (status == 0 && add_options(&argv, recording, recorder, order) < 0)
    status = fail_errno(error, -ENOMEM);
  if (status == 0)
    status = add_subject(&argv, recorder, order->target, error);
  if (status == 0 && array_push(&argv, NULL) < 0)
    status = fail_errno(error, -ENOMEM);
  if (status == 0)
    status = run(recording, recorder, order, argv.items, error);
  strings_done(&argv);
  return status;
}

void recording_done(struct recording *recording) {
  DIR *dir = recording->listing;

  if (!dir)
    return;
  rewinddir(dir);
  for (struct dirent *entry; (entry = readdir(dir));)
    unlinkat(dirfd(dir), entry->d_name, 0);
  closedir(dir);
  rmdir(recording->folder);
}
