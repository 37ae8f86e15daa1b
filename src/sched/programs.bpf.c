// SPDX-License-Identifier: MIT
/*
 * The programs that run in the kernel. At each switch they charge the task that
 * leaves for its running, and the task that comes for its waiting. They also
 * report cgroups that are made or removed. tables.h describes the results.
 */
#include "sched/counters.bpf.h"
#include "sched/waits.bpf.h"

#include <asm-generic/errno-base.h>

/* A flush looks at this many of the tasks that wait for one CPU. */
#define MAX_QUEUED 1024

/* What the kernel passes to each program. */

struct switch_arguments {
  __u64 preempt;
  struct task_struct *prev, *next;
};

struct migrate_arguments {
  struct task_struct *task;
};

struct iterator_arguments {
  void *meta;
  struct task_struct *task;
};

/* Only a move has the last two. */
struct cgroup_arguments {
  struct cgroup *cgroup;
  const char *path;
  struct task_struct *task;
  __u64 whole_process;
};

struct fork_arguments {
  struct task_struct *parent, *child;
};

/*
 * Returns this CPU's state, or NULL if we have interrupted another of our
 * programs. Call leave() afterwards.
 */
static __always_inline struct cpu_state *enter(void) {
  __u32 id = bpf_get_smp_processor_id();
  struct cpu_state *cpu = cpu_with_id(id);

  if (!cpu || cpu->busy)
    return NULL;
  cpu->busy = 1;
  cpu->id = id;
  barrier();
  return cpu;
}

static __always_inline int leave(struct cpu_state *cpu) {
  barrier();
  cpu->busy = 0;
  return 0;
}

static __always_inline bool is_idle(const struct task_struct *task) {
  return task->pid == 0;
}

static __always_inline __u64 holder_for(const struct task_struct *task,
                                        __u64 cgroup) {
  if (config.observer &&
      ((__u32)task->tgid == config.observer ||
       (__u32)BPF_CORE_READ(task, real_parent, tgid) == config.observer))
    return HOLDER_OBSERVER;
  if (cgroup != ROOT_CGROUP_ID)
    return cgroup;
  if (is_idle(task))
    return HOLDER_IDLE;
  return task->flags & PF_KTHREAD ? HOLDER_KERNEL : cgroup;
}

/*
 * Charges the task whose leaving we missed, and returns how long it ran. It may
 * have ended and been freed since, but then its start time tells.
 */
__noinline __u64 charge_departed(void) {
  const struct cpu_state *cpu = this_cpu();
  if (!cpu)
    return 0;

  const struct task_struct *task = at_address(cpu->task);
  struct task_notes *notes = find_notes(task);

  if (!notes_are_of(notes, task, ANY_ADDRESS) || BPF_CORE_READ(task, on_cpu))
    return 0;
  return charge_running(cpu, task, ANY_ADDRESS, notes);
}

/*
 * Some kernels skip our program at a few switches, and we then find a task on
 * the CPU that we did not see come in. This does what that switch would have.
 */
static __noinline void catch_up(struct cpu_state *cpu,
                                const struct task_struct *task,
                                struct task_notes *notes, __u64 now) {
  __u64 cgroup = cgroup_id_of(task, FROM_KERNEL);
  __u64 left = cpu->turn_began + charge_departed(), arrived = left;

  open_side(cpu)->missed++;
  if (notes && kernel_times_waits())
    arrived = task->sched_info.last_arrival;
  if (arrived < cpu->turn_began || arrived > now)
    arrived = now;

  if (config.nr_events && cgroup != cpu->owner)
    charge_counters_of_two(cgroup, arrived, now);
  cpu->owner = cgroup;
  cpu->turn_began = arrived;

  /* There may have been more than one such switch. */
  if (left < arrived)
    begin_slice(cpu, HOLDER_UNKNOWN, left);
  if (notes && times_waits())
    end_wait(cpu, &(struct waiter){task, notes, cgroup,
                                   task->sched_info.run_delay, arrived, now});
  begin_slice(cpu, holder_for(task, cgroup), arrived);
}

/* Charges the task that is on this CPU, to the cgroup that it came in with. */
static __always_inline void end_turn(struct cpu_state *cpu,
                                     const struct task_struct *task,
                                     bool leaving, __u64 now) {
  struct task_notes *notes = is_idle(task) ? NULL : find_notes(task);
  bool known = is_idle(task) || notes_are_of(notes, task, FROM_KERNEL);

  if (!known) {
    notes = start_notes(task, leaving);
    known = notes && notes->charged.runtime == 0; /* as for a new task */
  }
  if (cpu->task != (__u64)task && cpu->task)
    catch_up(cpu, task, notes, now);
  if (notes)
    charge_running(cpu, task, FROM_KERNEL, notes);

  /* Without notes from before this turn, what it did in it is not known. */
  struct cgroup_row *row = known ? NULL : cgroup_row_of(cpu, cpu->owner);
  if (row)
    row->uncharged += now - cpu->turn_began;
}

