// SPDX-License-Identifier: MIT
#include "sched/programs.h"

#include "base/fd.h"
#include "bpf/load.h"
#include "sched/programs.skel.h"

#include <bpf/bpf.h>
#include <malloc.h>
#include <string.h>

#define NEEDS "Linux 5.13, CONFIG_DEBUG_INFO_BTF and CONFIG_FAIR_GROUP_SCHED"

/* The kernel sets some entries of an LRU map aside for each CPU. */
#define TASKS_OF_A_HOST 8192
#define TASKS_OF_A_CPU 512
#define UNWANTED_ENTRIES 4096
#define LRU_OF_A_CPU 128

enum descriptor {
  MAP_EVENTS,
  MAP_RECORDS,
  MAP_UNWANTED,
  PROGRAM_FLUSH,
  PROGRAM_SWITCH,
  PROGRAM_MIGRATE,
  PROGRAM_NOTE_TASK,
  LINK_MOVE,
  LINK_MKDIR,
  LINK_RMDIR,
  LINK_SWITCH, /* these two exist only while measuring */
  LINK_MIGRATE,
  LINK_FORK, /* only if arrivals are reported */
  NR_DESCRIPTORS,
};

struct programs {
  struct sched_config config;
  int fds[NR_DESCRIPTORS];
  struct bpf_array cpus, tables[NR_TABLE_KINDS];
  struct ring_buffer *records;
  bool times_waits;
};

static __u32 rows_for(__u32 nr_cpus) {
  __u32 rows = SCHED_MAX_ROWS;

  while (rows > SCHED_MIN_ROWS && rows * nr_cpus > SCHED_ROWS_OF_ALL_CPUS)
    rows /= 2;
  return rows;
}

/* A map cannot be empty, so one that is not needed gets a single entry. */
static int set_entries(struct bpf_map *map, __u32 count) {
  return bpf_map__set_max_entries(map, count ? count : 1);
}

static int configure(struct sched_bpf *skeleton, struct sched_config *config) {
  int possible = libbpf_num_possible_cpus();
  if (possible < 0)
    return possible;

  __u32 nr_cpus = (__u32)possible;
  config->nr_rows = rows_for(nr_cpus);
  skeleton->rodata->config = *config;

  __u32 rows = 2 * nr_cpus * config->nr_rows;
  __u32 waits = config->times_waits ? rows * SCHED_WAIT_ROWS_PER_ROW : 0;
  if (set_entries(skeleton->maps.cpus, nr_cpus) ||
      set_entries(skeleton->maps.events, nr_cpus * config->nr_events) ||
      set_entries(skeleton->maps.tasks,
                  TASKS_OF_A_HOST + nr_cpus * TASKS_OF_A_CPU) ||
      set_entries(skeleton->maps.unwanted_sets,
                  config->nr_events ? UNWANTED_ENTRIES + nr_cpus * LRU_OF_A_CPU
                                    : 0) ||
      set_entries(skeleton->maps.wait_rows, waits) ||
      set_entries(skeleton->maps.cgroup_rows, rows))
    return -EINVAL;
  return bpf_map__set_value_size(skeleton->maps.cgroup_rows,
                                 (__u32)CGROUP_ROW_SIZE(config->nr_words));
}

static int attach(const struct bpf_program *program, const char *tracepoint) {
  return bpf_attach(bpf_program__fd(program), tracepoint);
}

