// SPDX-License-Identifier: MIT
/*
 * cgperf's own BPF source, compiled as ordinary C so that the sanitizers see
 * it. This file gives it the kernel's helpers and structures. The verifier sees
 * the programs only in the system tests.
 */
#include "replay/kernel/internal.h"

#include "base/text.h"

#include <linux/bpf.h>

/* In place of libbpf's two headers for BPF programs. */

/* NOLINTBEGIN(bugprone-reserved-identifier): libbpf's names. */
#define __BPF_HELPERS__
#define __BPF_CORE_READ_H__
#define __uint(name, value) int(*name)[value]
#define __noinline
/* NOLINTEND(bugprone-reserved-identifier) */

#define SEC(name)
#define barrier() ((void)0)
#define FOLLOW(start, a, b, c, d, pick, ...) pick
#define FOLLOW1(start, a) ((start)->a)
#define FOLLOW2(start, a, b) ((start)->a->b)
#define FOLLOW3(start, a, b, c) ((start)->a->b->c)
#define FOLLOW4(start, a, b, c, d) ((start)->a->b->c->d)
#define BPF_CORE_READ(...)                                                     \
  FOLLOW(__VA_ARGS__, FOLLOW4, FOLLOW3, FOLLOW2, FOLLOW1, none)(__VA_ARGS__)
