// SPDX-License-Identifier: MIT
#include "cgroup/paths.h"

#include "base/text.h"

#include <limits.h>
#include <string.h>

static int compare_to_path(const void *path, const void *item) {
  return strcmp(path, *(char *const *)item);
}

bool cgroup_paths_cover(const strings_t *sorted, const char *path) {
  char above[PATH_MAX];

  text_format(above, sizeof(above), "%s", path);
  while (sorted->count) {
    if (bsearch(above, sorted->items, sorted->count, sizeof(char *),
                compare_to_path))
      return true;

    char *slash = strrchr(above, '/');
    if (!slash || strcmp(above, "/") == 0)
      break;
    slash[slash == above] = '\0';
  }
  return false;
}

/* A path sorts before those under it. */
void cgroup_paths_keep_outermost(strings_t *paths) {
  size_t count = paths->count;

  strings_sort(paths);
  paths->count = 0;
  for (size_t i = 0; i < count; i++) {
    if (cgroup_paths_cover(paths, paths->items[i]))
      free(paths->items[i]);
    else
      paths->items[paths->count++] = paths->items[i];
  }
}
