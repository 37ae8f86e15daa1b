// SPDX-License-Identifier: MIT
/* Charges shared counters to cgroups. slices.h describes the tables. */
#include "counters/slices.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define MAX_PROBES 8
#define MAX_ERRNO 4095

/* The few kernel fields that we use; libbpf finds their offsets. */
#pragma clang attribute push(__attribute__((preserve_access_index)),           \
                             apply_to = record)
struct kernfs_node {
  const char *name;
  __u64 id;
};
struct cgroup_root {
  int hierarchy_id;
};
struct cgroup_subsys_state {
  struct cgroup *cgroup;
  struct cgroup_subsys_state *parent;
};
struct cgroup {
  struct cgroup_subsys_state self;
  struct kernfs_node *kn;
  struct cgroup_root *root;
};
struct list_head {
  struct list_head *next;
};
struct css_set {
  struct cgroup *dfl_cgrp;
  struct list_head mg_node;
};
struct rq {
  struct task_struct *curr;
};
struct cfs_rq {
  struct rq *rq;
};
struct sched_entity {
  __u64 sum_exec_runtime, prev_sum_exec_runtime;
  struct cfs_rq *cfs_rq;
};
struct signal_struct {
  int nr_threads;
};
struct task_struct {
  struct sched_entity se;
  struct css_set *cgroups;
  struct signal_struct *signal;
};
#pragma clang attribute pop

/* Of the cgroup tracepoints; only a move has the last two. */
struct tracepoint_arguments {
  struct cgroup *cgroup;
  const char *path;
  struct task_struct *task;
  __u64 whole_process;
};

const volatile struct slices_config config = {0};

__u64 moves; /* of tasks that may run on any CPU */

/* User space sizes these three. */
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(int));
} events SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct slices_cpu));
} cpus SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct slices_row));
} rows SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 20);
} news SEC(".maps");

static __always_inline struct slices_cpu *this_cpu(void) {
  __u32 id = bpf_get_smp_processor_id();

  return bpf_map_lookup_elem(&cpus, &id);
}

static __always_inline struct slices_row *row_at(__u32 table, __u32 index) {
  __u32 key = (2 * bpf_get_smp_processor_id() + table) * config.nr_rows + index;

  return bpf_map_lookup_elem(&rows, &key);
}

static __always_inline void tell(const void *record, __u64 size) {
  struct slices_cpu *cpu = this_cpu();

  if (bpf_ringbuf_output(&news, (void *)record, size, 0) && cpu)
    __sync_fetch_and_add(&cpu->news_lost, 1);
}

static __always_inline void ask_for_flush(void) {
  __u64 type = SLICES_FLUSH;

  tell(&type, sizeof(type));
}

/*
 * The row of the open slice, or -1. A hint counts only if its row points back
 * at it. When probing fails a cgroup gets a second row, which does no harm:
 * rows are added up. User space zeroes the rows that it has read.
 *
 * This and charge_slice() are global, so that the verifier checks them only
 * once.
 */
__noinline int find_row(void) {
  struct slices_cpu *cpu = this_cpu();
  if (!cpu)
    return -1;

  __u32 active = cpu->active & 1, used = cpu->tables[active].used;
  __u32 home = (__u32)(cpu->owner * 0x9e3779b97f4a7c15ULL >> 32), hint = 0;
  struct slices_row *row;

  for (__u32 probe = 0; probe < MAX_PROBES; probe++) {
    hint = (home + probe) % SLICES_HINTS;
    __u32 index = cpu->hints[hint];
    row = index < used ? row_at(active, index) : NULL;
    if (!row || row->hint != hint)
      break;
    if (row->cgroup == cpu->owner)
      return (int)index;
  }

  row = used < config.nr_rows ? row_at(active, used) : NULL;
  if (!row)
    return -1;
  row->cgroup = cpu->owner;
  row->hint = hint;
  cpu->hints[hint] = (__u16)used;
  cpu->tables[active].used = used + 1;
  if (used == config.nr_rows / 2)
    ask_for_flush();
  return (int)used;
}

static __always_inline void
charge(struct slices_cpu *cpu, struct slices_row *row, __u32 word, __u64 now) {
  if (word >= SLICES_MAX_WORDS || word >= config.nr_words)
    return;
  if (row)
    row->words[word] += now - cpu->last[word];
  cpu->last[word] = now;
}

/*
 * The kernel tells of a move when it is over. By then a controller, such as
 * cpuset, may have taken the task off its CPU.
 */
static __always_inline bool current_is_moving(void) {
  const struct task_struct *task = bpf_get_current_task_btf();
  const struct list_head *migration = &task->cgroups->mg_node;

  return migration->next != migration;
}

/*
 * The kernel skips our hook after some tasks, such as one that is preempted in
 * a BPF system call. A change of cgroup that no move explains shows that. The
 * slice cannot be split, so it goes to the one that had most of it.
 */
static __always_inline bool current_ran_longest(const struct slices_cpu *cpu) {
  const struct task_struct *task = bpf_get_current_task_btf();
  __u64 turn = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;
  __u32 first = bpf_get_smp_processor_id() * config.nr_events;
  struct bpf_perf_event_value now;

  return bpf_perf_event_read_value(&events, first, &now, sizeof(now)) == 0 &&
         2 * turn > now.enabled - cpu->last[0];
}

