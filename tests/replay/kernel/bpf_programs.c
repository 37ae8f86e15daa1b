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
#define __noinline static
/* NOLINTEND(bugprone-reserved-identifier) */

#define SEC(name)
#define FOLLOW(start, a, b, c, d, pick, ...) pick
#define FOLLOW2(start, a, b) ((start)->a->b)
#define FOLLOW4(start, a, b, c, d) ((start)->a->b->c->d)
#define BPF_CORE_READ(...)                                                     \
  FOLLOW(__VA_ARGS__, FOLLOW4, none, FOLLOW2, none)(__VA_ARGS__)

static int this_processor;
static struct task_struct *current_task(void);

/* Each map is passed as "&name". */
#define bpf_map_lookup_elem(map, key) bpf_array_item(&#map[1], *(key))
#define bpf_ringbuf_output(map, record, size, flags) bpf_ring_add(record, size)
#define bpf_perf_event_read_value(map, key, ret, size) read_event(key, ret)
#define bpf_perf_event_read(map, key) read_count(key)
#define bpf_get_smp_processor_id() ((__u32)this_processor)
#define bpf_get_current_cgroup_id() machine.running[this_processor]->cgroup->id
#define bpf_get_current_task_btf() current_task()
#define bpf_get_current_task() ((__u64)current_task())

static long read_event(__u32 key, struct bpf_perf_event_value *ret) {
  const struct event *event = bpf_event_at(key);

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
#include "counters/slices.bpf.c" // NOLINT(bugprone-suspicious-include)
#pragma GCC diagnostic pop

void bpf_set_constants(const void *values) {
  static struct slices_config copy;

  constants = memcpy(&copy, values, sizeof(copy));
}

/* The kernel's structures for a cgroup, and for a task in it. */

struct cgroup_view {
  struct cgroup cgroup, parent;
  struct kernfs_node node, parent_node;
  struct cgroup_root root;
};

struct task_view {
  struct task_struct task;
  struct css_set set;
  struct signal_struct signal;
  struct cfs_rq cfs_rq;
  struct rq rq;
  struct cgroup_view home;
};

static struct task_view current;

static struct task_struct *current_task(void) {
  return &current.task;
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

static struct task_struct *view_task(struct task_view *view,
                                     const struct task *task) {
  *view = (struct task_view){.task = {.se = {.sum_exec_runtime = task->turn_ns,
                                             .cfs_rq = &view->cfs_rq},
                                      .cgroups = &view->set,
                                      .signal = &view->signal},
                             .set.mg_node.next = &view->set.mg_node,
                             .signal.nr_threads = 1,
                             .cfs_rq.rq = &view->rq,
                             .rq.curr = &view->task};
  view->set.dfl_cgrp = view_cgroup(&view->home, task->cgroup);
  return &view->task;
}

static void enter(int cpu) {
  this_processor = cpu;
  view_task(&current, machine.running[cpu]);
}

void bpf_run_switch(int cpu, const struct task *next) {
  struct task_view incoming;

  enter(cpu);
  current.rq.curr = view_task(&incoming, next);
  on_switch(NULL);
  current.rq.curr = NULL;
}

int bpf_run_flush(int cpu) {
  enter(cpu);
  return flush(NULL);
}

void bpf_run_move(int cpu, const struct task *task) {
  struct task_view moved;

  if (!bpf_is_attached("cgroup_attach_task"))
    return;
  enter(cpu);
  view_task(&moved, task);
  on_move(&(struct tracepoint_arguments){
      .cgroup = moved.set.dfl_cgrp,
      .task = task == machine.running[cpu] ? &current.task : &moved.task,
      .whole_process = true});
}

static void trace(const char *tracepoint,
                  int (*program)(const struct tracepoint_arguments *),
                  const struct kernel_cgroup *cgroup) {
  struct cgroup_view view;

  if (!bpf_is_attached(tracepoint))
    return;
  enter(0);
  program(&(struct tracepoint_arguments){.cgroup = view_cgroup(&view, cgroup)});
}

void bpf_run_mkdir(const struct kernel_cgroup *cgroup) {
  trace("cgroup_mkdir", on_mkdir, cgroup);
}

void bpf_run_rmdir(const struct kernel_cgroup *cgroup) {
  trace("cgroup_rmdir", on_rmdir, cgroup);
}