#define bpf_core_field_offset offsetof
#define bpf_core_field_exists(type, field)                                     \
  (strcmp(#field, "run_delay") != 0 || !machine.has.no_sched_info)

/* A run queue's clock is not the monotonic one. */
#define QUEUE_CLOCK(time) ((time) ? (time) + 7 * NS_PER_SECOND : 0)

static int this_processor;
static __u32 random_state;
static struct task_struct *current_task(void);

/* Each map is passed as "&name". */
#define bpf_map_lookup_elem(map, key) bpf_lookup(&#map[1], key)
#define bpf_map_update_elem(map, key, value, flags)                            \
  bpf_hash_put(&#map[1], key, value, sizeof(*(value)))
#define bpf_ringbuf_output(map, record, size, flags) bpf_ring_add(record, size)
#define bpf_perf_event_read_value(map, key, ret, size)                         \
  (read_event(key, ret) < 0 || machine.bpf_reads_no_times)
#define bpf_perf_event_read(map, key) read_count(key)
#define bpf_get_smp_processor_id() ((__u32)this_processor)
#define bpf_get_current_task_btf() current_task()
#define bpf_get_current_task() ((__u64)current_task())
#define bpf_get_prandom_u32() (random_state += 0x9e3779b9)
#define bpf_ktime_get_ns() machine.now

static long read_event(__u32 key, struct bpf_perf_event_value *ret) {
  const struct event *event = bpf_event_at(key);

  machine.bpf_counter_reads++;
  *ret = (struct bpf_perf_event_value){0};
  if (!event || event->dead || event->cpu != this_processor)
    return -EINVAL;
  *ret = (struct bpf_perf_event_value){event->count, event->time_enabled,
                                       event->time_running};
  return 0;
}

static __u64 read_count(__u32 key) {
  struct bpf_perf_event_value value;
  long status = read_event(key, &value);

  return status < 0 ? (__u64)status : value.counter;
}

static long bpf_probe_read_kernel_str(char *ret, size_t size,
                                      const char *text) {
  text_format(ret, size, "%s", text);
  return (long)strlen(ret) + 1;
}

/* The loader sets this constant, so here it is reached through a pointer. */
#define config (*constants)

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#include "sched/programs.bpf.c" // NOLINT(bugprone-suspicious-include)
#pragma GCC diagnostic pop

void bpf_set_constants(const void *values) {
  constants = values;
  epoch = random_state = 0;
}

/* The kernel's structures, filled in from the machine before a program runs. */

#define MAX_DEPTH 8
#define PERIOD (100 * NS_PER_MS)

struct cgroup_view {
  struct cgroup cgroup, parent;
  struct kernfs_node node, parent_node;
  struct cgroup_root root;
};

/* The address of a task's structure is its identity, so each has its own. */
static struct task_view {
  struct task_struct task;
  struct css_set set;
  struct signal_struct signal;
  struct cfs_rq cfs_rq;
  struct task_group groups[MAX_DEPTH];
  struct cgroup_view home;
} views[MAX_TASKS + NR_CPUS];

static struct rq queues[NR_CPUS];

static struct task_view *view_of(const struct task *task) {
  return &views[task->tid ? task - machine.tasks : MAX_TASKS + task->cpu];
}

static struct task_struct *current_task(void) {
  return &view_of(machine.running[this_processor])->task;
}

static struct cgroup *view_cgroup(struct cgroup_view *view,
                                  const struct kernel_cgroup *cgroup) {
  const struct kernel_cgroup *parent = cgroup->parent;

  *view = (struct cgroup_view){
      .cgroup = {{&view->cgroup, &view->parent.self}, &view->node, &view->root},
      .parent = {{&view->parent, NULL}, &view->parent_node, &view->root},
      .node = {parent ? strrchr(cgroup->path, '/') + 1 : "", cgroup->id},
      .parent_node.id = parent ? parent->id : 0};
  return &view->cgroup;
}

static void view_limits(struct task_view *view,
                        const struct kernel_cgroup *cgroup) {
  for (struct task_group *group = view->groups; cgroup;
       cgroup = cgroup->parent, group++) {
    uint64_t periods = (machine.now - cgroup->refilled) / PERIOD + 1;

    assert_true(group < view->groups + MAX_DEPTH);
    group->parent = cgroup->parent ? group + 1 : NULL;
    group->cfs_bandwidth = (struct cfs_bandwidth){
        .period = PERIOD,
        .period_timer = {(__s64)(cgroup->refilled + periods * PERIOD)},
        .throttled_time = cgroup->throttled_ns};
    view->cfs_rq.throttle_count += cgroup->throttled_since != 0;
  }
}

/* One that has ended keeps its last view, as freed memory would. */
static struct task_struct *view_task(const struct task *task) {
  struct task_view *view = view_of(task);
  struct rq *queue = &queues[task->cpu < 0 ? 0 : task->cpu];

  if (!task->cgroup)
    return &view->task;
  *view = (struct task_view){
      .task = {.flags = task->kernel_thread ? PF_KTHREAD : 0,
               .on_cpu = machine.running[queue->cpu] == task,
               .se = {.sched_delayed = task->asleep_in_queue,
                      .sum_exec_runtime = task->runtime,
                      .nr_migrations = task->migrations,
                      .cfs_rq = &view->cfs_rq},
               .sched_task_group = view->groups,
               .sched_info = {task->run_delay, QUEUE_CLOCK(task->last_arrival),
                              QUEUE_CLOCK(task->last_queued)},
               .pid = task->tid,
               .tgid = task->tid,
               .real_parent = &view->task,
               .utime = task->runtime - task->system_ns,
               .stime = task->system_ns,
               .nvcsw = task->switches,
               .start_time = task->start_time,
               .min_flt = task->worked_ns / NS_PER_US,
               .signal = &view->signal,
               .cgroups = &view->set},
      .signal.nr_threads = 1,
      .cfs_rq.rq = queue};
  view->set.dfl_cgrp = view_cgroup(&view->home, task->cgroup);
  view_limits(view, task->cgroup);
  if (task->tid && (task->last_queued || view->task.on_cpu)) {
    view->task.se.group_node = queue->cfs_tasks;
    queue->cfs_tasks.next = &view->task.se.group_node;
  }
  return &view->task;
}

static void run_on(int cpu) {
  this_processor = cpu;
  for (int each = 0; each < NR_CPUS; each++)
    queues[each] =
        (struct rq){QUEUE_CLOCK(machine.now), each, {&queues[each].cfs_tasks}};
  for (size_t i = 0; i < machine.nr_tasks; i++)
    view_task(&machine.tasks[i]);
  if (!machine.running[cpu]->tid)
    view_task(machine.running[cpu]);
}

void evict_bpf_notes(const struct task *task) {
  bpf_hash_remove((uintptr_t)&view_of(task)->task);
}

void bpf_run_switch(int cpu, const struct task *next) {
  if (!bpf_is_attached("on_switch"))
    return;
  run_on(cpu);
  on_switch(&(struct switch_arguments){.prev = current_task(),
                                       .next = next->tid ? &view_of(next)->task
                                                         : view_task(next)});
}

void bpf_run_migrate(int cpu, const struct task *task) {
  if (!bpf_is_attached("on_migrate"))
    return;
  run_on(cpu);
  on_migrate(&(struct migrate_arguments){&view_of(task)->task});
}

int bpf_run_flush(int cpu, uint64_t request) {
  run_on(cpu);
  return flush(&(__u64){request});
}

void bpf_run_task_iterator(void) {
  run_on(0);
  for (size_t i = 0; i < machine.nr_tasks; i++)
    if (machine.tasks[i].cgroup)
      note_task(&(struct iterator_arguments){.task = &views[i].task});
  note_task(&(struct iterator_arguments){0});
}

void bpf_run_move(int cpu, const struct task *task) {
  if (!bpf_is_attached("on_move"))
    return;
  run_on(cpu);
  on_move(&(struct cgroup_arguments){.cgroup = view_of(task)->set.dfl_cgrp,
                                     .task = &view_of(task)->task,
                                     .whole_process = true});
}

static void trace(const char *name,
                  int (*program)(const struct cgroup_arguments *),
                  const struct kernel_cgroup *cgroup) {
  struct cgroup_view view;

  if (!bpf_is_attached(name))
    return;
  this_processor = 0;
  program(&(struct cgroup_arguments){.cgroup = view_cgroup(&view, cgroup)});
}

void bpf_run_mkdir(const struct kernel_cgroup *cgroup) {
  trace("on_mkdir", on_mkdir, cgroup);
}

void bpf_run_rmdir(const struct kernel_cgroup *cgroup) {
  trace("on_rmdir", on_rmdir, cgroup);
}
