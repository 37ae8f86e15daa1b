// SPDX-License-Identifier: MIT
#include "service/store.h"

#include "base/file.h"
#include "base/text.h"
#include "cgroup/name.h"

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

struct stamp stamp_of(time_t time) {
  struct stamp stamp = {""};
  struct tm fields;

  if (gmtime_r(&time, &fields))
    strftime(stamp.text, sizeof(stamp.text), "%Y%m%dT%H%M%SZ", &fields);
  return stamp;
}

static bool has_shape(const char *text, const char *shape) {
  for (; *shape; text++, shape++)
    if ((*text >= '0' && *text <= '9' ? '0' : *text) != *shape)
      return false;
  return true;
}

bool is_stamp(const char *text) {
  return has_shape(text, &STAMP_SHAPE[1]) && strlen(text) == STAMP_LENGTH - 1;
}

bool store_path(const char *directory, const char *label, const char *stamp,
                const char *ending, char ret[PATH_MAX]) {
  return text_format(ret, PATH_MAX, "%s/" PREFIX "%s-%s%s", directory, label,
                     stamp, ending);
}

/* Where the stamp begins in a name of ours; 0 for any other name. */
static size_t find_stamp(const char *name) {
  size_t end = strspn(name, NAME_CHARACTERS);

  if (!text_after(name, PREFIX) || end <= strlen(PREFIX) + STAMP_LENGTH ||
      !text_has_word(STORE_PPROF " " STORE_SVG " " STORE_WHY, " ", name + end))
    return 0;
  return has_shape(name + end - STAMP_LENGTH, STAMP_SHAPE) ? end - STAMP_LENGTH
                                                           : 0;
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

static bool has_label(const struct kept *file, const char *label) {
  return file->stamp == strlen(PREFIX) + strlen(label) &&
         text_after(file->name + strlen(PREFIX), label);
}

static struct stamp stamp_in(const struct kept *file) {
  struct stamp stamp = {""};

  memcpy(stamp.text, file->name + file->stamp + 1, STAMP_LENGTH - 1);
  return stamp;
}

int store_list(const char *directory, const char *label, strings_t *stamps) {
  DIR *dir = dir_open(AT_FDCWD, directory);
  kept_t files = {0};

  if (!dir)
    return -errno;

  int status = list(dir, &files);
  ARRAY_FOREACH (file, &files)
    if (status == 0 && has_label(file, label) &&
        text_ends_with(file->name, STORE_PPROF))
      status = strings_add(stamps, stamp_in(file).text);
  free(files.items);
  closedir(dir);
  return status;
}

int store_prune(const char *directory, uint64_t budget, const char *label,
                const char *stamp) {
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
    if (has_label(&files.items[i], label) &&
        strcmp(stamp_in(&files.items[i]).text, stamp) == 0)
      continue;
    if (unlinkat(dirfd(dir), files.items[i].name, 0) < 0 && errno != ENOENT)
      status = -errno;
    total -= files.items[i].size;
  }
  free(files.items);
  closedir(dir);
  return status;
}
