// SPDX-License-Identifier: MIT
/* The kernel's own cgroup events: one event set for each cgroup on each CPU. */
#include "counters/backend.h"

#include "base/clock.h"
#include "base/file.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

/* CPU time that a newborn cgroup may have used before its events are open. */
#define MAX_MISSED (20 * NS_PER_MS)

/* Over fewer ns than this, the accounts and perf's clock differ by chance. */
#define MIN_COMPARED_NS 20e6

/* One set on one CPU. A meter has one for each online CPU, in their order. */
struct cpu_counter {
  struct reading last;
  int fds[GROUP_MAX_EVENTS];
};

struct counters {
  /* For an accounted set. */
  bool has_accounts;
  struct cpu_time accounted; /* the cgroup's totals, as last read */
  double time_per_clock;     /* their growth then, divided by perf's clock */

  size_t count;
  struct cpu_counter on[];
};

static void fd_detach(struct engine *engine, struct meter *meter) {
  struct counters *counters = meter->backend;

  for (size_t c = 0; c < counters->count; c++)
    perf_close_group(counters->on[c].fds, engine->sets[meter->set].nr_opened);
  free(counters);
  meter->backend = NULL;
}

static int open_counters(struct engine *engine, struct meter *meter, int dir) {
  const struct cpus *cpus = engine->cpus;

  struct counters *counters = calloc(
      1, sizeof(*counters) + cpus->online.count * sizeof(struct cpu_counter));
  if (!counters)
    return -ENOMEM;
  meter->backend = counters;

  ARRAY_FOREACH (cpu, &cpus->online) {
    int status = set_open(&engine->sets[meter->set], cpu, dir,
                          counters->on[counters->count++].fds);
    if (status < 0) {
      fd_detach(engine, meter);
      return status;
    }
  }
  return 0;
}

/* Cgroup v1 does not say for how long, so there any task may have. */
static bool has_run_already(const struct tree *tree, int dir) {
  uint64_t used_us;
  char first;

  if (tree->version == 1)
    return file_read_short(dir, "tasks", &first, 1) == -EFBIG;
  return file_read_keyed(dir, "cpu.stat", "usage_usec", &used_us) == 0 &&
         used_us * NS_PER_US > MAX_MISSED;
}

/* The accounts cover every CPU, so they cannot serve if some are ignored. */
static int open_accounts(struct engine *engine, struct meter *meter,
                         bool newborn) {
  struct counters *counters = meter->backend;

  counters->time_per_clock = 1;
  meter->system_share = NAN;
  if (engine->cpus->ignored)
    return 0;

  /* On cgroup v1, its cgroup in cpuacct may be older, or be made later. */
  int status =
      newborn && engine->tree->version == 2
          ? 0
          : cpu_time_read(engine->tree, meter->cgroup, &counters->accounted);
  counters->has_accounts = status == 0 || newborn;
  return status == -ENOENT ? 0 : status;
}

static int fd_attach(struct engine *engine, struct meter *meter, bool newborn) {
  int dir = tree_open(engine->tree, meter->cgroup);
  if (dir < 0)
    return dir;

  int status = open_counters(engine, meter, dir);
  if (status == 0 && engine->sets[meter->set].accounted &&
      (status = open_accounts(engine, meter, newborn)) < 0)
    fd_detach(engine, meter);
  if (status == 0 &&
      (newborn ? has_run_already(engine->tree, dir) : engine_is_late(engine)))
    meter_mark_partial(engine, meter);
  close(dir);
  return status;
}

static int read_counter(struct engine *engine, struct meter *meter,
                        struct cpu_counter *counter, const struct cpu *cpu) {
  struct reading gained = {0};

  int status = perf_read_group(counter->fds, engine->sets[meter->set].nr_opened,
                               &counter->last, &gained);
  if (status == 0)
    meter_add(engine, meter, cpu, &gained);
  return status;
}

/*
 * A cgroup's accounts go with it. For its last interval there is only perf's
 * clock, which is corrected as much as it needed to be the time before.
 */
static int read_accounts(struct engine *engine, struct meter *meter) {
  struct counters *counters = meter->backend;
  struct cpu_time now, *last = &counters->accounted;
  double clock = (double)meter_enabled(engine, meter);

  int status = counters->has_accounts
                   ? cpu_time_read(engine->tree, meter->cgroup, &now)
                   : -ENOENT;
  if (status == 0 && now.total < last->total)
    return -ERANGE; /* cgroup v1 lets its owner reset it */
  if (status < 0 && status != -ENOENT)
    return status;

  /* On cgroup v1, the cgroup in cpuacct need not have the same tasks. */
  counters->has_accounts =
      status == 0 && (engine->tree->version == 2 || now.total > last->total ||
                      clock < MIN_COMPARED_NS);

  double ns = clock * counters->time_per_clock;
  if (counters->has_accounts) {
    ns = (double)(now.total - last->total);
    meter->cpu_time.user = now.user - last->user;
    meter->cpu_time.system = now.system - last->system;
    meter->system_share = isnan(meter->system_share) ? 0 : meter->system_share;
    counters->time_per_clock = clock < MIN_COMPARED_NS ? 1 : ns / clock;
    *last = now;
  } else if (!meter->cgroup->died) {
    meter->system_share = NAN;
  }
  meter->cpu_time.total = (uint64_t)llround(ns);
  meter_divide_cpu_time(engine, meter);
  return 0;
}

static void fd_collect(struct engine *engine) {
  struct meter *meter;

  TAILQ_FOREACH (meter, &engine->meters, link) {
    struct counters *counters = meter->backend;
    int status = 0;

    for (size_t c = 0; counters && c < counters->count && status == 0; c++)
      status = read_counter(engine, meter, &counters->on[c],
                            &engine->cpus->online.items[c]);
    if (counters && status == 0 && meter->active &&
        engine->sets[meter->set].accounted)
      status = read_accounts(engine, meter);
    /* Opened anew, so that no difference spans two intervals. */
    if (status < 0) {
      fd_detach(engine, meter);
      meter->failure = status;
      meter_mark_partial(engine, meter);
      engine->errors++;
    }
  }
}

static void fd_follow(struct engine *engine) {
  tree_follow(engine->tree);
}

static int fd_start(struct engine *engine, struct error *error) {
  (void)error;
  tree_watch(engine->tree);
  engine->fd = engine->tree->inotify;
  return 0;
}

const struct engine_ops fd_engine = {
    .name = "fd",
    .start = fd_start,
    .attach = fd_attach,
    .detach = fd_detach,
    .follow = fd_follow,
    .collect = fd_collect,
};
