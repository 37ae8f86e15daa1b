// SPDX-License-Identifier: MIT
/* Starts and ends other programs, safely in a process with many threads. */
#ifndef CGPERF_BASE_CHILD_H
#define CGPERF_BASE_CHILD_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define CHILD_MAX_FDS 8

struct launch {
  const char *path;
  char *const *argv, *const *environment; /* each ends with NULL */
  /* fds[N] becomes its descriptor N, and -1 stands for /dev/null. */
  int fds[CHILD_MAX_FDS];
  size_t nr_fds;
};

/* A zeroed child stands for no process. */
struct child {
  pid_t pid;
  int pidfd; /* readable once it has ended */
};

/*
 * The child gets a session of its own, and no other descriptors. It is killed
 * when the calling thread ends.
 */
int child_start(const struct launch *launch, struct child *ret);

/*
 * Starts a new copy of this program with `name` as argv[0], by which main()
 * recognises a helper. Its standard input and outputs are /dev/null, and `fds`
 * become its descriptors from HELPER_FIRST_FD on.
 */
#define HELPER_FIRST_FD 3
int child_start_helper(const char *name, const int *fds, size_t nr_fds,
                       struct child *ret);

/* Sends SIGKILL to it and to what it has started. It does not wait. */
void child_kill(const struct child *child);

/*
 * Waits up to `patience_ms` for the child to end. If it has ended, or was never
 * started, this zeroes it and returns true. There is no exit status, because
 * collectd's exec plugin reaps every child of the daemon.
 */
bool child_reap(struct child *child, int patience_ms);

/* Kills and reaps it. One that is stuck in the kernel is left behind. */
void child_end(struct child *child, int patience_ms);

#endif
