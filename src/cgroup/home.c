// SPDX-License-Identifier: MIT
#include "cgroup/home.h"

#include "base/file.h"
#include "base/mount.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_PASSWD_BYTES ((size_t)16 << 20)
#define MAX_STATE_BYTES                                                        \
  ((size_t)512 << 10) /* some 800 of Podman's containers */

#define MAX_BYTES_IN_ALL (4 * MAX_STATE_BYTES)

#define LOCAL_FILESYSTEMS                                                      \
  "bcachefs btrfs ext2 ext3 ext4 f2fs overlay tmpfs xfs zfs"

static int open_without_links(int dir, const char *path, uint64_t more) {
  struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                         .resolve =
                             RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | more};
  long fd = syscall(SYS_openat2, dir, path, &how, sizeof(how));

  return fd < 0 ? -errno : (int)fd;
}

/*
 * getpwuid() could wait for a directory server, and knows nothing of HostRoot.
 */
static int find_path(const struct host *host, uid_t uid, char ret[PATH_MAX]) {
  enum { UID = 2, HOME = 5, NR_FIELDS };
  char *text;

  int status = file_read(host->root, "etc/passwd", MAX_PASSWD_BYTES, &text);
  if (status < 0)
    return status;
  status = -ENOENT;
  for (char *rest = text; rest && status < 0;) {
    char *line = strsep(&rest, "\n"), *fields[NR_FIELDS];
    uint64_t number;

    for (int i = 0; i < NR_FIELDS; i++)
      fields[i] = strsep(&line, ":");
    if (fields[HOME] && *fields[HOME] == '/' &&
        text_to_u64(fields[UID], &number) == 0 && number == uid &&
        text_format(ret, PATH_MAX, "%s", fields[HOME]))
      status = 0;
  }
  free(text);
  return status;
}

static int open_folder(const struct host *host, uid_t uid) {
  char path[PATH_MAX], seen_as[2 * PATH_MAX];
  struct filesystem filesystem;

  int status = find_path(host, uid, path);
  if (status < 0)
    return status;
  text_format(seen_as, sizeof(seen_as), "%s%s", host->prefix, path);
  status = mount_holding(host, seen_as, &filesystem);
  if (status == 0 && !text_has_word(LOCAL_FILESYSTEMS, " ", filesystem.type))
    return -EREMOTE;
  if (status < 0 && status != -ENOENT)
    return status;
  return open_without_links(host->root, path + strspn(path, "/"), 0);
}

int home_open(struct home *home, const struct host *host, uid_t uid) {
  *home = (struct home){true, uid, open_folder(host, uid), MAX_BYTES_IN_ALL};
  return home->dir < 0 ? home->dir : 0;
}

void home_close(struct home *home) {
  if (home->looked_for && home->dir >= 0)
    close(home->dir);
  *home = (struct home){0};
}

int home_load(struct home *home, const char *path, yajl_val *ret) {
  struct error ignored;
  struct stat about;
  char *text = NULL;

  int fd = home->dir < 0 ? home->dir
                         : open_without_links(home->dir, path, RESOLVE_NO_XDEV);
  if (fd < 0)
    return fd;

  /* Merely opening a device can have effects. */
  int status = fstat(fd, &about) == 0 && S_ISREG(about.st_mode) ? 0 : -EINVAL;
  if (status == 0)
    status = file_read(AT_FDCWD, file_link(fd).text,
                       MIN(MAX_STATE_BYTES, home->bytes_left), &text);
  if (status == 0 || status == -EILSEQ)
    home->bytes_left -=
        MIN(home->bytes_left, text ? strlen(text) : MAX_STATE_BYTES);
  close(fd);
  if (status == 0)
    status = json_parse(text, ret, &ignored);
  free(text);
  return status;
}
