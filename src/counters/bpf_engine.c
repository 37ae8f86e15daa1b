// SPDX-License-Identifier: MIT
/*
 * Counts at the scheduler's switch, with the programs in sched/. Each perf
 * event is opened once on each CPU, and the programs charge what it counts to
 * the cgroup that ran. Here their rows are handed to the meters of that cgroup
 * and of its ancestors.
 */
#include "counters/backend.h"

#include "base/confinement.h"
#include "base/fd.h"
#include "sched/programs.h"

#include <stdlib.h>
#include <string.h>

/*
 * One call handles this many records at most, so a storm cannot keep us there.
 */
#define MAX_RECORDS 50000

/* Where the programs keep a set that has perf events. */
struct set_position {
  size_t first_event; /* among a CPU's */
  size_t first_word;  /* in a row */
  uint64_t bit;       /* in `leaders` */
};

struct shared {
  struct programs *programs;
  ARRAY(struct set_position) positions; /* of each set */
  uint64_t leaders;
  bool has_clocks;       /* see programs_need_clocks() */
  bool any_unwanted;     /* some set is left unread for some cgroup */
  ARRAY(int) fds;        /* the events of all CPUs */
  ARRAY(int) flushed;    /* what programs_flush() gave for each online CPU */
  const struct cpu *cpu; /* whose rows are being read */
  bool counting;         /* on every CPU */
  bool flush_wanted;
  bool saw_unknown; /* a row of a cgroup that is not in the tree */
  bool out_of_memory;
  size_t records_seen;
  uint64_t records_lost;
  bool said_lost, said_records_lost;
};

static int on_record(void *data, void *bytes, size_t size) {
  struct engine *engine = data;
  struct shared *shared = engine->backend;
  const struct sched_record *record = bytes;

  (void)size;
  engine->tasks_moved |= record->type == RECORD_MOVE;
  if (record->type == RECORD_FLUSH || record->type == RECORD_MOVE)
    shared->flush_wanted = true;
  else if (record->type == RECORD_MKDIR)
    tree_add(engine->tree, record->parent, record->id, record->name);
  else if (record->type == RECORD_ARRIVAL)
    tree_note_arrival(engine->tree, record->id);
  else
    tree_kill(engine->tree, record->id);
  return ++shared->records_seen < MAX_RECORDS ? 0 : -EAGAIN;
}

/* Returns false if some records are lost, or are still waiting. */
static bool read_records(struct engine *engine) {
  struct shared *shared = engine->backend;

  shared->records_seen = 0;
  bool complete = programs_read_records(shared->programs);
  uint64_t lost = programs_records_lost(shared->programs);
  if (lost == shared->records_lost)
    return complete;

  shared->records_lost = lost;
  engine->tree->stale = engine->interval_is_partial = true;
  engine->errors++;
  log_once(&shared->said_records_lost, LOG_WARNING,
           "cgroups came and went faster than they could be followed; such "
           "intervals are withheld and counted in plugin-errors");
  return false;
}

static void charge_accounts(struct engine *engine, struct meter *meter,
                            const struct task_totals *ran) {
  const struct shared *shared = engine->backend;
  const struct event_set *set = &engine->sets[meter->set];
  const uint64_t gained[NR_ACCOUNTS] = {[ACCOUNT_CPU_TIME] = ran->runtime,
                                        [ACCOUNT_SWITCHES] = ran->switches,
                                        [ACCOUNT_MIGRATIONS] = ran->migrations,
                                        [ACCOUNT_FAULTS] = ran->faults};
  struct reading difference = {0};

  /* The runtime moves only at ticks and switches, and faults at any time. */
  for (size_t i = 0; i < set->size; i++) {
    difference.counts[i] = gained[set->accounts[i]];
    if (difference.counts[i])
      difference.enabled = difference.running = ran->runtime ? ran->runtime : 1;
  }
  meter_add(engine, meter, shared->cpu, &difference);
  meter->cpu_time.total += ran->runtime;
  meter->cpu_time.user += ran->user;
  meter->cpu_time.system += ran->system;
}

