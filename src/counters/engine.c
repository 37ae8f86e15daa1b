// SPDX-License-Identifier: MIT
/* The meters, their failures and CPU hotplug: what both backends share. */
#include "counters/backend.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

int engine_kind_parse(const char *text, enum engine_kind *ret,
                      struct error *error) {
  static const char *const names[] = {
      [ENGINE_AUTO] = "auto", [ENGINE_FD] = "fd", [ENGINE_BPF] = "bpf"};

  for (size_t i = 0; i < COUNT_OF(names); i++) {
    if (strcasecmp(text, names[i]) == 0) {
      *ret = (enum engine_kind)i;
      return 0;
    }
  }
  return fail(error, EINVAL, "unknown engine \"%s\"; allowed: auto, fd, bpf",
              text);
}

void meter_note(struct engine *engine, struct meter *meter) {
  if (!meter->noted)
    LIST_INSERT_HEAD(&engine->noted, meter, noted_link);
  meter->noted = true;
}

static void add_by_cpu(struct engine *engine, struct meter *meter,
                       const struct cpu *cpu,
                       const struct reading *difference) {
  if (!meter->by_cpu)
    meter->by_cpu = calloc(engine->cpus->online.count, sizeof(struct tally));
  if (meter->by_cpu)
    tally_add(&meter->by_cpu[cpu - engine->cpus->online.items], difference,
              engine->sets[meter->set].size);
  else
    meter->partial = true;
}

void meter_add(struct engine *engine, struct meter *meter,
               const struct cpu *cpu, const struct reading *difference) {
  if (difference->enabled == 0 ||
      !(engine->sets[meter->set].pmus >> cpu->pmu & 1))
    return;
  tally_add(&meter->tallies[cpu->pmu], difference,
            engine->sets[meter->set].size);
  if (engine->by_cpu)
    add_by_cpu(engine, meter, cpu, difference);
  if (!engine->sees_scheduler)
    meter->caches |= cpu->cache;
  meter->active = true;
  meter_note(engine, meter);
}

uint64_t meter_enabled(const struct engine *engine, const struct meter *meter) {
  uint64_t enabled = 0;

  for (size_t p = 0; p < engine->nr_tallies; p++)
    enabled += meter->tallies[p].enabled;
  return enabled;
}

void meter_divide_cpu_time(const struct engine *engine, struct meter *meter) {
  double ns = (double)meter->cpu_time.total;
  const struct event_set *set = &engine->sets[meter->set];
  uint64_t sampled = meter->cpu_time.user + meter->cpu_time.system;

  if (sampled)
    meter->system_share = (double)meter->cpu_time.system / (double)sampled;

  /* The first kind of core that ran gets it all. */
  for (struct tally *tally = meter->tallies;
       tally < meter->tallies + engine->nr_tallies; tally++) {
    if (!tally->enabled)
      continue;
    for (size_t i = 0; i < set->size; i++) {
      if (set->accounts[i] == ACCOUNT_CPU_TIME)
        tally->counts[i] = ns;
      else if (set->accounts[i] == ACCOUNT_SYSTEM_TIME)
        tally->counts[i] = ns * meter->system_share;
      else if (set->accounts[i] == ACCOUNT_USER_TIME)
        tally->counts[i] = ns * (1 - meter->system_share);
    }
    ns = 0;
  }
}

void meter_mark_partial(struct engine *engine, struct meter *meter) {
  meter->partial = true;
  meter_note(engine, meter);
}

bool engine_is_late(const struct engine *engine) {
  return clock_now() > engine->deadline;
}

static void report_failure(struct engine *engine, const struct meter *meter) {
  if (meter->failure == -EMFILE) {
    log_once(&engine->said_no_descriptors, LOG_WARNING,
             "out of descriptors, so some targets are left out; raise the hard "
             "limit (LimitNOFILE), or select fewer cgroups or groups");
  } else if (meter->failure != -ENOENT) {
    engine->errors++;
    log_once(&engine->said_failure, LOG_WARNING,
             "cannot count for the cgroup \"%s\" (%s); such failures are "
             "retried at each read and counted in plugin-errors",
             meter->cgroup->name,
             meter->failure == -EINVAL
                 ? "the kernel may lack CONFIG_CGROUP_PERF"
                 : strerror(-meter->failure));
  } else if (!tree_has_lost(engine->tree, meter->cgroup)) {
    engine->errors++;
    log_once(&engine->said_no_controller, LOG_WARNING,
             "the kernel cannot count for \"%s\" until some controller is "
             "enabled: echo +pids >%s/cgroup.subtree_control",
             meter->cgroup->name, engine->tree->mount_path);
  }
}

