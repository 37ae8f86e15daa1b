// SPDX-License-Identifier: MIT
/*
 * Shared counters: each event is opened once on each CPU, and slices.bpf.c
 * charges what it counts to the cgroup that ran. Here the rows are handed to
 * the meters of that cgroup and of its ancestors.
 */
#include "counters/backend.h"

#include "base/fd.h"
#include "counters/bpf_loader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Records of news for one call, so that a storm cannot keep us there. */
#define MAX_NEWS 50000

struct shared {
  struct bpf_programs programs;
  struct slices_config config;
  size_t first_word[SLICES_MAX_SETS];
  ARRAY(int) fds;     /* the events of all CPUs */
  int *closed_tables; /* by position among the online CPUs */
  bool counting;      /* the events are open on every CPU */
  bool flush_wanted;
  bool saw_stranger; /* a row of a cgroup that is not in the tree */
  bool controller_works;
  size_t news_seen;
  uint32_t news_lost;
  bool said_lost, said_news_lost;
};

static int on_news(void *data, void *record, size_t size) {
  struct engine *engine = data;
  struct shared *shared = engine->backend;
  const struct slices_news *news = record;

  (void)size;
  if (news->type == SLICES_FLUSH)
    shared->flush_wanted = true;
  else if (news->type == SLICES_MKDIR)
    tree_add(engine->tree, news->parent, news->id, news->name);
  else
    tree_kill(engine->tree, news->id);
  return ++shared->news_seen < MAX_NEWS ? 0 : -EAGAIN;
}

/* Returns false if some of the news is lost or still waiting. */
static bool read_news(struct engine *engine) {
  struct shared *shared = engine->backend;
  uint32_t lost = 0;

  shared->news_seen = 0;
  bool complete = ring_buffer__consume(shared->programs.news) >= 0;
  for (size_t i = 0; i < shared->programs.nr_cpus; i++)
    lost +=
        __atomic_load_n(&shared->programs.cpus[i].news_lost, __ATOMIC_RELAXED);
  if (lost == shared->news_lost)
    return complete;

  shared->news_lost = lost;
  engine->tree->stale = engine->blind = true;
  engine->errors++;
  log_once(&shared->said_news_lost, LOG_WARNING,
           "cgroups came and went faster than they could be followed; such "
           "intervals are withheld and counted in plugin-errors");
  return false;
}

static void charge_meters(struct engine *engine, const struct cgroup *cgroup,
                          const struct cpu *cpu, const __u64 *words) {
  const struct shared *shared = engine->backend;

  for (struct meter *meter = map_get(&engine->by_cgroup, cgroup->id); meter;
       meter = meter->next_of_cgroup) {
    struct reading difference;

    /* A set's words are laid out as a reading is. */
    memcpy(&difference, words + shared->first_word[meter->set],
           (2 + engine->sets[meter->set].size) * sizeof(*words));
    meter_add(engine, meter, cpu, &difference);
  }
}

static char *rows_of(const struct bpf_programs *programs, const struct cpu *cpu,
                     int table) {
  return programs->rows +
         (size_t)(2 * cpu->id + table) * programs->nr_rows * programs->row_size;
}

static void clear_table(struct bpf_programs *programs, const struct cpu *cpu,
                        int closed) {
  struct slices_table *table = &programs->cpus[cpu->id].tables[closed];

  memset(rows_of(programs, cpu, closed), 0, table->used * programs->row_size);
  *table = (struct slices_table){0};
}

static void read_table(struct engine *engine, const struct cpu *cpu,
                       int closed) {
  struct shared *shared = engine->backend;
  struct bpf_programs *programs = &shared->programs;
  struct slices_table *table = &programs->cpus[cpu->id].tables[closed];
  const char *rows = rows_of(programs, cpu, closed);

  for (size_t i = 0; i < table->used; i++) {
    const __u64 *row = (const void *)(rows + i * programs->row_size);
    const __u64 *words =
        row + offsetof(struct slices_row, words) / sizeof(*row);
    const struct cgroup *cgroup = tree_find(engine->tree, row[0]);

    /* Outside our mount, or the last gasp of a buried one. */
    shared->saw_stranger |= !cgroup;
    if (!cgroup && engine->tree->root && cgroup_is_root(engine->tree->root))
      cgroup = engine->tree->root;
    for (; cgroup; cgroup = cgroup->parent)
      charge_meters(engine, cgroup, cpu, words);
  }
  engine->switches_missed += table->missed;
  if (table->lost) {
    engine->blind = true;
    engine->errors++;
    log_once(&shared->said_lost, LOG_WARNING,
             "counts were lost on CPU %d, because its table filled up while "
             "cgperf could not run, or a counter failed; such intervals are "
             "withheld and counted in plugin-errors",
             cpu->id);
  }
  clear_table(programs, cpu, closed);
}