static int take_over(struct programs *programs,
                     const struct sched_bpf *skeleton) {
  int *fds = programs->fds;

  fds[MAP_EVENTS] = bpf_keep_map(skeleton->maps.events);
  fds[MAP_RECORDS] = bpf_keep_map(skeleton->maps.records);
  fds[MAP_UNWANTED] = bpf_keep_map(skeleton->maps.unwanted_sets);
  fds[PROGRAM_FLUSH] = bpf_keep_program(skeleton->progs.flush);
  fds[PROGRAM_SWITCH] = bpf_keep_program(skeleton->progs.on_switch);
  fds[PROGRAM_MIGRATE] = bpf_keep_program(skeleton->progs.on_migrate);
  fds[PROGRAM_NOTE_TASK] = bpf_keep_program(skeleton->progs.note_task);
  fds[LINK_MOVE] = attach(skeleton->progs.on_move, "cgroup_attach_task");
  fds[LINK_RMDIR] = attach(skeleton->progs.on_rmdir, "cgroup_rmdir");
  fds[LINK_MKDIR] = attach(skeleton->progs.on_mkdir, "cgroup_mkdir");
  for (int i = 0; i < LINK_SWITCH; i++)
    if (fds[i] < 0)
      return fds[i];
  if (programs->config.reports_arrivals &&
      (fds[LINK_FORK] = attach(skeleton->progs.on_fork, "sched_process_fork")) <
          0)
    return fds[LINK_FORK];

  int status = bpf_array_map(&programs->cpus, skeleton->maps.cpus);
  if (status == 0)
    status = bpf_array_map(&programs->tables[TABLE_CGROUPS],
                           skeleton->maps.cgroup_rows);
  if (status == 0)
    status =
        bpf_array_map(&programs->tables[TABLE_WAITS], skeleton->maps.wait_rows);
  return status;
}

static int load(struct programs *programs, struct error *error) {
  struct sched_bpf *skeleton = sched_bpf__open();
  if (!skeleton)
    return fail_errno(error, -errno);

  int status = configure(skeleton, &programs->config);
  if (status < 0)
    fail_errno(error, status);
  else
    status = bpf_load(skeleton->skeleton, NEEDS, error);
  if (status == 0 && (status = take_over(programs, skeleton)) < 0)
    fail(error, -status, "cannot attach the programs (%s)", strerror(-status));
  sched_bpf__destroy(skeleton);
  malloc_trim(0); /* libbpf has read the kernel's BTF, which is megabytes */
  return status;
}

bool programs_need_clocks(void) {
  return !bpf_has_helper(BPF_FUNC_perf_event_read_value);
}

int programs_new(struct sched_config config, record_handler *on_record,
                 void *data, struct programs **ret, struct error *error) {
  struct programs *programs = calloc(1, sizeof(*programs));
  if (!programs)
    return fail_errno(error, -ENOMEM);
  programs->config = config;
  for (int i = 0; i < NR_DESCRIPTORS; i++)
    programs->fds[i] = -1;

  int status = load(programs, error);
  if (status == 0) {
    programs->records =
        ring_buffer__new(programs->fds[MAP_RECORDS], on_record, data, NULL);
    status = programs->records ? 0 : fail_errno(error, -errno);
  }
  if (status < 0) {
    programs_free(programs);
    return status;
  }
  *ret = programs;
  return 0;
}

void programs_free(struct programs *programs) {
  if (!programs)
    return;
  ring_buffer__free(programs->records);
  for (int i = NR_DESCRIPTORS; i-- > 0;)
    fd_drop(&programs->fds[i]);
  bpf_array_unmap(&programs->cpus);
  for (int kind = 0; kind < NR_TABLE_KINDS; kind++)
    bpf_array_unmap(&programs->tables[kind]);
  free(programs);
}

int programs_fd(const struct programs *programs) {
  return programs->fds[MAP_RECORDS];
}

bool programs_read_records(struct programs *programs) {
  return ring_buffer__consume(programs->records) >= 0;
}

uint64_t programs_records_lost(const struct programs *programs) {
  uint64_t lost = 0;

  for (size_t i = 0; i < programs->cpus.count; i++) {
    const struct cpu_state *cpu = bpf_array_at(&programs->cpus, i);

    lost += __atomic_load_n(&cpu->records_lost, __ATOMIC_RELAXED);
  }
  return lost;
}

