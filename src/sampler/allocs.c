// SPDX-License-Identifier: MIT
/*
 * The tracker of `--type allocs`. It puts probes on each process's allocator,
 * and takes them all off again if they cost too much. It does not put them
 * back: a block that was freed in between would look like a leak.
 */
#include "sampler/tracker.h"

#include "base/clock.h"
#include "base/fd.h"
#include "bpf/load.h"
#include "sampler/maps.h"
#include "sampler/probed.h"
#include "sampler/sampler.h"

#include "sampler/copier.skel.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define CHECK_INTERVAL (25 * NS_PER_MS)
#define PRUNE_INTERVAL NS_PER_SECOND
#define START_PATIENCE (5 * NS_PER_SECOND)
#define MAX_QUEUED 4096

/* A process whose blocks stay in use when it ends. */
struct kept_process {
  pid_t pid;
  size_t account;
};

struct allocs {
  struct tracker tracker;
  int blocks;
  struct bpf_array accounts;
  bool ends_with_processes;
  struct probed probed; /* the thread's own */

  pthread_mutex_t lock; /* around these */
  ARRAY(struct allocator_finding) queue;
  ARRAY(struct kept_process) kept;
  bool is_attaching;
  struct probing report;
  uint64_t began;
};

/* The thread */

static void add_allocator(struct tracker *tracker,
                          const struct allocator_finding *finding) {
  struct allocs *allocs = (struct allocs *)tracker;

  if (finding->count > MAX_ALLOCATOR_FUNCTIONS || finding->pid <= 0 ||
      !finding->inode)
    return;
  for (size_t i = 0; i < finding->count; i++)
    if (finding->kinds[i] >= NR_ALLOCATOR_FUNCTIONS)
      return;
  pthread_mutex_lock(&allocs->lock);
  if (allocs->queue.count == MAX_QUEUED ||
      array_push(&allocs->queue, *finding) < 0)
    allocs->report.leaves_some_out = true;
  pthread_mutex_unlock(&allocs->lock);
  eventfd_write(tracker->wake, 1);
}

/* Only the processes that were there from the start end with the recording. */
static void keep_first_processes(struct allocs *allocs) {
  allocs->kept.count = 0;
  for (size_t i = 0; i < MAX_PROBED_PROCESSES; i++) {
    struct probed_process *process = &allocs->probed.processes[i];

    process->is_kept =
        process->pid &&
        array_push(&allocs->kept, (struct kept_process){process->pid, i}) == 0;
  }
}

static void note_attachment(struct allocs *allocs, int status) {
  struct probing *report = &allocs->report;

  report->has_processes |= status >= 0;
  report->has_newcomers |= allocs->began && (status == 1 || status == -ESRCH);
  report->leaves_some_out |= status < 0 && status != -ESRCH;
  report->skips_new = allocs->probed.skips_new;
  /* With sessions, a child would bear the probes of its parent uncounted. */
  if (status == -E2BIG && allocs->began && allocs->probed.prober.session >= 0)
    report->end = PROBING_TOO_MANY;
  if (allocs->ends_with_processes && !allocs->began)
    keep_first_processes(allocs);
}

/* The newest comes first, as it is the likeliest to be still there. */
static bool attach_next(struct allocs *allocs) {
  struct allocator_finding finding;

  pthread_mutex_lock(&allocs->lock);

  bool found = allocs->is_attaching = allocs->queue.count > 0;
  if (found)
    finding = allocs->queue.items[--allocs->queue.count];
  pthread_mutex_unlock(&allocs->lock);
  if (!found)
    return false;

  int status = probed_add(&allocs->probed, &finding);
  pthread_mutex_lock(&allocs->lock);
  note_attachment(allocs, status);
  pthread_mutex_unlock(&allocs->lock);
  return true;
}

/* Brings the report up to date, and returns whether the probes may stay. */
static bool check_cost(struct allocs *allocs) {
  struct probing *report = &allocs->report;

  pthread_mutex_lock(&allocs->lock);

  uint64_t duration = allocs->began ? clock_now() - allocs->began : 0;
  if (duration - report->duration >= CHECK_INTERVAL) {
    if (probed_cost_too_much(&allocs->probed, duration - report->duration,
                             report->limit))
      report->end = PROBING_TOO_SLOW;
    report->duration = duration;
    report->slowdown = slowdown_share(&allocs->probed.slowdown);
  }

  bool may_stay = report->end == PROBING_GOES_ON;
  pthread_mutex_unlock(&allocs->lock);
  return may_stay;
}

static void run(struct tracker *tracker) {
  struct allocs *allocs = (struct allocs *)tracker;
  uint64_t pruned = clock_now();

  while (tracker_pause(tracker, attach_next(allocs) ? 0 : CHECK_INTERVAL) &&
         check_cost(allocs)) {
    if (clock_now() - pruned > PRUNE_INTERVAL) {
      probed_remove(&allocs->probed, false);
      pruned = clock_now();
    }
  }
  tracker->control->is_on = false;
  tracker->has_stopped = true;
  probed_remove(&allocs->probed, true);
}

/* For that time the programs work as they will later, but on this process. */
static int measure_costs(struct allocs *allocs) {
  volatile struct copier_control *control = allocs->tracker.control;
  uint64_t wanted_pid = control->pid;
  struct probe_costs costs = {0};

  control->pid = 0;
  control->is_on = true;

  int status = probes_measure(&allocs->probed.prober, &costs);
  control->is_on = false;
  control->pid = wanted_pid;
  control->costs = costs;
  return status;
}