static void charge_counters(struct engine *engine, struct meter *meter,
                            const struct cgroup_row *row) {
  const struct shared *shared = engine->backend;
  const struct set_position *position = &shared->positions.items[meter->set];
  const __u64 *words = row->words;
  struct reading difference;

  /* The programs skipped this set, because the meter did not exist yet. */
  if (row->unread & position->bit) {
    meter->doubtful += row->ran.runtime;
    return;
  }

  /* A set's words are laid out as a reading is. */
  memcpy(&difference, words + position->first_word,
         (2 + engine->sets[meter->set].size) * sizeof(*words));
  meter_add(engine, meter, shared->cpu, &difference);
}

static void charge_meter(struct engine *engine, struct meter *meter,
                         const struct cgroup_row *row) {
  bool accounted = engine->sets[meter->set].accounted;

  if (accounted)
    charge_accounts(engine, meter, &row->ran);
  else
    charge_counters(engine, meter, row);
  meter->doubtful += accounted ? row->uncharged : row->doubtful;
  if (meter->doubtful)
    meter_note(engine, meter);
}

static void add_wait(struct engine *engine, struct wait_sum sum) {
  engine->waits_lost |= waits_add(&engine->waits, sum) < 0;
}

static void take_wait_row(void *data, const struct wait_row *row) {
  add_wait(data, (struct wait_sum){row->key.cgroup, row->key.detail, row->ns,
                                   row->key.count});
}

/*
 * Tells the programs which sets they need not read for this cgroup. If that
 * fails, it is tried again at the cgroup's next row.
 */
static void update_unwanted(struct engine *engine, const struct cgroup_row *row,
                            uint64_t wanted) {
  struct shared *shared = engine->backend;
  const struct cgroup *cgroup = tree_find(engine->tree, row->key.cgroup);
  uint64_t unwanted = shared->leaders & ~wanted;

  if (!cgroup || cgroup->died || !row->ran.runtime || unwanted == row->unread)
    return;
  programs_set_unwanted(shared->programs, cgroup->id, unwanted);
  shared->any_unwanted |= unwanted != 0;
}

/* A cgroup that is running now learns of the change at the flush. */
static int want_counts(struct engine *engine, struct meter *meter,
                       bool newborn) {
  struct shared *shared = engine->backend;
  const struct cgroup *top = meter->cgroup;

  (void)newborn;
  if (!shared->any_unwanted || engine->sets[meter->set].accounted || top->died)
    return 0;
  for (const struct cgroup *at = top; at; at = cgroup_next(at, top))
    shared->flush_wanted |=
        programs_set_unwanted(shared->programs, at->id, 0) == 0;
  return 0;
}

static void charge_host(struct engine *engine, const struct cgroup_row *row) {
  engine->ran.runtime += row->ran.runtime;
  engine->ran.user += row->ran.user;
  engine->ran.system += row->ran.system;
  engine->ran.switches += row->ran.switches;
  engine->ran.migrations += row->ran.migrations;
  engine->ran.faults += row->ran.faults;
  engine->uncharged += row->uncharged;
}

static void take_cgroup_row(void *data, const struct cgroup_row *row) {
  struct engine *engine = data;
  struct shared *shared = engine->backend;
  const uint64_t totals[NR_WAIT_TOTALS] = {[WAIT_RUNNING] = row->ran.runtime,
                                           [WAIT_WAITING] = row->waiting,
                                           [WAIT_UNEXPLAINED] =
                                               row->unexplained,
                                           [WAIT_LIMITED] = row->limited};
  uint64_t wanted = 0;

  for (uint64_t i = 0; engine->times_waits && i < NR_WAIT_TOTALS; i++)
    if (totals[i])
      add_wait(engine, (struct wait_sum){row->key.cgroup, DETAIL_TOTAL + i,
                                         totals[i], 0});

  charge_host(engine, row);
  shared->saw_unknown |= !tree_find(engine->tree, row->key.cgroup);
  for (struct cgroup *at = tree_find_or_root(engine->tree, row->key.cgroup); at;
       at = at->parent) {
    if (!at->active && array_push(&engine->active, at) < 0)
      shared->out_of_memory = true;
    else
      at->active = true;
    at->caches |= at->active ? shared->cpu->cache : 0;
    for (struct meter *meter = map_get(&engine->by_cgroup, at->id); meter;
         meter = meter->next_of_cgroup) {
      charge_meter(engine, meter, row);
      wanted |= shared->positions.items[meter->set].bit;
    }
  }
  update_unwanted(engine, row, wanted);
}

