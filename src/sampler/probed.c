// SPDX-License-Identifier: MIT
#include "sampler/probed.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "sampler/maps.h"

#include <sys/param.h>
#include <sys/resource.h>

/* Without sessions, removing one file's probes takes about a second. */
#define MAX_WITHOUT_SESSIONS 16
#define STRICT_OVERCOMMIT 2

#define FOREACH_PLACE(process, probed)                                         \
  for (struct probed_process *process = (probed)->processes;                   \
       process < (probed)->processes + MAX_PROBED_PROCESSES; process++)

static uint16_t account_of(const struct probed *probed,
                           const struct probed_process *process) {
  return (uint16_t)(process - probed->processes);
}

static uint64_t cpu_time_of(pid_t pid) {
  struct timespec time = {0};
  clockid_t clock;

  if (clock_getcpuclockid(pid, &clock) == 0)
    clock_gettime(clock, &time);
  return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static bool has_file(const struct probed_process *process, uint64_t inode) {
  for (size_t i = 0; i < process->nr_inodes; i++)
    if (process->inodes[i] == inode)
      return true;
  return false;
}

static size_t count_users(struct probed *probed, uint64_t inode) {
  size_t count = 0;

  FOREACH_PLACE(process, probed) {
    count += has_file(process, inode);
  }
  return count;
}

/* Adding */

/* Finds a process, or else gives a free place. NULL if there is neither. */
static struct probed_process *find_place(struct probed *probed, pid_t pid,
                                         uint64_t started) {
  size_t most =
      probed->prober.session >= 0 ? MAX_PROBED_PROCESSES : MAX_WITHOUT_SESSIONS;
  struct probed_process *free_place = NULL;

  FOREACH_PLACE(process, probed) {
    if (process->pid == pid && process->started == started)
      return process;
    if (!process->pid && !free_place && account_of(probed, process) < most)
      free_place = process;
  }
  return free_place;
}

static bool has_new(const struct allocator_finding *finding) {
  for (size_t i = 0; i < finding->count; i++)
    if (finding->kinds[i] == LIKE_NEW)
      return true;
  return false;
}

/* Whether "new" may throw even for a size that the host has room for. */
static bool may_run_out(const struct host *host, pid_t pid) {
  struct rlimit addresses = {0}, data = {0};
  uint64_t overcommit = STRICT_OVERCOMMIT;

  file_read_u64(host->root, "proc/sys/vm/overcommit_memory", &overcommit);
  prlimit(pid, RLIMIT_AS, NULL, &addresses);
  prlimit(pid, RLIMIT_DATA, NULL, &data);
  return overcommit == STRICT_OVERCOMMIT ||
         addresses.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY;
}

/* probes.h says why only one process of a file can have probes on "new". */
static void take_new_from_others(struct probed *probed,
                                 const struct allocator_finding *finding) {
  FOREACH_PLACE(other, probed) {
    if (other->pid != finding->pid && other->probes_on_new.count &&
        has_file(other, finding->inode)) {
      probed->skips_new = true;
      probes_remove(&other->probes_on_new);
    }
  }
}

static void probe_new_if_safe(struct probed *probed,
                              struct probed_process *process,
                              const struct probe_site *site) {
  probed->skips_new |=
      count_users(probed, site->functions->inode) > 1 ||
      may_run_out(probed->prober.host, process->pid) ||
      probes_add_new(&probed->prober, site, &process->probes_on_new) < 0;
}

static int add_file(struct probed *probed, struct probed_process *process,
                    const struct allocator_finding *finding) {
  struct probe_site site = {open_mapped_file(probed->prober.host, finding->pid,
                                             finding->address, finding->inode,
                                             &(uint64_t){0}),
                            account_of(probed, process), finding};
  int status = site.file < 0
                   ? site.file
                   : probes_add(&probed->prober, &site, &process->probes);

  /* After a failure, some may be in place. They must not be added again. */
  if (site.file >= 0)
    process->inodes[process->nr_inodes++] = finding->inode;
  if (status == 0 && has_new(finding))
    probe_new_if_safe(probed, process, &site);
  fd_drop(&site.file);
  return status == -ENOENT ? -ESRCH : status;
}

/* It is the same for all, and so errs on the high side. */
static void count_neighbours(struct probed *probed, uint64_t inode) {
  size_t users = count_users(probed, inode);

  if (users > probed->control->neighbours + 1)
    probed->control->neighbours = users - 1;
}

int probed_add(struct probed *probed, const struct allocator_finding *finding) {
  const struct host *host = probed->prober.host;
  struct task_state state;
  int status = host_task(host, finding->pid, &state);

  if (status < 0)
    return status == -ENOENT ? -ESRCH : status;
  /* The kernel knows a process's memory by its first thread. */
  if (state.exiting)
    return proc_living_thread(host, finding->pid, &(pid_t){0}) < 0
               ? -ESRCH
               : -EOPNOTSUPP;
  take_new_from_others(probed, finding);

  struct probed_process *process =
      find_place(probed, finding->pid, state.started);
  if (!process)
    probed_remove(probed, false);
  if (!process && !(process = find_place(probed, finding->pid, state.started)))
    return -E2BIG;
  if (has_file(process, finding->inode))
    return 0;
  if (process->nr_inodes == MAX_ALLOCATORS)
    return -ENOSPC;

  bool is_new = !process->pid;
  if (is_new) {
    *process = (struct probed_process){finding->pid, state.started,
                                       .cpu = cpu_time_of(finding->pid)};
    probed->accounts[account_of(probed, process)].cost = 0;
  }
  status = add_file(probed, process, finding);
  count_neighbours(probed, finding->inode);
  return status < 0 ? status : is_new;
}

/* Removing */

static bool has_ended(const struct probed *probed,
                      const struct probed_process *process) {
  struct task_state state;
  int status = host_task(probed->prober.host, process->pid, &state);

  return status == 0 ? state.started != process->started
                     : status == -ENOENT || status == -ESRCH;
}

static void move_probes(probes_t *from, probes_t *to) {
  ARRAY_FOREACH (fd, from)
    if (array_push(to, *fd) < 0)
      fd_drop(fd);
  free(from->items);
  *from = (probes_t){0};
}

void probed_remove(struct probed *probed, bool of_all) {
  probes_t probes = {0};
  size_t count = 0;

  FOREACH_PLACE(process, probed) {
    if (!process->pid || (!of_all && !has_ended(probed, process))) {
      count += process->nr_inodes > 0;
      continue;
    }
    move_probes(&process->probes, &probes);
    move_probes(&process->probes_on_new, &probes);
    process->nr_inodes = 0;
    if (!process->is_kept)
      process->pid = 0;
  }
  probes_remove(&probes);
  if (probed->control->neighbours >= count)
    probed->control->neighbours = count - (count > 0);
}

/* The cost */

bool probed_cost_too_much(struct probed *probed, uint64_t elapsed,
                          double limit) {
  struct time_spent of_all = {.on_clock = elapsed};
  bool is_too_much = false;

  FOREACH_PLACE(process, probed) {
    struct time_spent spent = {.on_clock = elapsed};

    if (!process->pid)
      continue;
    spent.in_probes = probed->accounts[account_of(probed, process)].cost -
                      process->slowdown.total.in_probes;
    if (spent.in_probes) {
      uint64_t cpu = cpu_time_of(process->pid);

      /* One that has just ended has no clock, but has run for that long. */
      spent.on_cpu = cpu > process->cpu ? cpu - process->cpu : spent.in_probes;
      process->cpu += spent.on_cpu;
    }
    is_too_much |= slowdown_add(&process->slowdown, spent, limit);
    of_all.in_probes += spent.in_probes;
    of_all.on_cpu += spent.on_cpu;
  }
  return slowdown_add(&probed->slowdown, of_all, limit) || is_too_much;
}
