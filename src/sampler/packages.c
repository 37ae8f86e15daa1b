// SPDX-License-Identifier: MIT
#include "sampler/packages.h"

#include "base/child.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define DPKG_QUERY "/usr/bin/dpkg-query"
#define PATIENCE_MS 5000

/* Gives dpkg's lines, such as "libc6:amd64: /lib/libc.so.6"; or "". */
static void search(const char *path, char *ret, size_t size) {
  /* dpkg knows /usr/lib/libc.so.6 as /lib/libc.so.6 where that is a link. */
  const char *without_usr = text_after(path, "/usr/") ? path + 4 : path;
  const char *argv[] = {DPKG_QUERY, "--search", path, without_usr, NULL};
  struct child child = {0};
  ssize_t length = 0;
  int ends[2];

  /* It would take anything but a plain path for a pattern or an option. */
  if (*path == '/' && !strpbrk(path, "*?[\\") &&
      pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) {
    if (child_start(&(struct launch){DPKG_QUERY,
                                     (char *const *)argv,
                                     (char *const[]){NULL},
                                     {-1, ends[1], -1},
                                     3},
                    &child) == 0 &&
        child_reap(&child, PATIENCE_MS))
      length = read(ends[0], ret, size - 1);
    child_end(&child, PATIENCE_MS);
    close(ends[0]);
    close(ends[1]);
  }
  ret[length > 0 ? length : 0] = '\0';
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
  char lines[4096], *rest = lines, *package;

  search(path, lines, sizeof(lines));
  do
    package = strsep(&rest, "\n");
  while (rest && text_fits_any("diversion?* local?diversion?*", package));
  package[strcspn(package, ":,")] = '\0';
  name_debug_package(package, ret);
  return *package;
}