/* Returns the table that the CPU has left, or a negative errno. */
static int flush_cpu(const struct shared *shared, int cpu) {
  struct bpf_test_run_opts options = {
      .sz = sizeof(options), .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = (__u32)cpu};
  int status = bpf_prog_test_run_opts(shared->programs.fds[FD_FLUSH], &options);

  return status < 0 ? status : (int)(options.retval & 1);
}

/* News comes after the flush: then the cgroup of every row is known. */
static void drain(struct engine *engine) {
  struct shared *shared = engine->backend;
  const struct cpu *cpus = engine->cpus->online.items;
  size_t count = shared->counting ? engine->cpus->online.count : 0;

  shared->flush_wanted = false;
  for (size_t i = 0; i < count; i++)
    shared->closed_tables[i] = flush_cpu(shared, cpus[i].id);
  if (!read_news(engine) || engine->tree->stale)
    engine->blind = true;
  for (size_t i = 0; i < count; i++) {
    if (shared->closed_tables[i] >= 0) {
      read_table(engine, &cpus[i], shared->closed_tables[i]);
    } else {
      /* What stays in its table would swell the next interval. */
      engine->blind = engine->began_late = true;
      engine->errors++;
    }
  }
}

static void bpf_follow(struct engine *engine) {
  const struct shared *shared = engine->backend;

  read_news(engine);
  /* A drain can itself take the next request out of the ring. */
  for (int i = 0; i < 16 && shared->flush_wanted; i++)
    drain(engine);
}

/* The hooks, which were opened last, go first. */
static void close_events(struct shared *shared) {
  while (shared->fds.count > 0)
    fd_drop(&shared->fds.items[--shared->fds.count]);
  for (__u32 key = 0; key < shared->programs.nr_cpus * shared->config.nr_events;
       key++)
    bpf_map_delete_elem(shared->programs.fds[FD_EVENTS], &key);
  shared->counting = false;
}

static int open_sets(struct engine *engine, const struct cpu *cpu) {
  struct shared *shared = engine->backend;
  __u32 key = (__u32)cpu->id * shared->config.nr_events;

  if ((size_t)cpu->id >= shared->programs.nr_cpus)
    return -ENODEV;
  for (size_t s = 0; s < engine->nr_sets; s++) {
    const struct event_set *set = &engine->sets[s];
    int *fds = shared->fds.items + shared->fds.count;

    int status = set_open(set, cpu, -1, fds);
    shared->fds.count += set->size;
    for (size_t e = 0; e < set->size && status == 0; e++, key++)
      status = bpf_map_update_elem(shared->programs.fds[FD_EVENTS], &key,
                                   &fds[e], BPF_ANY);
    if (status < 0)
      return status;
  }
  return 0;
}

static int open_hook(struct shared *shared, const struct cpu *cpu) {
  struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                 .config = PERF_COUNT_SW_CGROUP_SWITCHES,
                                 .sample_period = 1,
                                 .disabled = 1};

  int fd = perf_open(&attr, cpu->id, -1, -1);
  if (fd < 0)
    return fd;
  shared->fds.items[shared->fds.count++] = fd;
  if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, shared->programs.fds[FD_ON_SWITCH]) ||
      ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
    return -errno;
  return 0;
}

/* Throws away both tables, which may hold differences across two counters. */
static int start_afresh(struct shared *shared, const struct cpu *cpu) {
  for (int i = 0; i < 2; i++) {
    int closed = flush_cpu(shared, cpu->id);
    if (closed < 0)
      return closed;
    clear_table(&shared->programs, cpu, closed);
  }
  return 0;
}

static int open_events(struct engine *engine) {
  struct shared *shared = engine->backend;

  close_events(shared);
  int status = array_reserve(&shared->fds, engine->cpus->online.count *
                                               (shared->config.nr_events + 1));
  ARRAY_FOREACH (cpu, &engine->cpus->online)
    if (status == 0)
      status = open_sets(engine, cpu);
  ARRAY_FOREACH (cpu, &engine->cpus->online)
    if (status == 0)
      status = open_hook(shared, cpu);
  ARRAY_FOREACH (cpu, &engine->cpus->online)
    if (status == 0)
      status = start_afresh(shared, cpu);
  if (status < 0)
    close_events(shared);
  shared->counting = status == 0;
  return status;
}