static void attach(struct engine *engine, struct meter *meter, bool newborn) {
  meter->failure = engine->paused ? -EAGAIN : 0;
  if (!engine->paused && engine->ops->attach)
    meter->failure = engine->ops->attach(engine, meter, newborn);
  if (meter->failure < 0)
    meter_mark_partial(engine, meter);
  if (meter->failure < 0 && !engine->paused)
    report_failure(engine, meter);
}

static void detach(struct engine *engine, struct meter *meter) {
  if (meter->failure == 0 && engine->ops->detach)
    engine->ops->detach(engine, meter);
  meter->failure = -EAGAIN;
}

struct meter *engine_acquire(struct engine *engine, struct cgroup *cgroup,
                             size_t set, bool newborn) {
  struct meter *first = map_get(&engine->by_cgroup, cgroup->id), *meter;

  for (meter = first; meter; meter = meter->next_of_cgroup) {
    if (meter->cgroup == cgroup && meter->set == set) {
      meter->users++;
      return meter;
    }
  }

  meter = calloc(1, sizeof(*meter) + engine->nr_tallies * sizeof(struct tally));
  if (!meter || map_put(&engine->by_cgroup, cgroup->id, meter) < 0) {
    free(meter);
    return NULL;
  }
  meter->cgroup = cgroup;
  meter->set = set;
  meter->users = 1;
  meter->next_of_cgroup = first;
  TAILQ_INSERT_TAIL(&engine->meters, meter, link);
  if (!newborn && !engine->at_boundary)
    meter_mark_partial(engine, meter);
  attach(engine, meter, newborn);
  return meter;
}

void engine_release(struct engine *engine, struct meter *meter) {
  if (!meter || --meter->users > 0)
    return;

  uint64_t id = meter->cgroup->id;
  struct meter *first = map_get(&engine->by_cgroup, id), **at = &first;
  while (*at != meter)
    at = &(*at)->next_of_cgroup;
  *at = meter->next_of_cgroup;
  if (first)
    map_put(&engine->by_cgroup, id, first);
  else
    map_remove(&engine->by_cgroup, id);

  detach(engine, meter);
  TAILQ_REMOVE(&engine->meters, meter, link);
  if (meter->noted)
    LIST_REMOVE(meter, noted_link);
  free(meter->by_cpu);
  free(meter);
}

void engine_follow(struct engine *engine) {
  engine->ops->follow(engine);
}

static void detach_all(struct engine *engine) {
  struct meter *meter;

  engine->interval_is_partial = true;
  TAILQ_FOREACH (meter, &engine->meters, link) {
    detach(engine, meter);
    meter_mark_partial(engine, meter);
  }
}

void engine_pause(struct engine *engine, bool wanted) {
  engine->pause_wanted = wanted;
  if (!wanted || engine->paused)
    return;
  engine->paused = true;
  detach_all(engine);
  if (engine->ops->close_shared)
    engine->ops->close_shared(engine);
}

/* Counts on a CPU that came or went are incomplete, and its events are dead. */
static bool cpus_changed(struct engine *engine) {
  int status = cpus_refresh(engine->cpus);
  if (status == 0)
    return false;
  engine->interval_is_partial = true;
  engine->errors++;
  if (status < 0)
    return false;

  log_message(LOG_NOTICE,
              "CPUs went offline or came online, so one interval of counters "
              "is withheld; %zu are online",
              engine->cpus->online.count);
  detach_all(engine);
  return true;
}

bool engine_collect(struct engine *engine) {
  bool resumes = engine->paused && !engine->pause_wanted;
  uint64_t now = clock_now();

  engine->deadline = now + (now - engine->collected) / 100;
  engine->collected = now;
  engine->ops->collect(engine);

  bool changed = cpus_changed(engine);
  engine->paused = engine->pause_wanted;
  if ((changed || resumes) && !engine->paused && engine->ops->reopen)
    engine->ops->reopen(engine);
  return changed;
}