static void read_tables(struct engine *engine, const struct cpu *cpu,
                        int side) {
  const struct row_reader reader = {take_cgroup_row, take_wait_row, engine};
  struct shared *shared = engine->backend;

  shared->cpu = cpu;
  shared->out_of_memory = false;
  struct table_side had =
      programs_take(shared->programs, cpu->id, side, &reader);
  engine->switches_missed += had.missed;
  engine->waits_lost |= had.lost[TABLE_WAITS] > 0;
  if (!had.lost[TABLE_CGROUPS] && !shared->out_of_memory)
    return;
  engine->interval_is_partial = true;
  engine->errors++;
  log_once(&shared->said_lost, LOG_WARNING,
           "counts were lost on CPU %d, because %s; such intervals are "
           "withheld and counted in plugin-errors",
           cpu->id,
           had.lost[TABLE_CGROUPS]
               ? "its table filled up while cgperf could not run, or a "
                 "counter failed"
               : "memory ran out");
}

/*
 * Records are read after the flush, so that the cgroup of every row is known.
 */
static void drain(struct engine *engine) {
  struct shared *shared = engine->backend;
  const struct cpu *cpus = engine->cpus->online.items;
  size_t count = shared->counting ? engine->cpus->online.count : 0;
  int *sides = shared->flushed.items;

  shared->flush_wanted = false;
  for (size_t i = 0; i < count; i++)
    sides[i] = programs_flush(shared->programs, cpus[i].id);
  if (!read_records(engine) || engine->tree->stale)
    engine->interval_is_partial = true;
  for (size_t i = 0; i < count; i++) {
    if (sides[i] >= 0) {
      read_tables(engine, &cpus[i], sides[i]);
    } else {
      /* What stays in its table would swell the next interval. */
      engine->interval_is_partial = engine->began_late = true;
      engine->errors++;
    }
  }
}

static void bpf_follow(struct engine *engine) {
  const struct shared *shared = engine->backend;

  read_records(engine);
  /* A drain can itself take the next request out of the ring. */
  for (int i = 0; i < 16 && shared->flush_wanted; i++)
    drain(engine);
}

static void stop_counting(struct engine *engine) {
  struct shared *shared = engine->backend;

  programs_stop(shared->programs);
  while (shared->fds.count > 0)
    fd_drop(&shared->fds.items[--shared->fds.count]);
  shared->counting = false;
}

static int open_sets(struct engine *engine, const struct cpu *cpu) {
  struct shared *shared = engine->backend;

  for (const struct event_set *set = engine->sets;
       set < engine->sets + engine->nr_sets; set++) {
    if (set->accounted)
      continue;
    size_t count = set->size + shared->has_clocks;
    if (array_reserve(&shared->fds, count) < 0)
      return -ENOMEM;

    size_t first = shared->positions.items[set - engine->sets].first_event;
    int *fds = shared->fds.items + shared->fds.count;
    int status = shared->has_clocks ? set_open_with_clock(set, cpu, fds)
                                    : set_open(set, cpu, -1, fds);
    shared->fds.count += count;
    /* A clock is opened last, and read first. */
    for (size_t e = 0; e < count && status == 0; e++)
      status =
          programs_set_event(shared->programs, cpu->id,
                             first + (e + shared->has_clocks) % count, fds[e]);
    if (status < 0)
      return status;
  }
  return 0;
}

static int start_counting(struct engine *engine) {
  struct shared *shared = engine->backend;
  const struct cpus *cpus = engine->cpus;

  stop_counting(engine);
  int status = array_reserve(&shared->flushed, cpus->online.count);
  ARRAY_FOREACH (cpu, &cpus->online)
    if (status == 0)
      status = open_sets(engine, cpu);
  if (status == 0)
    status = programs_start(shared->programs, cpus->online.items[0].id);
  ARRAY_FOREACH (cpu, &cpus->online)
    if (status == 0)
      status = programs_begin_on(shared->programs, cpu->id);
  if (status < 0)
    stop_counting(engine);
  shared->counting = status == 0;
  return status;
}

static int restart_counting(struct engine *engine) {
  int status = start_counting(engine);

  engine->began_late = engine_is_late(engine);
  return status;
}

