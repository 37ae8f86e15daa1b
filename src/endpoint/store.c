// SPDX-License-Identifier: MIT
#include "endpoint/store.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "cgperf-"
#define STAMP_SHAPE "-00000000T000000Z" /* 0 is any digit */
#define STAMP_LENGTH (sizeof(STAMP_SHAPE) - 1)

struct kept {
  char name[NAME_MAX + 1];
  size_t stamp; /* where it is in the name */
  uint64_t size;
};

typedef ARRAY(struct kept) kept_t;

bool store_path(const char *directory, const char *target, time_t time,
                enum recording_format format, char ret[PATH_MAX]) {
  char stamp[sizeof(STAMP_SHAPE)];
  struct tm fields;

  return gmtime_r(&time, &fields) &&
         strftime(stamp, sizeof(stamp), "-%Y%m%dT%H%M%SZ", &fields) &&
         text_format(ret, PATH_MAX, "%s/" PREFIX "%s%s%s", directory, target,
                     stamp, format_suffix(format));
}

/* Where the stamp begins in a name of ours; 0 for any other name. */
static size_t find_stamp(const char *name) {
  size_t end = strspn(name, NAME_CHARACTERS);

  if (!text_after(name, PREFIX) || end <= strlen(PREFIX) + STAMP_LENGTH ||
      (strcmp(name + end, format_suffix(FORMAT_PPROF)) != 0 &&
       strcmp(name + end, format_suffix(FORMAT_SVG)) != 0))
    return 0;
  for (size_t i = 0; i < STAMP_LENGTH; i++) {
    char found = name[end - STAMP_LENGTH + i];

    if ((strchr(TEXT_DIGITS, found) ? '0' : found) != STAMP_SHAPE[i])
      return 0;
  }
  return end - STAMP_LENGTH;
}

static int compare_age(const void *a, const void *b) {
  const struct kept *x = a, *y = b;
  int order = strncmp(x->name + x->stamp, y->name + y->stamp, STAMP_LENGTH);

  return order ? order : strcmp(x->name, y->name);
}

static int list(DIR *dir, kept_t *ret) {
  for (struct dirent *entry; (entry = readdir(dir));) {
    struct kept kept = {.stamp = find_stamp(entry->d_name)};
    struct stat file;

    if (!kept.stamp ||
        fstatat(dirfd(dir), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(file.st_mode))
      continue;
    text_format(kept.name, sizeof(kept.name), "%s", entry->d_name);
    kept.size = (uint64_t)file.st_size;
    if (array_push(ret, kept) < 0)
      return -ENOMEM;
  }
  return 0;
}

static bool is_of(const char *name, const char *target, time_t time) {
  char path[PATH_MAX];

  for (enum recording_format f = 0; f < NR_FORMATS; f++)
    if (store_path("", target, time, f, path) && strcmp(path + 1, name) == 0)
      return true;
  return false;
}

int store_prune(const char *directory, uint64_t budget, const char *target,
                time_t time) {
  kept_t files = {0};
  uint64_t total = 0;

  DIR *dir = dir_open(AT_FDCWD, directory);
  if (!dir)
    return -errno;
  int status = list(dir, &files);
  array_sort(&files, compare_age);
  ARRAY_FOREACH (file, &files)
    total += file->size;
  for (size_t i = 0; status == 0 && i < files.count && total > budget; i++) {
    if (is_of(files.items[i].name, target, time))
      continue;
    if (unlinkat(dirfd(dir), files.items[i].name, 0) < 0 && errno != ENOENT)
      status = -errno;
    total -= files.items[i].size;
  }
  free(files.items);
  closedir(dir);
  return status;
}
