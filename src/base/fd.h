// SPDX-License-Identifier: MIT
/*
 * Descriptors that stay open. Other plugins use select(), which ends at 1023,
 * so ours live above that, and running out of them leaves the low ones free.
 */
#ifndef CGPERF_BASE_FD_H
#define CGPERF_BASE_FD_H

#include <stddef.h>

/*
 * Takes the result of a call that opens something, and returns a close-on-exec
 * descriptor in the high range or a negative errno: -EMFILE if the hard limit
 * is reached. The original is closed either way.
 */
int fd_keep(int fd);

/* Closes a kept descriptor and sets it to -1. Ignores a negative one. */
void fd_drop(int *fd);

/* Returns how many descriptors from fd_keep() are open now. */
size_t fd_count(void);

/*
 * fd_keep() raises the soft limit on descriptors. A child calls this before it
 * runs a user's program, so that the program gets the user's own limit.
 */
void fd_restore_limit(void);

#endif
