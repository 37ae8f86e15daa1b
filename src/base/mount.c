// SPDX-License-Identifier: MIT
#include "base/mount.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOUNTINFO_MAX_BYTES ((size_t)64 << 20)

struct mount {
  char *device, *root, *point, *type, *options;
};

/* The kernel writes space, tab, newline and backslash as \ooo. */
static void unescape(char *text) {
  char *out = text;

  while (*text) {
    if (text[0] == '\\' && strspn(text + 1, "01234567") >= 3) {
      *out++ =
          (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
      text += 4;
    } else {
      *out++ = *text++;
    }
  }
  *out = '\0';
}

/* ID PARENT DEVICE ROOT POINT FLAGS [TAG]... - TYPE SOURCE OPTIONS */
static bool parse_line(char *line, struct mount *mount) {
  char *tail = strstr(line, " - ");
  if (!tail)
    return false;
  *tail = '\0';
  tail += strlen(" - ");

  for (int i = 0; i < 3; i++)
    mount->device = strsep(&line, " ");
  mount->root = strsep(&line, " ");
  mount->point = strsep(&line, " ");
  mount->type = strsep(&tail, " ");
  strsep(&tail, " ");
  mount->options = strsep(&tail, " ");
  if (!mount->point || !mount->options)
    return false;
  unescape(mount->point);
  return true;
}

/*
 * mountinfo speaks of the reader's mount namespace, so the host's mounts are
 * listed with the prefix, unless the root is made of copies or links.
 */
static bool locate(const struct host *host, const char *point,
                   const char *witness, char path[PATH_MAX]) {
  const char *rest = text_after(point, host->prefix);
  const char *prefix = rest && *rest == '/' ? "" : host->prefix;

  return text_format(path, PATH_MAX, "%s%s/%s", prefix, point, witness) &&
         access(path, F_OK) == 0 &&
         text_format(path, PATH_MAX, "%s%s", prefix, point);
}

static int read_mountinfo(const struct host *host, char **ret) {
  return file_read(host->root, "proc/self/mountinfo", MOUNTINFO_MAX_BYTES, ret);
}

int mount_find(const struct host *host, const char *type, const char *option,
               const char *witness, char ret[PATH_MAX]) {
  size_t best = SIZE_MAX;
  char *text;

  int status = read_mountinfo(host, &text);
  if (status < 0)
    return status;

  for (char *rest = text; rest;) {
    struct mount mount;
    char path[PATH_MAX];

    if (!parse_line(strsep(&rest, "\n"), &mount) ||
        strcmp(mount.type, type) != 0 ||
        (option && !text_has_word(mount.options, ",", option)))
      continue;
    /* From inside a cgroup namespace, what lies above it is "/../..". */
    size_t hidden = text_ends_with(mount.root, "/..") ? 0 : strlen(mount.root);
    if (hidden < best && locate(host, mount.point, witness, path)) {
      best = hidden;
      text_format(ret, PATH_MAX, "%s", path);
    }
  }
  free(text);
  return best == SIZE_MAX ? -ENOENT : 0;
}

/* Of two mounts at one point, the later hides the earlier. */
int mount_holding(const struct host *host, const char *path,
                  struct filesystem *ret) {
  size_t longest = 0;
  char *text;

  int status = read_mountinfo(host, &text);
  if (status < 0)
    return status;

  status = -ENOENT;
  for (char *rest = text; rest;) {
    struct mount mount;

    if (!parse_line(strsep(&rest, "\n"), &mount) ||
        !path_is_within(path, mount.point) || strlen(mount.point) < longest)
      continue;
    longest = strlen(mount.point);
    text_format(ret->type, sizeof(ret->type), "%s", mount.type);
    status = text_to_device(mount.device, &ret->device);
  }
  free(text);
  return status;
}
