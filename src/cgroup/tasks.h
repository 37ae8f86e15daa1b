// SPDX-License-Identifier: MIT
/* Lists of threads and processes, from a cgroup's files or from resctrl's. */
#ifndef CGPERF_CGROUP_TASKS_H
#define CGPERF_CGROUP_TASKS_H

#include "cgroup/tree.h"

typedef ARRAY(pid_t) tids_t;

/* Orders the items of a tids_t, for array_sort() and bsearch(). */
static inline int compare_tids(const void *a, const void *b) {
  return ORDER(*(const pid_t *)a, *(const pid_t *)b);
}

/*
 * Each of these replaces the contents of `tids`. It returns a negative
 * errno, or else how many tasks were left out because they are in another
 * PID namespace.
 */

/* Reads a file with one id on each line. */
int tids_read(int dir, const char *path, tids_t *tids);

/* The cgroup's own tasks, without those of its descendants. */
int cgroup_list_threads(const struct tree *tree, const struct cgroup *cgroup,
                        tids_t *tids);

/* A threaded cgroup gives -EOPNOTSUPP. */
int cgroup_list_processes(const struct tree *tree, const struct cgroup *cgroup,
                          tids_t *tids);

#endif
