// SPDX-License-Identifier: MIT
/* A command that a run is wrapped around, perhaps in a cgroup of its own. */
#ifndef CGPERF_REPORT_ENCLOSURE_H
#define CGPERF_REPORT_ENCLOSURE_H

#include "cgroup/tree.h"

struct enclosure {
  pid_t command; /* 0 once it has ended */
  int status;    /* then, as a shell would give it */
  int gate;

  char cgroup[PATH_MAX]; /* from the hierarchy's root; or "" */
  char folder[2 * PATH_MAX];
  pid_t janitor;
  int lifeline;
};

/*
 * Forks the command, which waits for enclosure_release() and is killed if this
 * process is. Call it before any thread starts or any signal is blocked, and
 * call enclosure_done() even if it fails.
 */
int enclosure_init(struct enclosure *enclosure, char *const *argv,
                   struct error *error);

/* Moves it into a new cgroup under ours, so that our limits still hold. */
int enclosure_make_cgroup(struct enclosure *enclosure, const struct host *host,
                          struct error *error);

void enclosure_release(struct enclosure *enclosure);

/* Never waits. */
bool enclosure_has_ended(struct enclosure *enclosure);

/* What the command left running goes on, in our own cgroup. */
void enclosure_done(struct enclosure *enclosure);

#endif