__noinline int charge_slice(__u64 next) {
  struct slices_cpu *cpu = this_cpu();
  if (!cpu)
    return 0;

  __u32 active = cpu->active & 1, word = 0;
  __u64 current = bpf_get_current_cgroup_id();
  if (cpu->owner && cpu->owner != current && cpu->moves == moves &&
      !current_is_moving()) {
    cpu->tables[active].missed++;
    if (current_ran_longest(cpu))
      cpu->owner = current;
  }
  cpu->moves = moves;

  int index = cpu->owner ? find_row() : -1;
  __u32 first = bpf_get_smp_processor_id() * config.nr_events;
  struct slices_row *row = index < 0 ? NULL : row_at(active, (__u32)index);
  __u32 *lost = &cpu->tables[active].lost;

  if (!row && cpu->owner)
    ++*lost;
  cpu->owner = next;

  for (__u32 i = 0; i < SLICES_MAX_EVENTS && i < config.nr_events; i++) {
    struct bpf_perf_event_value now;
    bool failed;

    /* The times are the same for a whole set, and cost extra to read. */
    if (config.leaders >> i & 1) {
      failed = bpf_perf_event_read_value(&events, first + i, &now, sizeof(now));
      charge(cpu, row, word++, now.enabled);
      charge(cpu, row, word++, now.running);
    } else {
      now.counter = bpf_perf_event_read(&events, first + i);
      failed = now.counter >= (__u64)-MAX_ERRNO;
    }
    if (failed) {
      ++*lost;
      cpu->owner = 0;
      return 0;
    }
    charge(cpu, row, word++, now.counter);
  }
  return 0;
}

/*
 * Ends the open slice, and opens one for the cgroup `next`. Under PREEMPT_RT a
 * move leaves interrupts on, so a flush or a switch can come in between.
 */
static __always_inline void end_slice(__u64 next) {
  struct slices_cpu *cpu = this_cpu();

  if (cpu && cpu->busy) {
    cpu->tables[cpu->active & 1].lost++;
  } else if (cpu) {
    cpu->busy = 1;
    charge_slice(next);
    cpu->busy = 0;
  }
}

/*
 * Runs in the outgoing task, when the next is in another cgroup. A slice
 * belongs to the cgroup that it began in, as a task may be moved while it runs.
 * The run queue already names the next task.
 */
SEC("perf_event")
int on_switch(void *context) {
  struct task_struct *outgoing = bpf_get_current_task_btf();

  (void)context;
  end_slice(outgoing->se.cfs_rq->rq->curr->cgroups->dfl_cgrp->kn->id);
  return 0;
}

/*
 * User space runs this on each CPU, which interrupts it or, on the caller's
 * own, keeps it from switching. Returns the table that may now be read.
 */
SEC("raw_tp")
int flush(void *context) {
  struct slices_cpu *cpu = this_cpu();

  (void)context;
  if (!cpu)
    return 0;
  end_slice(bpf_get_current_cgroup_id());
  cpu->active ^= 1;
  return !cpu->active;
}

static __always_inline bool is_v2(struct cgroup *cgroup) {
  return BPF_CORE_READ(cgroup, root, hierarchy_id) == 0;
}

/*
 * Moving a task is no switch. If it moved itself, its slice ends here. If it
 * may run elsewhere, only user space can reach that CPU.
 */
SEC("raw_tp/cgroup_attach_task")
int on_move(const struct tracepoint_arguments *arguments) {
  struct slices_cpu *cpu = this_cpu();
  struct task_struct *task = arguments->task;
  bool whole_process = arguments->whole_process & 1;

  if (!cpu || !is_v2(arguments->cgroup))
    return 0;

  bool elsewhere =
      (__u64)task != bpf_get_current_task() ||
      (whole_process && BPF_CORE_READ(task, signal, nr_threads) > 1);
  if (elsewhere)
    __sync_fetch_and_add(&moves, 1);
  else
    cpu->moves = moves - 1; /* it explains a change on this CPU alone */
  end_slice(bpf_get_current_cgroup_id());
  if (elsewhere)
    ask_for_flush();
  return 0;
}

static __always_inline int tell_of(struct cgroup *cgroup, __u64 type) {
  struct slices_news record = {.type = type};

  if (!is_v2(cgroup))
    return 0;
  record.id = BPF_CORE_READ(cgroup, kn, id);
  record.parent = BPF_CORE_READ(cgroup, self.parent, cgroup, kn, id);
  long size = bpf_probe_read_kernel_str(record.name, sizeof(record.name),
                                        BPF_CORE_READ(cgroup, kn, name));
  /* The mask bounds the size in a way that every verifier can follow. */
  __u64 length = (__u64)(size - 1) & (SLICES_NAME_SIZE - 1);
  tell(&record, sizeof(record) - sizeof(record.name) + length + 1);
  return 0;
}

SEC("raw_tp/cgroup_mkdir")
int on_mkdir(const struct tracepoint_arguments *arguments) {
  return tell_of(arguments->cgroup, SLICES_MKDIR);
}

SEC("raw_tp/cgroup_rmdir")
int on_rmdir(const struct tracepoint_arguments *arguments) {
  return tell_of(arguments->cgroup, SLICES_RMDIR);
}

/* The kernel lets only programs with a compatible licence read counters. */
char licence[] SEC("license") = "Dual MIT/GPL";
