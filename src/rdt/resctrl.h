// SPDX-License-Identifier: MIT
/*
 * The resctrl filesystem. It is opened for each read and closed after it:
 * a descriptor that stayed would keep the operator from unmounting it.
 */
#ifndef CGPERF_RDT_RESCTRL_H
#define CGPERF_RDT_RESCTRL_H

#include "base/model.h"

#define RESCTRL_PATH_SIZE (2 * NAME_MAX + 16)
#define RESCTRL_MOUNT_COMMAND "mount -t resctrl resctrl /sys/fs/resctrl"

enum resctrl_event {
  RESCTRL_OCCUPANCY,
  RESCTRL_TOTAL,
  RESCTRL_LOCAL,
  NR_RESCTRL_EVENTS,
};

struct resctrl {
  char path[PATH_MAX]; /* where it was found last */
  int root;            /* -1 while closed */
  bool locked;
  uint64_t rmids;
  uint64_t rmids_per_class; /* under MPAM, where each class has its own; or 0 */
  bool has[NR_RESCTRL_EVENTS];
  bool redefined;  /* total less local is not the remote traffic (AMD's BMEC) */
  bool assignable; /* bandwidth needs a counter for each group (AMD's ABMC) */
  uint64_t countable; /* how many more groups could get theirs */

  /* AMD's other way: the RMIDs that ran last share a few hidden counters. */
  bool shares_counters;
  bool knows_vendor;
  enum vendor vendor;
};

/* Whether the kernel has resctrl, mounted or not. */
bool resctrl_is_in_kernel(const struct host *host);

/* Gives -ENODEV, with the cause and the remedy, if nothing can be monitored. */
int resctrl_open(struct resctrl *fs, const struct host *host,
                 struct error *error);
void resctrl_close(struct resctrl *fs);

/* Such as "mbm_total_bytes". */
const char *resctrl_event_file(enum resctrl_event event);

/* How many groups there can be, classes included, while there are `classes`. */
uint64_t resctrl_capacity(const struct resctrl *fs, size_t classes);

/*
 * Whether a thread of the default class escapes the class of its CPU once it
 * has a monitoring group: so under MPAM, and where the kernel throttles a class
 * by what its counters say.
 */
bool resctrl_allocates_by_rmid(const struct resctrl *fs,
                               const struct host *host);

/* Takes the advisory lock for changes, until the close. Never waits. */
int resctrl_lock(struct resctrl *fs);

/*
 * A group is a path from the root: "." and "gold" are classes, and
 * "gold/mon_groups/x" is a monitoring group. Each class is visited, with `name`
 * NULL, before its monitoring groups. A negative result ends the walk.
 */
typedef int resctrl_visitor(void *data, const char *path, const char *name,
                            uint64_t inode);
int resctrl_walk(const struct resctrl *fs, resctrl_visitor *visit, void *data);

/* Makes a monitoring group that can count, and gives its inode. */
int resctrl_make(const struct resctrl *fs, const char *path, uint64_t *ret);
int resctrl_remove(const struct resctrl *fs, const char *path);

/* Opens a monitoring group's tasks for resctrl_move(). */
int resctrl_open_tasks(const struct resctrl *fs, const char *path);
int resctrl_move(int tasks, pid_t tid);

/*
 * The name of the monitoring group that a thread is in now, or "". Gives
 * -ESRCH if the thread is gone and -ENOSYS if the kernel does not tell.
 */
int resctrl_group_of(const struct host *host, pid_t tid,
                     char ret[NAME_MAX + 1]);

/* Takes a thread of our own out of its monitoring group. It keeps its class. */
int resctrl_leave_group(const struct resctrl *fs, const struct host *host,
                        pid_t tid);

/*
 * A counter of one cache domain. Gives -ENODATA if it reads "Unavailable", and
 * -EINVAL for any other word.
 */
int resctrl_read(const struct resctrl *fs, const char *path, unsigned domain,
                 enum resctrl_event event, uint64_t *ret);

#endif