/* A cgroup that is not in the tree may be a child that could not be listed. */
static void withhold_above_unlisted(struct engine *engine) {
  const struct cgroup *root = engine->tree->root;

  engine->missed_children = true;
  for (const struct cgroup *at = root; at; at = cgroup_next(at, root))
    for (const struct cgroup *up = at; at->children_unknown && up;
         up = up->parent)
      for (struct meter *meter = map_get(&engine->by_cgroup, up->id); meter;
           meter = meter->next_of_cgroup)
        meter_mark_partial(engine, meter);
}

static void finish_meters(struct engine *engine) {
  struct meter *meter;

  LIST_FOREACH (meter, &engine->noted, noted_link) {
    double enabled = (double)meter_enabled(engine, meter);

    meter->partial |= (double)meter->doubtful > MAX_DOUBTFUL * enabled;
    if (engine->sets[meter->set].accounted)
      meter_divide_cpu_time(engine, meter);
  }
}

static void bpf_collect(struct engine *engine) {
  struct shared *shared = engine->backend;

  if (shared->counting) {
    drain(engine);
    finish_meters(engine);
    if (shared->saw_unknown && engine->tree->has_unknown_children)
      withhold_above_unlisted(engine);
    shared->saw_unknown = false;
  } else if (!engine->paused) {
    engine->interval_is_partial = true;
    engine->errors++;
    restart_counting(engine);
  }
}

/*
 * At a switch, the time between reading a set and the end of the program goes
 * to the next cgroup. CPI shows that most, so the first group is read last.
 */
static int lay_out(struct engine *engine, struct sched_config *config,
                   struct error *error) {
  struct shared *shared = engine->backend;

  if (array_reserve(&shared->positions, engine->nr_sets) < 0)
    return fail_errno(error, -ENOMEM);
  shared->positions.count = engine->nr_sets;
  for (size_t s = engine->nr_sets; s-- > 0;) {
    __u32 size = (__u32)engine->sets[s].size;

    shared->positions.items[s] =
        (struct set_position){config->nr_events, config->nr_words, 0};
    if (engine->sets[s].accounted)
      continue;
    if (__builtin_popcountll(config->leaders) == SCHED_MAX_SETS ||
        config->nr_events + size + config->has_clocks > SCHED_MAX_EVENTS)
      return fail(error, E2BIG, "it takes at most %d groups and %d events",
                  SCHED_MAX_SETS, SCHED_MAX_EVENTS);
    shared->positions.items[s].bit = 1ULL << config->nr_events;
    shared->leaders = config->leaders |= shared->positions.items[s].bit;
    config->nr_events += size + config->has_clocks;
    config->nr_words += 2 + size;
  }
  return 0;
}

static int bpf_start(struct engine *engine, struct error *error) {
  struct sched_config config = {.times_waits = engine->wants_waits,
                                .observer = (__u32)engine->observer,
                                .reports_arrivals =
                                    engine->tree->notes_arrivals};

  if (engine->tree->version != 2)
    return fail(error, EOPNOTSUPP, "perf_event is on cgroup v1");
  struct shared *shared = engine->backend = calloc(1, sizeof(*shared));
  if (!shared)
    return fail_errno(error, -ENOMEM);

  config.has_clocks = shared->has_clocks = programs_need_clocks();
  int status = lay_out(engine, &config, error);
  if (status == 0)
    status = programs_new(config, on_record, engine, &shared->programs, error);
  if (status == -EPERM)
    confinement_explain(engine->cpus->host, "load BPF", error);
  if (status < 0)
    return status;
  status = start_counting(engine);
  if (status < 0)
    return fail(error, -status, "cannot start counting (%s)",
                strerror(-status));

  engine->fd = programs_fd(shared->programs);
  engine->sees_scheduler = true;
  engine->times_waits = programs_time_waits(shared->programs);
  return 0;
}

static void bpf_stop(struct engine *engine) {
  struct shared *shared = engine->backend;

  if (!shared)
    return;
  if (shared->programs)
    stop_counting(engine);
  programs_free(shared->programs);
  free(shared->positions.items);
  free(shared->fds.items);
  free(shared->flushed.items);
  free(shared);
  engine->backend = NULL;
}

const struct engine_ops bpf_engine = {
    .name = "bpf",
    .start = bpf_start,
    .stop = bpf_stop,
    .attach = want_counts,
    .close_shared = stop_counting,
    .reopen = restart_counting,
    .follow = bpf_follow,
    .collect = bpf_collect,
};
