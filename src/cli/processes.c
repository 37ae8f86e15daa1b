// SPDX-License-Identifier: MIT
#include "cli/processes.h"

#include "base/text.h"

#include <string.h>

/* A target begins with its name, so it compares as a string. */
static int compare_names(const void *a, const void *b) {
  return strcmp(a, b);
}

struct open_target *open_targets_find(const open_targets_t *open,
                                      const char *name) {
  return open->count ? bsearch(name, open->items, open->count,
                               sizeof(*open->items), compare_names)
                     : NULL;
}

struct open_target *open_targets_add(open_targets_t *open, const char *name) {
  struct open_target *target = open_targets_find(open, name);

  if (target || array_reserve(open, 1) < 0)
    return target;
  for (target = open->items + open->count++;
       target > open->items && strcmp(target[-1].name, name) > 0; target--)
    *target = target[-1];
  *target = (struct open_target){0};
  text_format(target->name, sizeof(target->name), "%s", name);
  return target;
}

void open_targets_remove(open_targets_t *open, struct open_target *target) {
  free(target->processes.items);
  for (open->count--; target < open->items + open->count; target++)
    *target = target[1];
}

void open_targets_done(open_targets_t *open) {
  ARRAY_FOREACH (target, open)
    free(target->processes.items);
  free(open->items);
}

static int compare_by_pid(const void *a, const void *b) {
  const struct process_use *x = a, *y = b;

  return ORDER(x->pid, y->pid);
}

/* One that has just been moved here may have done its work elsewhere. */
static void find_use(const struct open_target *before, double seconds,
                     struct process_use *process) {
  const struct task_state *now = &process->state;
  const struct process_use *old =
      before->processes.count
          ? bsearch(process, before->processes.items, before->processes.count,
                    sizeof(*old), compare_by_pid)
          : NULL;

  process->cpus = process->faults = NAN;
  if (!old || old->state.started != now->started)
    return;
  process->cpus = clock_seconds(now->runtime - old->state.runtime) / seconds;
  process->faults = (double)(now->faults - old->state.faults) / seconds;
}

int open_target_look(struct open_target *target, const struct monitor *monitor,
                     const struct host *host) {
  struct open_target before = *target;
  tids_t pids = {0};

  memset(&target->processes, 0, sizeof(target->processes));
  target->looked_at = clock_now();

  /* In another namespace's /proc, the same pids would be other processes. */
  int status = host_check_pids(host) < 0
                   ? 0
                   : monitor_processes(monitor, target->name, &pids);
  ARRAY_FOREACH (pid, &pids) {
    struct process_use process = {.pid = *pid};

    if (status < 0 || host_process(host, *pid, &process.state) < 0)
      continue;
    find_use(&before, clock_seconds(target->looked_at - before.looked_at),
             &process);
    status = array_push(&target->processes, process);
  }
  array_sort(&target->processes, compare_by_pid);
  free(before.processes.items);
  free(pids.items);
  return status;
}
