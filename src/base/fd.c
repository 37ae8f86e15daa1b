// SPDX-License-Identifier: MIT
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

/* The exec plugin closes every number below the soft limit for each child. */
#define LIMIT_STEP 64

static atomic_size_t kept;
static _Atomic rlim_t original_limit; /* 0 until we have raised it */

static int move_up(int fd) {
  struct rlimit limit;

  if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
    return -errno;

  /* Where nothing can reach FD_SETSIZE, share the range with the others. */
  rlim_t lowest = limit.rlim_max > FD_SETSIZE ? FD_SETSIZE : limit.rlim_max / 2;
  for (;;) {
    int high = fcntl(fd, F_DUPFD_CLOEXEC, (int)lowest);
    if (high >= 0)
      return high;
    if (errno != EMFILE && errno != EINVAL)
      return -errno;
    if (limit.rlim_cur >= limit.rlim_max)
      return -EMFILE;
    if (!original_limit)
      original_limit = limit.rlim_cur;
    limit.rlim_cur =
        MIN(MAX(limit.rlim_cur, lowest) + LIMIT_STEP, limit.rlim_max);
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
      return -EMFILE;
  }
}

int fd_keep(int fd) {
  if (fd < 0)
    return -errno;

  int high = move_up(fd);
  close(fd);
  if (high >= 0)
    kept++;
  return high;
}

void fd_drop(int *fd) {
  if (*fd >= 0) {
    close(*fd);
    kept--;
  }
  *fd = -1;
}

size_t fd_count(void) {
  return kept;
}

void fd_restore_limit(void) {
  struct rlimit limit;

  if (original_limit && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = original_limit;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}
