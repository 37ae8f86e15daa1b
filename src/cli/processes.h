// SPDX-License-Identifier: MIT
/* The processes of the targets that are open in `cgperf top`, from /proc. */
#ifndef CGPERF_CLI_PROCESSES_H
#define CGPERF_CLI_PROCESSES_H

#include "cli/cli.h"

struct process_use {
  pid_t pid;
  struct task_state state;
  double cpus, faults; /* since the look before; NaN at the first */
};

struct open_target {
  char name[NAME_SIZE];
  uint64_t looked_at;                  /* 0 before the first look */
  ARRAY(struct process_use) processes; /* by pid */
};

typedef ARRAY(struct open_target) open_targets_t; /* by name */

/* NULL if that target is not open. */
struct open_target *open_targets_find(const open_targets_t *open,
                                      const char *name);

/* Opens it, if it is not open yet. NULL without memory. */
struct open_target *open_targets_add(open_targets_t *open, const char *name);
void open_targets_remove(open_targets_t *open, struct open_target *target);
void open_targets_done(open_targets_t *open);

/*
 * Lists the target's processes again, and finds what each has used since the
 * last call.
 */
int open_target_look(struct open_target *target, const struct monitor *monitor,
                     const struct host *host);

#endif
