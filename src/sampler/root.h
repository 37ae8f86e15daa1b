// SPDX-License-Identifier: MIT
/* A workload's view of the files, and opening them without trusting it. */
#ifndef CGPERF_SAMPLER_ROOT_H
#define CGPERF_SAMPLER_ROOT_H

#include "base/host.h"

struct root {
  int dir;
  size_t users;
  uint64_t mount, inode;
};

/*
 * Points *root, which may be NULL, at the root folder that a thread has now.
 * If the thread has gone, it stays as it is, and the result is false.
 */
bool root_follow(struct root **root, const struct host *host, pid_t tid);

/* Both accept NULL. */
struct root *root_hold(struct root *root);
void root_release(struct root *root);

/*
 * Opens a regular file for reading, with links resolved inside `dir`.
 * Never opens a FIFO, a device, or a file of /proc or /sys. Close the
 * result with fd_drop().
 */
int open_inside(int dir, const char *path);

/* The same for one of the links in /proc/PID/map_files. */
int open_link(int dir, const char *path);

/*
 * An open file makes `umount` fail. This takes a kept descriptor, which may be
 * negative, and returns one for the same file that does not, where it can.
 */
int unpin_file(int fd);

/* Whether an open file begins as an ELF file does. */
bool is_elf(int fd);

#endif