static __always_inline void begin_turn(struct cpu_state *cpu,
                                       const struct task_struct *task,
                                       __u64 cgroup, __u64 now) {
  cpu->task = (__u64)task;
  cpu->owner = cgroup;
  cpu->turn_began = now;
  begin_slice(cpu, holder_for(task, cgroup), now);
}

SEC("tp_btf/sched_switch")
int on_switch(const struct switch_arguments *arguments) {
  const struct task_struct *prev = arguments->prev, *next = arguments->next;
  struct cpu_state *cpu = enter();
  if (!cpu)
    return 0;

  __u64 now = prev->se.cfs_rq->rq->clock;
  __u64 cgroup = cgroup_id_of(next, FROM_KERNEL);

  end_turn(cpu, prev, true, now);

  __u64 owner = cpu->owner;
  struct task_notes *notes = is_idle(next) ? NULL : notes_of(next, FROM_KERNEL);
  if (notes && times_waits())
    end_wait(cpu,
             &(struct waiter){next, notes, cgroup,
                              waited_until(next, FROM_KERNEL, now), now, now});
  begin_turn(cpu, next, cgroup, now);

  /*
   * Whatever we do after reading the counters is counted for the next cgroup,
   * although the old task is still on the CPU. So this comes last.
   */
  if (config.nr_events && cgroup != owner)
    charge_counters(owner, cgroup, now);
  return leave(cpu);
}

/*
 * A task that goes to another CPU while it waits has so far waited for those on
 * the old one. For such a task the kernel holds that CPU's lock, so its history
 * stands still.
 */
static __always_inline void charge_migrant(const struct cpu_state *cpu,
                                           const struct cpu_state *old,
                                           const struct waiter *waiter) {
  struct task_notes *notes = waiter->notes;

  if (!is_throttled(waiter->task)) {
    charge_waiting(cpu, old, waiter);
    return;
  }
  struct cgroup_row *row =
      old->measured ? cgroup_row_of(cpu, waiter->cgroup) : NULL;
  if (row)
    row->limited += waiter->waited - notes->waited;
  notes->waited = waiter->waited;
}

/* This also runs when a task is woken on another CPU, and has not waited. */
SEC("tp_btf/sched_migrate_task")
int on_migrate(const struct migrate_arguments *arguments) {
  const struct task_struct *task = arguments->task;
  const struct rq *queue = task->se.cfs_rq->rq;
  const struct cpu_state *old = cpu_with_id((__u32)queue->cpu);
  struct cpu_state *cpu = old ? enter() : NULL;
  if (!cpu)
    return 0;

  struct task_notes *notes = notes_of(task, FROM_KERNEL);
  if (!notes || !times_waits())
    return leave(cpu);

  /* If this CPU's tables are not read, the wait is charged when the task runs.
   */
  __u64 waited = task->sched_info.run_delay, now = queue->clock;
  if (waited > notes->waited && (cpu->measured || !old->measured))
    charge_migrant(cpu, old,
                   &(struct waiter){task, notes,
                                    cgroup_id_of(task, FROM_KERNEL), waited,
                                    now, now});
  if (is_asleep_in_queue(task))
    notes->asleep_at = now;
  return leave(cpu);
}

/* Charges a task in this CPU's queue for its wait so far. */
__noinline int charge_queued(__u64 address, __u64 now) {
  const struct task_struct *task = at_address(address);
  const struct cpu_state *cpu = this_cpu();

  if (!cpu || address == cpu->task)
    return 0;

  /* Even an empty row tells user space that the cgroup is not idle. */
  __u64 cgroup = cgroup_id_of(task, ANY_ADDRESS);
  if (!cgroup_row_of(cpu, cgroup) || !times_waits() || is_throttled(task))
    return 0;

  struct task_notes *notes = notes_of(task, ANY_ADDRESS);
  if (notes)
    charge_waiting(cpu, cpu,
                   &(struct waiter){task, notes, cgroup,
                                    waited_until(task, ANY_ADDRESS, now), now,
                                    now});
  return 0;
}

/*
 * We do not hold the queue's lock, so another CPU may take a task away. The
 * walk then ends early, and the next switch or flush finds the rest.
 */
__noinline int charge_queue(__u64 address, __u64 now) {
  __u64 head = address + bpf_core_field_offset(struct rq, cfs_tasks);
  __u64 offset = bpf_core_field_offset(struct task_struct, se.group_node);
  __u64 link = head;

  for (int i = 0; i < MAX_QUEUED; i++) {
    const struct list_head *node = at_address(link);
    link = (__u64)BPF_CORE_READ(node, next);
    const struct task_struct *task = at_address(link - offset);

    if (link == head || (__u64)BPF_CORE_READ(task, se.cfs_rq, rq) != address)
      break;
    charge_queued(link - offset, now);
  }
  return 0;
}

