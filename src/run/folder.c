// SPDX-License-Identifier: MIT
#include "run/folder.h"

#include "base/file.h"
#include "base/text.h"
#include "profile/load.h"
#include "run/control.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* All that we write beside the sources. The manifest is removed last. */
static const char *const own_files[] = {RUN_REPORT ".md", RUN_REPORT ".html",
                                        RUN_LOG, RUN_CONTROL, RUN_MANIFEST};

static int cannot_make(const char *path, struct error *error) {
  return fail(error, errno, "cannot make %s: %s", path, strerror(errno));
}

int run_make_folder(const char *path, struct error *error) {
  char part[PATH_MAX];

  for (const char *end = path; *end;) {
    end = strchrnul(end + 1, '/');
    if (!text_format(part, sizeof(part), "%.*s", (int)(end - path), path))
      return fail_errno(error, -ENAMETOOLONG);
    if (mkdir(part, 0777) < 0 && errno != EEXIST)
      return cannot_make(part, error);
  }
  return 0;
}

static void remove_profiles(const struct run *run,
                            const struct run_source *source) {
  for (enum profile_kind kind = 0; kind < NR_KINDS; kind++) {
    times_t times = {0};

    run_list(run, source, kind, &times);
    ARRAY_FOREACH (ms, &times)
      unlink(run_profile(run, source, kind, *ms).text);
    free(times.items);
  }
}

static void remove_comparisons(const struct run *run) {
  DIR *dir = dir_open(AT_FDCWD, run->path);

  for (struct dirent *entry; dir && (entry = readdir(dir));)
    if (text_after(entry->d_name, RUN_COMPARISON_PREFIX) &&
        (text_ends_with(entry->d_name, ".md") ||
         text_ends_with(entry->d_name, ".html")))
      unlinkat(dirfd(dir), entry->d_name, 0);
  if (dir)
    closedir(dir);
}

/* Returns whether the folder `sources` has gone too. */
static bool remove_contents(const struct run *run) {
  for (size_t i = 0; i < run->nr_sources; i++) {
    remove_profiles(run, &run->sources[i]);
    rmdir(run_folder(run, &run->sources[i]).text);
  }
  if (rmdir(run_file(run, "sources").text) < 0 && errno != ENOENT)
    return false;
  remove_comparisons(run);
  for (size_t i = 0; i < COUNT_OF(own_files); i++)
    unlink(run_file(run, own_files[i]).text);
  return true;
}

void run_discard(const struct run *run) {
  remove_contents(run);
  rmdir(run->path);
}

/* A file that cannot be read may hold something. */
static bool has_samples(const struct run *run, const struct run_source *source,
                        enum profile_kind kind) {
  times_t times = {0};
  bool found = run_list(run, source, kind, &times) < 0;

  for (size_t i = 0; !found && i < times.count; i++) {
    struct profile *profile = NULL;

    found = profile_load(run_profile(run, source, kind, times.items[i]).text,
                         &profile, &(struct error){0}) < 0 ||
            profile->samples.count > 0;
    profile_free(profile);
  }
  free(times.items);
  return found;
}

static bool is_link(struct run_path path) {
  struct stat about;

  return lstat(path.text, &about) == 0 && S_ISLNK(about.st_mode);
}

/* Nothing is removed through a link, which could lead anywhere. */
static bool must_be_kept(const struct run *run) {
  bool kept = control_is_open(run) || run->alerts.fired.count ||
              is_link(run_file(run, "sources"));

  for (size_t i = 0; !kept && i < run->nr_sources; i++) {
    const struct run_source *source = &run->sources[i];

    kept = is_link(run_folder(run, source));
    for (enum profile_kind kind = 0; !kept && kind < NR_KINDS; kind++)
      kept = has_samples(run, source, kind);
  }
  return kept;
}

static bool is_empty_folder(const char *path) {
  DIR *dir = dir_open(AT_FDCWD, path);
  size_t entries = 0;

  while (dir && readdir(dir))
    entries++;
  if (dir)
    closedir(dir);
  return entries == 2; /* "." and ".." */
}

static bool can_be_taken_over(const char *path) {
  struct run earlier = {0};
  bool is_free = is_empty_folder(path) ||
                 (run_load(&earlier, path, &(struct error){0}) == 0 &&
                  !must_be_kept(&earlier) && remove_contents(&earlier));

  run_done(&earlier);
  return is_free;
}

/* Returns the folder's descriptor. Some filesystems have no locks. */
static int claim(const char *path, struct error *error) {
  bool is_new = mkdir(path, 0777) == 0;

  if (!is_new && errno != EEXIST)
    return cannot_make(path, error);

  int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (fd >= 0 && (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
      (is_new || can_be_taken_over(path)))
    return fd;
  if (fd >= 0)
    close(fd);
  return fail(error, EEXIST,
              "%s exists, and a run is never overwritten: choose another name, "
              "or remove it",
              path);
}

int run_create(struct run *run, const char *dir, const char *name,
               struct error *error) {
  time_t now = time(NULL);

  strftime(run->started, sizeof(run->started), "%FT%TZ",
           gmtime_r(&now, &(struct tm){0}));
  text_format(run->name, sizeof(run->name), "%s", name);
  if (!text_format(run->path, sizeof(run->path), "%s/%s", dir, name))
    return fail_errno(error, -ENAMETOOLONG);

  int status = run_make_folder(dir, error);
  int fd = status < 0 ? status : claim(run->path, error);
  if (fd < 0)
    return fd;
  for (size_t i = 0; status == 0 && i < run->nr_sources; i++)
    status = run_make_folder(run_folder(run, &run->sources[i]).text, error);
  if (status == 0)
    status = run_save(run, error);
  if (status == 0)
    return fd;
  run_discard(run);
  close(fd);
  return status;
}
