// SPDX-License-Identifier: MIT
#include "sampler/root.h"

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * openat2() gives up if anything on the host is renamed while it follows "..".
 */
#define MAX_ATTEMPTS 8

void root_follow(struct root **root, const struct host *host, pid_t tid) {
  struct statx about;
  char path[64];

  text_format(path, sizeof(path), "proc/%d/root", tid);
  if (statx(host->root, path, 0, STATX_INO | STATX_MNT_ID, &about) < 0)
    return;
  /* Before Linux 5.8, nothing tells the roots of two containers apart. */
  if (*root && about.stx_mask & STATX_MNT_ID &&
      (*root)->mount == about.stx_mnt_id && (*root)->inode == about.stx_ino)
    return;

  int dir = fd_keep(openat(host->root, path, O_PATH | O_DIRECTORY | O_CLOEXEC));
  struct root *found = dir < 0 ? NULL : malloc(sizeof(*found));
  if (!found) {
    fd_drop(&dir);
    return;
  }
  *found = (struct root){dir, 1, about.stx_mnt_id, about.stx_ino};
  root_release(*root);
  *root = found;
}

struct root *root_hold(struct root *root) {
  if (root)
    root->users++;
  return root;
}

void root_release(struct root *root) {
  if (root && --root->users == 0) {
    fd_drop(&root->dir);
    free(root);
  }
}

/* Its files look regular, but to read one may block, or empty a log. */
static bool is_kernel_interface(int handle) {
  struct statfs about;

  if (fstatfs(handle, &about) < 0)
    return true;
  switch (about.f_type) {
  case PROC_SUPER_MAGIC:
  case SYSFS_MAGIC:
  case DEBUGFS_MAGIC:
  case TRACEFS_MAGIC:
  case SECURITYFS_MAGIC:
    return true;
  default:
    return false;
  }
}

/* Takes the result of an open with O_PATH, which has no effect on any file. */
static int reopen(int handle) {
  struct stat about;
  int fd = -EINVAL;

  if (handle < 0)
    return -errno;

  if (fstat(handle, &about) == 0 && S_ISREG(about.st_mode) &&
      !is_kernel_interface(handle))
    fd = fd_keep(
        open(file_link(handle).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  close(handle);
  return fd;
}

int open_inside(int dir, const char *path) {
  struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                         .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  int handle, attempts = 0;

  do
    handle = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
  while (handle < 0 && errno == EAGAIN && ++attempts < MAX_ATTEMPTS);
  return reopen(handle);
}

int open_link(int dir, const char *path) {
  return reopen(openat(dir, path, O_PATH | O_CLOEXEC));
}
