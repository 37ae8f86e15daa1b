// SPDX-License-Identifier: MIT
#include "sampler/root.h"

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * openat2() gives up if anything on the host is renamed while it follows "..".
 */
#define MAX_ATTEMPTS 8

static uint64_t mount_of(int dir, const char *path) {
  struct statx about = {0};

  statx(dir, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &about);
  return about.stx_mnt_id;
}

/*
 * Opens the same thing in a private copy of its mount, so that the original can
 * be unmounted. That needs CAP_SYS_ADMIN. It fails for a mount of another
 * namespace, which goes with its container whatever we hold.
 */
static int copy_mount(int fd, unsigned flags) {
  if (mount_of(fd, "") == mount_of(AT_FDCWD, "/"))
    return -1;
  return (int)syscall(SYS_open_tree, fd, "",
                      AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC |
                          flags);
}

static int open_root(const struct host *host, const char *path) {
  int dir = openat(host->root, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  int copy = dir < 0 ? -1 : copy_mount(dir, AT_RECURSIVE);

  if (copy < 0)
    return fd_keep(dir);
  close(dir);
  return fd_keep(copy);
}

bool root_follow(struct root **root, const struct host *host, pid_t tid) {
  struct statx about;
  char path[64];

  text_format(path, sizeof(path), "proc/%d/root", tid);
  if (statx(host->root, path, AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID,
            &about) < 0)
    return false;
  /* Before Linux 5.8, nothing tells the roots of two containers apart. */
  if (*root && about.stx_mask & STATX_MNT_ID &&
      (*root)->mount == about.stx_mnt_id && (*root)->inode == about.stx_ino)
    return true;

  int dir = open_root(host, path);
  struct root *found = dir < 0 ? NULL : malloc(sizeof(*found));
  if (!found) {
    fd_drop(&dir);
    return false;
  }
  *found = (struct root){dir, 1, about.stx_mnt_id, about.stx_ino};
  root_release(*root);
  *root = found;
  return true;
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

int unpin_file(int fd) {
  int copy = fd < 0 ? -1 : copy_mount(fd, 0);

  if (copy < 0 || (copy = reopen(copy)) < 0)
    return fd;
  fd_drop(&fd);
  return copy;
}

bool is_elf(int fd) {
  char magic[SELFMAG];

  return pread(fd, magic, SELFMAG, 0) == SELFMAG &&
         memcmp(magic, ELFMAG, SELFMAG) == 0;
}