int programs_set_event(struct programs *programs, int cpu, size_t index,
                       int fd) {
  __u32 key = (__u32)cpu * programs->config.nr_events + (__u32)index;

  return bpf_map_update_elem(programs->fds[MAP_EVENTS], &key, &fd, BPF_ANY);
}

int programs_set_unwanted(struct programs *programs, uint64_t cgroup,
                          uint64_t sets) {
  int map = programs->fds[MAP_UNWANTED];

  return sets ? bpf_map_update_elem(map, &cgroup, &sets, BPF_ANY)
              : bpf_map_delete_elem(map, &cgroup);
}

/* Returns the program's answer, or a negative errno. */
static int run_flush(const struct programs *programs, int cpu, __u64 request) {
  struct bpf_test_run_opts options = {.sz = sizeof(options),
                                      .ctx_in = &request,
                                      .ctx_size_in = sizeof(request),
                                      .flags = BPF_F_TEST_RUN_ON_CPU,
                                      .cpu = (__u32)cpu};

  if ((size_t)cpu >= programs->cpus.count)
    return -ENODEV;
  int status = bpf_prog_test_run_opts(programs->fds[PROGRAM_FLUSH], &options);
  return status < 0 ? status : (int)options.retval;
}

int programs_flush(struct programs *programs, int cpu) {
  int answer = run_flush(programs, cpu, FLUSH_TABLES);

  return answer < 0 ? answer : answer & FLUSHED_SIDE;
}

int programs_start(struct programs *programs, int cpu) {
  int *fds = programs->fds;

  fds[LINK_SWITCH] = bpf_attach(fds[PROGRAM_SWITCH], NULL);
  if (fds[LINK_SWITCH] < 0)
    return fds[LINK_SWITCH];
  fds[LINK_MIGRATE] = bpf_attach(fds[PROGRAM_MIGRATE], NULL);
  if (fds[LINK_MIGRATE] < 0)
    return fds[LINK_MIGRATE];

  int answer = run_flush(programs, cpu, FLUSH_AND_FORGET_TASKS);
  if (answer < 0)
    return answer;
  programs->times_waits = answer & FLUSHED_TIMES_WAITS;
  return bpf_iterate(fds[PROGRAM_NOTE_TASK]);
}

/* Either side may have rows from before, so both are thrown away. */
int programs_begin_on(struct programs *programs, int cpu) {
  for (int i = 0; i < 2; i++) {
    int side = programs_flush(programs, cpu);
    if (side < 0)
      return side;
    programs_take(programs, cpu, side, NULL);
  }
  return 0;
}

void programs_stop(struct programs *programs) {
  fd_drop(&programs->fds[LINK_MIGRATE]);
  fd_drop(&programs->fds[LINK_SWITCH]);
  for (__u32 key = 0; key < programs->cpus.count * programs->config.nr_events;
       key++)
    bpf_map_delete_elem(programs->fds[MAP_EVENTS], &key);
}

bool programs_time_waits(const struct programs *programs) {
  return programs->times_waits;
}

struct table_side programs_take(struct programs *programs, int cpu, int side,
                                const struct row_reader *reader) {
  struct cpu_state *state = bpf_array_at(&programs->cpus, (size_t)cpu);
  struct table_side had = state->sides[side];

  for (int kind = 0; kind < NR_TABLE_KINDS; kind++) {
    const struct bpf_array *tables = &programs->tables[kind];
    size_t size = tables->count / programs->cpus.count / 2;
    size_t index = had.newest[kind];

    for (__u32 i = 0; i < had.used[kind]; i++) {
      void *row = bpf_array_at(tables, (size_t)(2 * cpu + side) * size + index);

      if (reader && kind == TABLE_CGROUPS)
        reader->cgroup_row(reader->data, row);
      else if (reader)
        reader->wait_row(reader->data, row);
      index = ((const struct row_key *)row)->older;
      memset(row, 0, tables->value_size);
    }
  }
  state->sides[side] = (struct table_side){0};
  return had;
}