/* Charges the running task as a switch would. Returns the time. */
__noinline __u64 charge_current(void) {
  const struct task_struct *task = bpf_get_current_task_btf();
  struct cpu_state *cpu = this_cpu();
  if (!cpu)
    return 0;

  __u64 now = task->se.cfs_rq->rq->clock;
  __u64 cgroup = cgroup_id_of(task, FROM_KERNEL);

  end_turn(cpu, task, false, now);
  if (config.nr_events)
    charge_counters(cpu->owner, cgroup, now);
  begin_turn(cpu, task, cgroup, now);
  return now;
}

/*
 * User space runs this on each CPU, to charge the tasks that are running or
 * waiting there and to turn the tables over. That interrupts the CPU or, if it
 * is the caller's own, keeps it from switching.
 */
SEC("raw_tp")
int flush(const __u64 *request) {
  const struct task_struct *task = at_address(bpf_get_current_task());

  if (*request == FLUSH_AND_FORGET_TASKS)
    epoch = bpf_ktime_get_ns();

  struct cpu_state *cpu = enter();
  if (!cpu)
    return -EBUSY;
  cpu->measured = 1;
  charge_queue((__u64)BPF_CORE_READ(task, se.cfs_rq, rq), charge_current());

  int answer = cpu->side | (times_waits() ? FLUSHED_TIMES_WAITS : 0);
  cpu->side ^= 1;
  leave(cpu);
  return answer;
}

/*
 * User space runs this for every task as measuring begins. Then even a task
 * whose first switch is skipped has notes from before it.
 */
SEC("iter/task")
int note_task(const struct iterator_arguments *arguments) {
  const struct task_struct *task = arguments->task;

  if (task)
    notes_of(task, ANY_ADDRESS);
  return 0;
}

static __always_inline bool is_v2(struct cgroup *cgroup) {
  return BPF_CORE_READ(cgroup, root, hierarchy_id) == 0;
}

static __always_inline int report(struct cgroup *cgroup, __u64 type) {
  struct sched_record record = {.type = type};

  if (!is_v2(cgroup))
    return 0;
  record.id = BPF_CORE_READ(cgroup, kn, id);
  record.parent = BPF_CORE_READ(cgroup, self.parent, cgroup, kn, id);
  long size = bpf_probe_read_kernel_str(record.name, sizeof(record.name),
                                        BPF_CORE_READ(cgroup, kn, name));
  /* The mask bounds the size in a way that every verifier can follow. */
  __u64 length = (__u64)(size - 1) & (SCHED_NAME_SIZE - 1);
  send_record(&record, sizeof(record) - sizeof(record.name) + length + 1);
  return 0;
}

/* Not inlined, since its caller's stack has no room for a record. */
__noinline int report_arrival(__u64 cgroup) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return report((struct cgroup *)cgroup, RECORD_ARRIVAL);
}

/*
 * Moving a task to another cgroup is no switch. If it moved itself, its turn
 * ends here. If it may be running elsewhere, only a flush can reach that CPU.
 */
SEC("raw_tp/cgroup_attach_task")
int on_move(const struct cgroup_arguments *arguments) {
  struct task_struct *task = arguments->task;
  bool whole_process = arguments->whole_process & 1;

  if (!is_v2(arguments->cgroup))
    return 0;
  if (config.reports_arrivals)
    report_arrival((__u64)arguments->cgroup);
  if ((__u64)task != bpf_get_current_task() ||
      (whole_process && BPF_CORE_READ(task, signal, nr_threads) > 1))
    ask_for_flush(RECORD_MOVE);

  struct cpu_state *cpu = enter();
  if (!cpu)
    return 0;
  charge_current();
  return leave(cpu);
}

/* A task that is born into another cgroup than its parent's makes no move. */
SEC("raw_tp/sched_process_fork")
int on_fork(const struct fork_arguments *arguments) {
  struct task_struct *parent = arguments->parent, *child = arguments->child;
  struct cgroup *cgroup = BPF_CORE_READ(child, cgroups, dfl_cgrp);

  return cgroup == BPF_CORE_READ(parent, cgroups, dfl_cgrp)
             ? 0
             : report_arrival((__u64)cgroup);
}

SEC("raw_tp/cgroup_mkdir")
int on_mkdir(const struct cgroup_arguments *arguments) {
  return report(arguments->cgroup, RECORD_MKDIR);
}

SEC("raw_tp/cgroup_rmdir")
int on_rmdir(const struct cgroup_arguments *arguments) {
  return report(arguments->cgroup, RECORD_RMDIR);
}

/* The kernel lets only programs with a compatible licence read its data. */
char licence[] SEC("license") = "Dual MIT/GPL";
