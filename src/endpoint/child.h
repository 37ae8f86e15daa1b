// SPDX-License-Identifier: MIT
/* Runs a program from a daemon with many threads, within limits. */
#ifndef CGPERF_ENDPOINT_CHILD_H
#define CGPERF_ENDPOINT_CHILD_H

#include "base/log.h"

#include <stdint.h>

struct child_limits {
  uint64_t memory, file_size; /* bytes */
  uint64_t deadline;          /* on clock_now() */
  int stop;                   /* it is killed when this is readable, */
  int client;                 /* or this socket's peer leaves; may be -1 */
};

/*
 * Returns when the child is gone: 0 if it ended by itself, else -ETIMEDOUT,
 * -ECANCELED or why it did not start. There is no exit status, since collectd
 * ignores SIGCHLD and its exec plugin reaps every child. So judge by what the
 * child left behind; in case that is nothing, `error` has its last words.
 */
int child_run(char *const *argv, const struct child_limits *limits,
              struct error *error);

#endif
