// SPDX-License-Identifier: MIT
/* Finding filesystems in mountinfo. */
#ifndef CGPERF_BASE_MOUNT_H
#define CGPERF_BASE_MOUNT_H

#include "base/host.h"

/*
 * Finds a mount of `type` under the host's root that has `option` (if not NULL)
 * and holds the file `witness`. Of several, the one that shows the most of its
 * filesystem wins. Gives the path as this process sees it, or -ENOENT.
 */
int mount_find(const struct host *host, const char *type, const char *option,
               const char *witness, char ret[PATH_MAX]);

struct filesystem {
  char type[32]; /* such as "ext4" */
  dev_t device;
};

/*
 * Finds the filesystem of a path without links, as this process sees it. It
 * does not touch the path, so a dead file server cannot block it.
 */
int mount_holding(const struct host *host, const char *path,
                  struct filesystem *ret);

#endif
