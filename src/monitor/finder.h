// SPDX-License-Identifier: MIT
/*
 * Finds the cgroups that a TARGET on the command line stands for now. It is a
 * selector, as for Match, or the name of one of the running plugin's targets. A
 * path may also begin with the mount point, or lack its first "/".
 */
#ifndef CGPERF_MONITOR_FINDER_H
#define CGPERF_MONITOR_FINDER_H

#include "cgroup/roster.h"
#include "monitor/block.h"

struct finder {
  struct tree *tree;
  struct runtimes runtimes;
  bool follows; /* set it if the finder is kept for long, to save scans */
  bool waits;   /* set it if a "*" need not fit any cgroup yet */
};

/* Call finder_close() even if it fails. */
int finder_open(struct finder *finder, const struct host *host,
                struct error *error);
void finder_close(struct finder *finder);

/* Brings its tree up to date, which also empties the tree's inotify queue. */
void finder_refresh(struct finder *finder);

/*
 * Adds the selector that the argument stands for, if it is not the name of
 * a target.
 */
int finder_parse(const struct finder *finder, const char *argument,
                 selectors_t *selectors, struct error *error);

/* Says whether the argument is wrong, whatever cgroups there are. */
int finder_check(const struct host *host, const char *argument,
                 struct error *error);

/*
 * Adds an entry to `found` for each target that the argument stands for, or
 * gives -ENOENT. If `block` is not NULL and a selector has found them, that
 * is added to its Match: the block then also selects such cgroups that are
 * made later.
 */
int finder_find(struct finder *finder, const char *argument,
                struct roster *found, struct block *block, struct error *error);

#endif
