// SPDX-License-Identifier: MIT
/* Copies a thread's registers and stack into the ring buffer. */
#ifndef CGPERF_SAMPLER_COPY_BPF_H
#define CGPERF_SAMPLER_COPY_BPF_H

#include "sampler/extras.bpf.h"

/*
 * A landmark is an address at which a stack may end. It is believed only if it
 * is this near to the stack pointer.
 */
#define MAX_STACK_SIZE (8 << 20)
#define BYTES_WITHOUT_LANDMARK (60 << 10)
#define YOUNG_NS 2000000000

/*
 * The first thread's stack ends where the kernel began it. glibc and musl keep
 * a thread's own data just above its stack. A landmark that lies below the
 * stack pointer gives a huge distance, and so does not count.
 */
static __always_inline void measure_stack(struct draft *draft,
                                          enum occasion occasion) {
  const struct task_struct *task = draft->task;
  __u64 sp = register_of(draft, constants.stack_register);
  __u64 goroutine = register_of(draft, constants.goroutine_register);
  __u64 thread =
      least(task->mm->start_stack - sp, thread_pointer_of(task) - sp);
  __u64 bytes =
      least(thread, goroutine_stack_end(draft, occasion, goroutine, sp) - sp);

  draft->has_all_stack = bytes == thread && bytes <= constants.max_stack_bytes;
  draft->stack_bytes =
      least(bytes <= MAX_STACK_SIZE ? bytes : BYTES_WITHOUT_LANDMARK,
            constants.max_stack_bytes);
  draft->first_page = sp - sp % COPY_PAGE;
  draft->pages =
      (sp % COPY_PAGE + draft->stack_bytes + COPY_PAGE - 1) / COPY_PAGE;
}

static __always_inline void
fill_in(struct copy *copy, const struct draft *draft, enum occasion occasion) {
  copy->head = (struct copy_head){COPY_SAMPLE, draft->task->pid, draft->time};
  copy->weight = draft->weight;
  copy->id = draft->id;
  copy->cgroup = draft->cgroup;
  copy->address_space = constants.has_loops ? draft->address_space : 0;
  copy->pid = draft->task->tgid;
  copy->stack_bytes = draft->stack_bytes;
  copy->has_user = draft->registers != NULL;
  copy->has_all_stack = draft->has_all_stack;
  copy->wait_facts = draft->wait_facts;
  copy->kernel_bytes =
      occasion == AT_EVENT
          ? bpf_get_stack(draft->event, copy->kernel, sizeof(copy->kernel), 0)
      : occasion == AT_PROBE ? 0
                             : bpf_get_task_stack(draft->task, copy->kernel,
                                                  sizeof(copy->kernel), 0);
  bpf_probe_read_kernel(copy->thread, sizeof(copy->thread), draft->task->comm);
  if (draft->registers)
    bpf_probe_read_kernel(copy->registers, constants.nr_registers * 8,
                          draft->registers);
}

/*
 * The verifier wants a constant `room`. A page that is not in memory, such as
 * one of a buffer that was never touched, becomes zeros.
 */
static __always_inline bool
copy_if_it_fits(struct draft *draft, enum occasion occasion, __u64 room) {
  if (draft->pages > room)
    return false;

  struct copy *copy =
      bpf_ringbuf_reserve(&copies, sizeof(*copy) + room * COPY_PAGE, 0);
  if (!copy) {
    /* A thread that stays blocked is tried again at the next look. */
    if (occasion != WHILE_BLOCKED)
      count_loss(draft->control);
    return true;
  }
  fill_in(copy, draft, occasion);
#pragma clang loop unroll(full)
  for (__u64 i = 0; i < room; i++) {
    if (i >= draft->pages)
      break;
    read_user(draft, occasion, (char *)(copy + 1) + i * COPY_PAGE, COPY_PAGE,
              draft->first_page + i * COPY_PAGE);
  }
  draft->is_copied = occasion != WHILE_BLOCKED ||
                     is_still_blocked(draft->task, draft->switches);
  if (draft->is_copied)
    bpf_ringbuf_submit(copy, wakeup_flag(draft->is_urgent));
  else
    bpf_ringbuf_discard(copy, BPF_RB_NO_WAKEUP);
  return true;
}

/* Returns whether the sample is in the ring buffer. */
static __always_inline bool copy_thread(struct draft *draft,
                                        enum occasion occasion) {
  struct task_struct *task = draft->task;

  if (has_user_half(task)) {
    draft->registers = at_address(bpf_task_pt_regs(task));
    draft->address_space = address_space_of_task(task);
    measure_stack(draft, occasion);
    if (copy_python_stack(draft, occasion))
      draft->is_urgent = constants.hurries_for_young &&
                         draft->time - task->start_time < YOUNG_NS;
    else
      copy_goroutine_stack(draft, occasion);
  }
  (void)(copy_if_it_fits(draft, occasion, 1) ||
         copy_if_it_fits(draft, occasion, 2) ||
         copy_if_it_fits(draft, occasion, 3) ||
         copy_if_it_fits(draft, occasion, 5) ||
         copy_if_it_fits(draft, occasion, 8) ||
         copy_if_it_fits(draft, occasion, 12) ||
         copy_if_it_fits(draft, occasion, 18) ||
         copy_if_it_fits(draft, occasion, 28) ||
         copy_if_it_fits(draft, occasion, 42) ||
         copy_if_it_fits(draft, occasion, COPY_MAX_PAGES));
  return draft->is_copied;
}

#endif
