// SPDX-License-Identifier: MIT
/* A child process that runs the workloads, in cgroups that are made for it. */
#ifndef CGPERF_MEASURE_WORKER_H
#define CGPERF_MEASURE_WORKER_H

#include "cgroup/tree.h"
#include "measure/workloads.h"

/*
 * The cgroups under the worker's top one: its own, and that of the second
 * process which some workloads need.
 */
#define WORKER_CGROUP "work"
#define PARTNER_CGROUP "other"

struct worker {
  const struct tree *tree;
  char top[32]; /* "cgperf-check-PID", under the root */
  pid_t pid;
  int socket; /* readable when an answer is there */
};

/*
 * Borrows the tree, which need not have been scanned. The worker first sets up
 * its memory, and answers that as if it were a workload. Call worker_stop()
 * even if this fails.
 */
int worker_start(struct worker *worker, const struct host *host,
                 const struct tree *tree, struct error *error);

/* Ends the process, and removes the cgroups. */
void worker_stop(struct worker *worker);

/* The first starts a workload, and the second waits for its result. */
int worker_ask(const struct worker *worker, enum workload workload,
               struct error *error);
int worker_read_answer(const struct worker *worker, struct work *ret,
                       struct error *error);

/* Removes the cgroups that killed checks left. Returns the number of checks. */
int workers_remove_orphans(const struct tree *tree);

#endif