static int reopen_events(struct engine *engine) {
  int status = open_events(engine);

  engine->began_late = engine_is_late(engine);
  return status;
}

static void bpf_let_go(struct engine *engine) {
  close_events(engine->backend);
}

/* A stranger may be a child that could not be listed. */
static void spoil_above_opaque(struct engine *engine) {
  const struct cgroup *root = engine->tree->root;

  for (const struct cgroup *at = root; at; at = cgroup_next(at, root))
    for (const struct cgroup *up = at; at->opaque && up; up = up->parent)
      for (struct meter *meter = map_get(&engine->by_cgroup, up->id); meter;
           meter = meter->next_of_cgroup)
        meter_spoil(engine, meter);
}

static void bpf_collect(struct engine *engine) {
  struct shared *shared = engine->backend;

  if (shared->counting) {
    drain(engine);
    if (shared->saw_stranger && engine->tree->has_opaque)
      spoil_above_opaque(engine);
    shared->saw_stranger = false;
  } else if (!engine->paused) {
    engine->blind = true;
    engine->errors++;
    reopen_events(engine);
  }
}

/*
 * Some kernels give child cgroups no perf_event state until a controller is
 * enabled (ENOENT), and those without CONFIG_CGROUP_PERF never do (EINVAL). The
 * hook would then not fire, so ask once, as the fd engine would.
 */
static int bpf_attach(struct engine *engine, struct meter *meter,
                      bool newborn) {
  struct shared *shared = engine->backend;
  struct perf_event_attr attr = {
      .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = 1};

  (void)newborn;
  if (shared->controller_works || cgroup_is_root(meter->cgroup))
    return 0;
  int dir = tree_open(engine->tree, meter->cgroup);
  if (dir < 0)
    return 0;
  int fd = perf_open(&attr, engine->cpus->online.items[0].id, dir, -1);
  close(dir);
  if (fd == -ENOENT || fd == -EINVAL)
    return fd;
  shared->controller_works = fd >= 0;
  fd_drop(&fd);
  return 0;
}

static int lay_out(struct shared *shared, const struct engine *engine,
                   struct error *error) {
  struct slices_config *config = &shared->config;

  for (size_t s = 0; s < engine->nr_sets; s++) {
    __u32 size = (__u32)engine->sets[s].size;

    if (s == SLICES_MAX_SETS || config->nr_events + size > SLICES_MAX_EVENTS)
      return fail(error, E2BIG, "it takes at most %d groups and %d events",
                  SLICES_MAX_SETS, SLICES_MAX_EVENTS);
    shared->first_word[s] = config->nr_words;
    config->leaders |= 1ULL << config->nr_events;
    config->nr_events += size;
    config->nr_words += 2 + size;
  }
  return 0;
}

static int bpf_start(struct engine *engine, struct error *error) {
  struct shared plan = {0};

  if (engine->tree->version != 2)
    return fail(error, EOPNOTSUPP, "perf_event is on cgroup v1");
  int status = lay_out(&plan, engine, error);
  if (status < 0)
    return status;

  struct shared *shared = engine->backend = malloc(sizeof(*shared));
  if (!shared)
    return fail_errno(error, -ENOMEM);
  *shared = plan;
  status = bpf_load(&shared->programs, &shared->config, on_news, engine, error);
  if (status < 0)
    return status;

  shared->closed_tables = calloc(shared->programs.nr_cpus, sizeof(int));
  status = shared->closed_tables ? open_events(engine) : -ENOMEM;
  if (status < 0)
    return fail(error, -status, "cannot open the shared counters (%s)",
                strerror(-status));
  engine->fd = shared->programs.fds[FD_NEWS];
  return 0;
}

static void bpf_stop(struct engine *engine) {
  struct shared *shared = engine->backend;

  if (!shared)
    return;
  close_events(shared);
  bpf_unload(&shared->programs);
  free(shared->fds.items);
  free(shared->closed_tables);
  free(shared);
  engine->backend = NULL;
}

const struct engine_ops bpf_engine = {
    .name = "bpf",
    .start = bpf_start,
    .stop = bpf_stop,
    .attach = bpf_attach,
    .let_go = bpf_let_go,
    .reopen = reopen_events,
    .follow = bpf_follow,
    .collect = bpf_collect,
};
