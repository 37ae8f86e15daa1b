// SPDX-License-Identifier: MIT
#include "sampler/packages.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define FILE_LISTS "/var/lib/dpkg/info"
#define MAX_LIST_BYTES ((size_t)4 << 20)

/* dpkg knows /usr/lib/libc.so.6 as /lib/libc.so.6 where that is a link. */
static bool lists(int dir, const char *name, const char *path) {
  const char *without_usr = text_after(path, "/usr/") ? path + 4 : path;
  char *list;

  if (!text_ends_with(name, ".list") ||
      file_read(dir, name, MAX_LIST_BYTES, &list) < 0)
    return false;

  bool found =
      strstr(list, without_usr) && (text_has_word(list, "\n", path) ||
                                    text_has_word(list, "\n", without_usr));
  free(list);
  return found;
}

/* A few packages have older names than PACKAGE-dbgsym. */
static void name_debug_package(const char *package,
                               char ret[PACKAGE_NAME_SIZE]) {
  const char *python = strstr(package, "python3.");

  if (strcmp(package, "libc6") == 0)
    text_format(ret, PACKAGE_NAME_SIZE, "libc6-dbg");
  else if (python || text_after(package, "openjdk-"))
    text_format(ret, PACKAGE_NAME_SIZE, "%.*s-dbg",
                python ? (int)strcspn(python, "-")
                       : (int)(strlen("openjdk-") +
                               strcspn(package + strlen("openjdk-"), "-")),
                python ? python : package);
  else
    text_format(ret, PACKAGE_NAME_SIZE, "%s-dbgsym", package);
}

bool find_debug_package(const char *path, char ret[PACKAGE_NAME_SIZE]) {
  DIR *dir = dir_open(AT_FDCWD, FILE_LISTS);
  char package[NAME_MAX + 1] = "";

  for (const struct dirent *entry; dir && !*package && (entry = readdir(dir));)
    if (lists(dirfd(dir), entry->d_name, path))
      text_format(package, sizeof(package), "%.*s",
                  (int)(strlen(entry->d_name) - strlen(".list")),
                  entry->d_name);
  if (dir)
    closedir(dir);
  package[strcspn(package, ":")] = '\0'; /* the architecture */
  name_debug_package(package, ret);
  return *package;
}
