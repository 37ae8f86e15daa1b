// SPDX-License-Identifier: MIT
/* A command that a run is wrapped around, perhaps in a cgroup of its own. */
#ifndef CGPERF_RUN_WRAPPED_H
#define CGPERF_RUN_WRAPPED_H

#include "cgroup/tree.h"

#include <pthread.h>

struct wrapped {
  pid_t command;     /* 0 once it has ended */
  int status;        /* then, as a shell would give it */
  uint64_t ended_at; /* and by clock_now() */
  bool could_not_start;

  int gate; /* a socket, on which it waits to be released */
  bool is_released, has_timer;
  pthread_t timer;

  char cgroup[PATH_MAX]; /* from the hierarchy's root; or "" */
  char folder[2 * PATH_MAX];
  /* A process that removes the cgroup, even if this one is killed. */
  pid_t cleaner;
  int cleaner_socket;
};

/*
 * Forks the command, which waits for wrapped_release() and is killed if this
 * process is. Call it before any thread starts or any signal is blocked, and
 * call wrapped_done() even if it fails.
 */
int wrapped_init(struct wrapped *wrapped, char *const *argv,
                 struct error *error);

/* Moves it into a new cgroup under ours, so that our limits still hold. */
int wrapped_make_cgroup(struct wrapped *wrapped, const struct host *host,
                        struct error *error);

/* Lets the command begin. A further call does nothing. */
void wrapped_release(struct wrapped *wrapped);

/* Never waits. */
bool wrapped_has_ended(struct wrapped *wrapped);

/* Processes that the command left running are moved to our own cgroup. */
void wrapped_done(struct wrapped *wrapped);

#endif