void engine_reset(struct engine *engine) {
  struct meter *next;

  engine->interval_is_partial = engine->began_late || engine->paused;
  engine->began_late = false;
  engine->at_boundary = true;
  engine->missed_children = engine->tasks_moved = engine->waits_lost = false;
  ARRAY_FOREACH (cgroup, &engine->active) {
    (*cgroup)->active = false;
    (*cgroup)->caches = 0;
  }
  engine->active.count = engine->uncharged = 0;
  engine->ran = (struct task_totals){0};
  waits_clear(&engine->waits);
  for (struct meter *meter = LIST_FIRST(&engine->noted); meter; meter = next) {
    next = LIST_NEXT(meter, noted_link);
    memset(meter->tallies, 0, engine->nr_tallies * sizeof(struct tally));
    meter->active = false;
    meter->doubtful = meter->caches = 0;
    meter->cpu_time = (struct cpu_time){0};
    free(meter->by_cpu);
    meter->by_cpu = NULL;
    if (meter->failure == 0) {
      meter->partial = meter->noted = false;
      LIST_REMOVE(meter, noted_link);
    }
  }
}

/* Failed meters get another try, the oldest first. */
void engine_begin(struct engine *engine) {
  struct meter *meter =
      LIST_EMPTY(&engine->noted) ? NULL : TAILQ_FIRST(&engine->meters);
  bool exhausted = false;

  for (; meter; meter = TAILQ_NEXT(meter, link)) {
    if (meter->failure == 0)
      continue;
    if (exhausted) {
      meter->failure = -EMFILE;
      continue;
    }
    meter->partial = false;
    attach(engine, meter, false);
    exhausted = meter->failure == -EMFILE;
  }
  engine->at_boundary = false;
}

static int start(struct engine *engine, const struct engine_ops *ops,
                 struct error *error) {
  int status = ops->start(engine, error);

  if (status < 0) {
    if (ops->stop)
      ops->stop(engine);
    return status;
  }
  engine->ops = ops;
  engine->name = ops->name;
  return 0;
}

/* Activity alone only saves work, so it is never a reason to fail. */
static int start_either(struct engine *engine,
                        const struct engine_request *request,
                        struct error *error) {
  bool needed = request->nr_sets > 0 || request->waits;
  struct error cause;

  if (request->kind == ENGINE_FD || !(needed || request->activity)) {
    fail(&engine->why_not_bpf, EINVAL,
         "it needs the bpf engine, and the fd engine was chosen");
    return start(engine, &fd_engine, error);
  }

  int status = start(engine, &bpf_engine, &cause);
  if (status == 0)
    return 0;
  if (request->kind == ENGINE_BPF && needed) {
    *error = cause;
    return status;
  }
  fail(&engine->why_not_bpf, -status, "it needs BPF: %s", cause.text);
  log_message(LOG_NOTICE, "using the fd engine, because bpf cannot work: %s",
              cause.text);
  return start(engine, &fd_engine, error);
}

int engine_new(const struct engine_request *request, struct tree *tree,
               struct cpus *cpus, struct engine **ret, struct error *error) {
  struct engine *engine = malloc(sizeof(*engine));
  if (!engine)
    return fail_errno(error, -ENOMEM);
  *engine = (struct engine){.fd = -1,
                            .nr_tallies = cpus->nr_pmus ? cpus->nr_pmus : 1,
                            .wants_waits = request->waits,
                            .by_cpu = request->by_cpu,
                            .observer = request->observer,
                            .tree = tree,
                            .cpus = cpus,
                            .sets = request->sets,
                            .nr_sets = request->nr_sets};
  TAILQ_INIT(&engine->meters);

  int status = start_either(engine, request, error);
  if (status < 0) {
    free(engine);
    return status;
  }
  *ret = engine;
  return 0;
}

uint64_t engine_caches_used(const struct engine *engine,
                            const struct cgroup *cgroup) {
  unsigned all_pmus = (1U << engine->nr_tallies) - 1;

  if (engine->interval_is_partial || engine->missed_children)
    return CACHES_UNKNOWN;
  if (engine->sees_scheduler)
    return cgroup->caches | engine->cpus->ignored_caches;
  for (const struct meter *meter = map_get(&engine->by_cgroup, cgroup->id);
       meter; meter = meter->next_of_cgroup)
    if (!meter->partial && engine->sets[meter->set].pmus == all_pmus)
      return meter->caches | engine->cpus->ignored_caches;
  return CACHES_UNKNOWN;
}

const char *engine_why_no_waits(const struct engine *engine) {
  return engine->sees_scheduler
             ? "this kernel does not time the waits for a CPU; it needs "
               "CONFIG_SCHED_INFO, which CONFIG_SCHEDSTATS turns on"
             : engine->why_not_bpf.text;
}

void engine_free(struct engine *engine) {
  if (!engine)
    return;
  if (engine->ops->stop)
    engine->ops->stop(engine);
  map_done(&engine->by_cgroup);
  waits_done(&engine->waits);
  free(engine->active.items);
  free(engine);
}
