// SPDX-License-Identifier: MIT
/*
 * Where a cgroup's own files are. With cgroup v1, a controller has a hierarchy
 * of its own, in which systemd and the runtimes use the same path.
 */
#ifndef CGPERF_USAGE_HIERARCHIES_H
#define CGPERF_USAGE_HIERARCHIES_H

#include "cgroup/tree.h"

#include <errno.h>

#define NO_PSI                                                                 \
  "the kernel gives no stall times; mount cgroup v2, and boot with psi=1"
#define NO_MEMORY_CONTROLLER "the memory controller is on no cgroup hierarchy"

enum facet { FACET_PRESSURE, FACET_CPU, FACET_MEMORY, FACET_IO, NR_FACETS };

struct hierarchies {
  const struct tree *tree;
  struct {
    int version; /* 0 if this host lacks it */
    int mount;   /* -1 for the tree's own */
  } of[NR_FACETS];
};

/* Borrows the tree. */
int hierarchies_init(struct hierarchies *hierarchies, const struct host *host,
                     const struct tree *tree);
void hierarchies_done(struct hierarchies *hierarchies);

/* The cgroup's directory, or -ENOENT. */
int hierarchies_open(const struct hierarchies *hierarchies, enum facet facet,
                     const struct cgroup *cgroup);

/* Whether a failure only means that the cgroup lacks the file, or is gone. */
static inline bool usage_is_absent(int status) {
  return status == -ENOENT || status == -ENODEV || status == -EOPNOTSUPP ||
         status == -ENODATA;
}

#endif