static int start(struct tracker *tracker, struct error *error) {
  struct allocs *allocs = (struct allocs *)tracker;

  if (probes_could_kill())
    return fail(
        error, EOPNOTSUPP,
        "on this kernel, uprobes can kill a process that has a seccomp "
        "filter; --type allocs needs the fix in Linux 6.12.14 or 6.13.3");

  int status = measure_costs(allocs);
  if (status < 0)
    return fail(error, -status,
                "cannot set uprobes (%s); --type allocs needs root, and a "
                "kernel with CONFIG_UPROBE_EVENTS",
                strerror(-status));
  if ((status = tracker_start_thread(tracker, error)) < 0)
    return status;

  uint64_t deadline = clock_now() + START_PATIENCE;
  pthread_mutex_lock(&allocs->lock);
  while ((allocs->queue.count || allocs->is_attaching) &&
         clock_now() < deadline) {
    pthread_mutex_unlock(&allocs->lock);
    nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    pthread_mutex_lock(&allocs->lock);
  }
  allocs->began = clock_now();
  tracker->control->is_on = true;
  pthread_mutex_unlock(&allocs->lock);
  return 0;
}

/* The end of a window */

struct allocs_settlement {
  struct allocs *allocs;
  struct window *window;
  struct map fates; /* by a process's address space: one of the two below */
};

/* Memory goes with its process, and with the program that it has left. */
static bool is_in_use(const struct allocs *allocs,
                      const struct block_key *key) {
  const struct host *host = allocs->probed.prober.host;
  struct task_state state;
  pid_t thread;
  int status = proc_living_thread(host, (pid_t)key->pid, &thread);

  if (status == 0 && host_task(host, thread, &state) == 0 && !state.exiting)
    return address_space_of(state.start_code, state.start_stack) ==
           key->address_space;
  ARRAY_FOREACH (kept, &allocs->kept)
    if (kept->pid == (pid_t)key->pid)
      return allocs->probed.accounts[kept->account].address_space ==
             key->address_space;
  return status != -ESRCH;
}

static void release_if_gone(void *data, const void *key, const void *value) {
  static char in_use, gone;
  struct allocs_settlement *settlement = data;
  const struct block_key *block = key;
  const struct block_sample *sample = value;
  uint64_t process = block->address_space + block->pid;
  char *fate = map_get(&settlement->fates, process);

  if (!fate) {
    fate = is_in_use(settlement->allocs, block) ? &in_use : &gone;
    (void)map_put(&settlement->fates, process, fate);
  }
  if (fate == &gone &&
      bpf_map_delete_elem(settlement->allocs->blocks, key) == 0)
    window_amend(settlement->window, &settlement->window->amendments,
                 (struct amendment){sample->id, -(int64_t)sample->weight});
}

static void settle(struct tracker *tracker, struct window *window) {
  struct allocs *allocs = (struct allocs *)tracker;
  struct allocs_settlement settlement = {allocs, window, {0}};

  pthread_mutex_lock(&allocs->lock);
  /* If this fails, the blocks of ended processes count as in use. */
  window->totals.lost_samples +=
      tracker_visit(allocs->blocks, sizeof(struct block_key),
                    sizeof(struct block_sample), release_if_gone,
                    &settlement) < 0;
  map_done(&settlement.fates);
  window->probing = allocs->report;
  pthread_mutex_unlock(&allocs->lock);
}

static void destroy(struct tracker *tracker) {
  struct allocs *allocs = (struct allocs *)tracker;

  fd_drop(&allocs->probed.prober.session);
  fd_drop(&allocs->probed.prober.call);
  fd_drop(&allocs->probed.prober.result);
  fd_drop(&allocs->blocks);
  bpf_array_unmap(&allocs->accounts);
  free(allocs->queue.items);
  free(allocs->kept.items);
  free(allocs);
}

int allocs_new(const struct sampler_bpf *loaded, const struct host *host,
               const struct sampling *sampling, struct tracker **ret) {
  static const struct tracker_kind kind = {.start = start,
                                           .add_allocator = add_allocator,
                                           .settle = settle,
                                           .run = run,
                                           .destroy = destroy,
                                           .end_patience = 60};
  struct allocs *allocs = calloc(1, sizeof(*allocs));
  uint64_t percent = sampling->max_slowdown ? sampling->max_slowdown
                                            : SAMPLER_DEFAULT_SLOWDOWN;

  if (!allocs)
    return -ENOMEM;
  /* A program that was not loaded gives a negative number. */
  allocs->probed.prober =
      (struct prober){host, bpf_keep_program(loaded->progs.probe_session),
                      bpf_keep_program(loaded->progs.probe_call),
                      bpf_keep_program(loaded->progs.probe_return)};
  allocs->blocks = bpf_keep_map(loaded->maps.blocks);
  allocs->ends_with_processes = sampling->ends_with_processes;
  allocs->report.limit = (double)percent / 100;
  pthread_mutex_init(&allocs->lock, NULL);
  *ret = &allocs->tracker;

  int status = tracker_init(*ret, &kind, loaded);
  if (status == 0)
    status = bpf_array_map(&allocs->accounts, loaded->maps.accounts);
  allocs->probed.accounts = bpf_array_at(&allocs->accounts, 0);
  allocs->probed.control = allocs->tracker.control;
  return MIN(status, allocs->blocks);
}
