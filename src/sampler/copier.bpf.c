// SPDX-License-Identifier: MIT
/*
 * Takes each sample in perf's place. perf reserves the same room for every
 * stack, 64 KiB at most, in a ring for each CPU. This copies only the pages
 * that the stack uses, into one ring buffer for all CPUs.
 */
#include "bpf/kernel.h"
#include "sampler/copies.h"

#define MAX_IGNORED 8192
/* A stack is taken to end at a landmark only if that is so near. */
#define MAX_STACK_SIZE (8 << 20)
#define BYTES_WITHOUT_LANDMARK (60 << 10)
#define MIN_GOROUTINE_STACK 2048

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct copier_constants constants;

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct copier_control);
} control SEC(".maps");

/* The cgroups whose samples nobody wants, each with the control's generation.
 */
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, MAX_IGNORED);
  __type(key, __u64);
  __type(value, __u64);
} ignored SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} copies SEC(".maps");

/*
 * In struct bpf_perf_event_data it follows the registers, of which x86-64
 * has 21. The verifier wants a constant offset, and the barrier keeps the two
 * apart.
 */
static __always_inline __u64 period_of(const __u64 *event) {
  if (constants.nr_registers != COPY_REGISTERS)
    return event[21];

  __u64 period = event[COPY_REGISTERS];
  barrier_var(period);
  return period;
}

/* Its cgroup in the hierarchy that has perf_event, which may be of v1. */
static __always_inline __u64 perf_cgroup_of(const struct task_struct *task) {
  const struct css_set *set = task->cgroups;
  struct cgroup_subsys_state *state = NULL;
  int index = bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id);

  bpf_probe_read_kernel(&state, sizeof(state), set->subsys + index);
  return BPF_CORE_READ(state, cgroup, kn, id);
}

static __always_inline __u64 thread_pointer_of(const struct task_struct *task) {
  return bpf_core_field_exists(task->thread.fsbase) ? task->thread.fsbase
                                                    : task->thread.uw.tp_value;
}

/* A goroutine begins with the bounds of its stack, which is a power of 2. */
static __always_inline __u64 goroutine_stack_end(__u64 goroutine, __u64 sp) {
  struct {
    __u64 low, high;
  } stack;

  bpf_probe_read_user(&stack, sizeof(stack), at_address(goroutine));

  __u64 size = stack.high - stack.low;
  return sp - stack.low < size && size >= MIN_GOROUTINE_STACK &&
                 !(size & (size - 1))
             ? stack.high
             : 0;
}

static __always_inline __u64 least(__u64 a, __u64 b) {
  return a < b ? a : b;
}

/*
 * The first thread's stack ends where the kernel began it. glibc and musl keep
 * a thread's own data just above its stack. A landmark that lies below the
 * stack pointer gives a huge distance, and so does not count.
 */
static __always_inline __u64 stack_in_use(const struct task_struct *task,
                                          __u64 sp, __u64 goroutine) {
  __u64 bytes =
      least(least(task->mm->start_stack - sp, thread_pointer_of(task) - sp),
            goroutine_stack_end(goroutine, sp) - sp);

  return least(bytes <= MAX_STACK_SIZE ? bytes : BYTES_WITHOUT_LANDMARK,
               constants.max_stack_bytes);
}

/* What is known before there is room for the copy. */
struct draft {
  void *event;
  struct copier_control *control;
  const __u64 *registers; /* NULL for a kernel thread */
  __u64 cgroup, first_page, stack_bytes, pages;
};

static __always_inline void fill_in(struct copy *copy,
                                    const struct draft *draft) {
  __u64 ids = bpf_get_current_pid_tgid();

  copy->time = bpf_ktime_get_ns();
  copy->period = period_of(draft->event);
  copy->cgroup = draft->cgroup;
  copy->pid = ids >> 32;
  copy->tid = (__u32)ids;
  copy->has_user = draft->registers != NULL;
  copy->stack_bytes = draft->stack_bytes;
  copy->kernel_bytes =
      bpf_get_stack(draft->event, copy->kernel, sizeof(copy->kernel), 0);
  bpf_get_current_comm(copy->thread, sizeof(copy->thread));
  if (draft->registers)
    bpf_probe_read_kernel(copy->registers, constants.nr_registers * 8,
                          draft->registers);
}

/*
 * The verifier wants a constant `room`. A page that is not in memory, such as
 * one of a buffer that was never touched, becomes zeros.
 */
static __always_inline bool copy_if_it_fits(const struct draft *draft,
                                            __u64 room) {
  if (draft->pages > room)
    return false;

  struct copy *copy =
      bpf_ringbuf_reserve(&copies, sizeof(*copy) + room * COPY_PAGE, 0);
  if (!copy) {
    __sync_fetch_and_add(&draft->control->lost, 1);
    return true;
  }
  fill_in(copy, draft);
#pragma clang loop unroll(full)
  for (__u64 i = 0; i < room; i++)
    if (i < draft->pages)
      bpf_probe_read_user((char *)(copy + 1) + i * COPY_PAGE, COPY_PAGE,
                          at_address(draft->first_page + i * COPY_PAGE));
  bpf_ringbuf_submit(copy, bpf_ringbuf_query(&copies, BPF_RB_AVAIL_DATA) >
                                   constants.wake_at_bytes
                               ? BPF_RB_FORCE_WAKEUP
                               : BPF_RB_NO_WAKEUP);
  return true;
}

static __always_inline void measure_stack(struct draft *draft,
                                          struct task_struct *task) {
  __u64 sp = 0, goroutine = 0;

  draft->registers = at_address(bpf_task_pt_regs(task));
  bpf_probe_read_kernel(&sp, sizeof(sp),
                        draft->registers + constants.stack_register);
  bpf_probe_read_kernel(&goroutine, sizeof(goroutine),
                        draft->registers + constants.goroutine_register);
  draft->first_page = sp - sp % COPY_PAGE;
  draft->stack_bytes = stack_in_use(task, sp, goroutine);
  draft->pages =
      (sp % COPY_PAGE + draft->stack_bytes + COPY_PAGE - 1) / COPY_PAGE;
}

/* It returns 0, so that perf writes no sample of its own. */
SEC("perf_event")
int copy_sample(void *event) {
  struct task_struct *task = bpf_get_current_task_btf();
  __u64 cgroup = perf_cgroup_of(task);
  struct draft draft = {.event = event,
                        .control = bpf_map_lookup_elem(&control, &(__u32){0}),
                        .cgroup = cgroup};
  const __u64 *generation = bpf_map_lookup_elem(&ignored, &cgroup);

  if (!draft.control ||
      (generation && *generation == draft.control->generation &&
       bpf_get_current_pid_tgid() >> 32 != draft.control->pid))
    return 0;
  if (task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER)))
    measure_stack(&draft, task);
  (void)(copy_if_it_fits(&draft, 1) || copy_if_it_fits(&draft, 2) ||
         copy_if_it_fits(&draft, 3) || copy_if_it_fits(&draft, 5) ||
         copy_if_it_fits(&draft, 8) || copy_if_it_fits(&draft, 12) ||
         copy_if_it_fits(&draft, 18) || copy_if_it_fits(&draft, 28) ||
         copy_if_it_fits(&draft, 42) ||
         copy_if_it_fits(&draft, COPY_MAX_PAGES));
  return 0;
}
