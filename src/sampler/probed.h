// SPDX-License-Identifier: MIT
/* The processes whose allocators have probes, and what those cost them. */
#ifndef CGPERF_SAMPLER_PROBED_H
#define CGPERF_SAMPLER_PROBED_H

#include "sampler/probes.h"
#include "sampler/slowdown.h"

#define MAX_ALLOCATORS 4 /* files in one process, over all its programs */

struct probed_process {
  pid_t pid; /* 0 in a free place */
  uint64_t started;
  uint64_t inodes[MAX_ALLOCATORS];
  size_t nr_inodes;
  probes_t probes, probes_on_new;
  bool is_kept; /* its place is not given to another once it has ended */

  struct slowdown slowdown;
  uint64_t cpu; /* its CPU time when that was last added to, in ns */
};

/* Set the first three, and zero the rest. One thread may use it. */
struct probed {
  struct prober prober;
  volatile struct probe_account *accounts; /* in the order of `processes` */
  volatile struct copier_control *control;

  struct probed_process processes[MAX_PROBED_PROCESSES];
  struct slowdown slowdown; /* of all together */
  bool skips_new;           /* in some process */
};

/*
 * Probes a file of a process. Returns 1 if the process is new, and else 0.
 * Gives -ESRCH if it has gone, and -E2BIG if there are too many.
 */
int probed_add(struct probed *probed, const struct allocator_finding *finding);

/* Removes the probes of the processes that have ended, or of all. */
void probed_remove(struct probed *probed, bool of_all);

/*
 * Adds the costs of the last `elapsed` ns. Returns whether one process, or all
 * together, have been slowed beyond the limit.
 */
bool probed_cost_too_much(struct probed *probed, uint64_t elapsed,
                          double limit);

#endif
