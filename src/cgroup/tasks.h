// SPDX-License-Identifier: MIT
/* Lists of threads and processes, from a cgroup's files or from resctrl's. */
#ifndef CGPERF_CGROUP_TASKS_H
#define CGPERF_CGROUP_TASKS_H

#include "cgroup/tree.h"

typedef ARRAY(pid_t) tids_t;

/*
 * Each of these replaces the contents of `tids`. It returns a negative errno,
 * or else how many tasks were left out because they are in another PID
 * namespace.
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
