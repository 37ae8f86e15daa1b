// SPDX-License-Identifier: MIT
/*
 * How much memory some processes have used since the last walk. The kernel
 * walks their page tables for that, which takes long for a large process and
 * never ends for one that is stuck. So a walk has a thread of its own.
 */
#ifndef CGPERF_USAGE_PAGE_WALK_H
#define CGPERF_USAGE_PAGE_WALK_H

#include "cgroup/tasks.h"

struct page_walk;

/* Returns 0, or says why the ids in our cgroups are not those of this /proc. */
int page_walk_check(const struct host *host, struct error *error);

/*
 * Starts to read each process's referenced bytes, and to clear its bits. Takes
 * the list, also on failure. A process may be in it twice.
 */
int page_walk_start(const struct host *host, tids_t *pids,
                    struct page_walk **ret);

/* Waits for at most `ms`, and says whether the walk has ended. */
bool page_walk_wait(struct page_walk *walk, int ms);

/* The process that an unfinished walk is at. */
pid_t page_walk_position(const struct page_walk *walk);

/*
 * Once it has ended: the bytes of a process, which are 0 for one that had gone,
 * or else a negative errno.
 */
int64_t page_walk_result(const struct page_walk *walk, pid_t pid);

/* Ends the walk. If its thread is stuck, leaves it and its memory behind. */
void page_walk_free(struct page_walk *walk);

#endif
