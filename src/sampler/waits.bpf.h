// SPDX-License-Identifier: MIT
/*
 * Times each wait of the wanted threads, from its switch to its wake-up, and
 * copies the stacks of some.
 *
 * A thread's stack is cheap to copy only as it blocks, before anyone knows how
 * long it will wait. So waits are picked by chance then, and each stands for
 * those that were passed over. That would be too coarse for a few long waits
 * among many short ones. So the sampler also looks at the blocked threads many
 * times a second, and a wait that it finds counts for exactly its own length.
 */
#ifndef CGPERF_SAMPLER_WAITS_BPF_H
#define CGPERF_SAMPLER_WAITS_BPF_H

#include "sampler/copy.bpf.h"

#define MAX_THREADS 32768
#define THREAD_BUDGET 64 /* see thin_out() */
#define MAX_WATCHED 8    /* descriptors that are looked at */

#define SHORT_WAIT_NS 1000000
#define SCALE_MEMORY_NS 100000000

#define FILE_TYPE 0170000
#define FILE_IS_SOCKET 0140000
#define SOCKET_IS_LISTENING 10
#define SOCKET_IS_CLOSED 7
#define FAMILY_UNIX 1
#define POLL_FOR_WRITING (4ULL << 32) /* in a `struct pollfd` as one word */

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, MAX_THREADS);
  __type(key, __u32);
  __type(value, struct thread_wait);
} waits SEC(".maps");

/* What a thread waits for */

/* A socket from accept() inherits the listener's address and its backlog. */
static __always_inline bool was_accepted(const struct sock *sock) {
  if (BPF_CORE_READ(sock, __sk_common.skc_family) != FAMILY_UNIX)
    return BPF_CORE_READ(sock, sk_max_ack_backlog) > 0;
  return bpf_core_type_exists(struct unix_sock) &&
         BPF_CORE_READ((const struct unix_sock *)sock, addr);
}

/* It is a global function, so that the verifier checks it only once. */
__noinline int facts_of_descriptor(__u64 task, __u32 fd, __u32 is_writing) {
  const struct task_struct *owner = at_address(task);
  const struct fdtable *table = BPF_CORE_READ(owner, files, fdt);
  const struct file *file = NULL;

  if (fd < BPF_CORE_READ(table, max_fds))
    bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
  if ((BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE) != FILE_IS_SOCKET)
    return 0;

  const struct socket *socket = BPF_CORE_READ(file, private_data);
  const struct sock *sock = BPF_CORE_READ(socket, sk);
  __u8 state = BPF_CORE_READ(sock, __sk_common.skc_state);
  if (state == SOCKET_IS_LISTENING)
    return WAIT_WATCHES_LISTENER;
  if (state == SOCKET_IS_CLOSED) /* as a UDP server's is */
    return is_writing ? 0 : WAIT_WATCHES_CLIENT;
  return !is_writing && was_accepted(sock) ? WAIT_WATCHES_CLIENT
                                           : WAIT_WATCHES_CONNECTION;
}

/*
 * A server that waits for clients and a client that waits for an answer can
 * make the same call. Of select()'s descriptors, the highest few are looked at.
 * The first argument of any other call is taken for a descriptor, and the
 * kernel's frames later tell whether it was one.
 */
static __always_inline __u8 facts_of_watched(const struct draft *draft,
                                             enum occasion occasion) {
  const __u64 *registers = at_address(bpf_task_pt_regs(draft->task));
  __s64 call = (__s64)word_at(registers, constants.syscall_register);
  bool is_poll = call == constants.polls[0] || call == constants.polls[1];
  __u64 task;
  __u8 facts = 0;

  if (call < 0)
    return 0;
  /* This turns the pointer into a number. */
  bpf_probe_read_kernel(&task, sizeof(task), &(const void *){draft->task});
  if (!is_poll && call != constants.selects[0] && call != constants.selects[1])
    return facts_of_descriptor(
        task, word_at(registers, constants.argument_registers[0]), false);

  __u32 count = word_at(registers, constants.argument_registers[is_poll]);
  __u64 list = word_at(registers, constants.argument_registers[!is_poll]);
  if (!count)
    return WAIT_WATCHES_NOTHING;
  for (__u32 i = 0; i < MAX_WATCHED && i < count; i++) {
    __u32 fd = count - 1 - i;
    __u64 word =
        user_word(draft, occasion, list + 8ULL * (is_poll ? i : fd / 64));

    if (is_poll)
      facts |= facts_of_descriptor(task, word, !!(word & POLL_FOR_WRITING));
    else if (word >> fd % 64 & 1)
      facts |= facts_of_descriptor(task, fd, false);
  }
  return facts;
}

static __always_inline bool copy_wait(struct draft *draft,
                                      enum occasion occasion) {
  struct task_struct *task = draft->task;

  draft->id = new_id(draft->control);
  draft->wait_facts =
      facts_of_watched(draft, occasion) |
      (BPF_CORE_READ_BITFIELD(task, in_iowait) ? WAIT_IN_IO : 0) |
      (task->__state & TASK_UNINTERRUPTIBLE ? WAIT_IS_UNINTERRUPTIBLE : 0);
  return copy_thread(draft, occasion);
}

/* The programs */

static __always_inline struct thread_wait *
wait_of(const struct draft *draft, const struct thread_wait *if_new) {
  __u32 tid = draft->task->pid;
  struct thread_wait *wait = bpf_map_lookup_elem(&waits, &tid);

  if (wait)
    return wait;
  bpf_map_update_elem(&waits, &tid, if_new, BPF_NOEXIST);
  if (!(wait = bpf_map_lookup_elem(&waits, &tid)))
    count_loss(draft->control);
  return wait;
}

/* Its arguments are `preempt`, `prev` and `next`. */
SEC("tp_btf/sched_switch")
int begin_wait(const __u64 *arguments) {
  struct draft draft = {.control = control_if_on(),
                        .task = bpf_get_current_task_btf()};
  __u32 state = draft.task->__state;

  if (state == TASK_DEAD)
    bpf_map_delete_elem(&waits, &(__u32){draft.task->pid});
  if (!draft.control || (__u8)arguments[0] || state == TASK_RUNNING ||
      !has_user_half(draft.task) || !is_wanted(&draft))
    return 0;

  struct thread_wait *wait = wait_of(&draft, &(struct thread_wait){0});
  if (!wait)
    return 0;
  wait->start = draft.time = bpf_ktime_get_ns();
  wait->id = wait->is_old = 0;
  wait->factor = pick(&wait->thinning, draft.time, THREAD_BUDGET);
  if (wait->factor && copy_wait(&draft, AT_SWITCH))
    wait->id = draft.id;
  return 0;
}

/*
 * Copying a stack takes microseconds, and may hold up whatever ends the wait.
 * That would count for each wait that the copied one stands for. So short waits
 * are scaled, to add up to the time of those that were passed over.
 */
static __always_inline __u64 weigh_wait(struct thread_wait *wait,
                                        __u64 length) {
  if (length > SHORT_WAIT_NS || wait->factor == 1)
    return length * wait->factor;
  if (!wait->factor) {
    wait->passed_over += length;
    return 0;
  }

  __u64 others = length * (wait->factor - 1);
  if (wait->stood_for > SCALE_MEMORY_NS) {
    wait->stood_for /= 2;
    wait->passed_over /= 2;
  }
  wait->stood_for += others;
  return length +
         others * (1024 * wait->passed_over / (wait->stood_for + 1)) / 1024;
}

/* From here on the thread waits for a CPU, which is not being blocked. */
SEC("tp_btf/sched_wakeup")
int end_wait(const __u64 *arguments) {
  const struct task_struct *task = at_address(arguments[0]);
  struct thread_wait *wait = bpf_map_lookup_elem(&waits, &(__u32){task->pid});

  if (!wait || !wait->start)
    return 0;

  __u64 weight = weigh_wait(wait, bpf_ktime_get_ns() - wait->start);
  if (wait->id && !amend(wait->id, (__s64)weight)) {
    struct copier_control *shared = control_if_on();

    if (shared)
      count_loss(shared);
  }
  wait->start = wait->id = 0;
  return 0;
}

struct bpf_iter__task {
  void *meta;
  struct task_struct *task;
};

/* It may sleep, as only then can it read the memory of another process. */
SEC("iter.s/task")
int look_at_thread(const struct bpf_iter__task *context) {
  struct draft draft = {.control = control_if_on(), .task = context->task};

  if (!draft.control || !draft.task)
    return 0;
  draft.switches = draft.task->nvcsw;
  if (!has_user_half(draft.task) || !is_wanted(&draft) ||
      !is_still_blocked(draft.task, draft.switches))
    return 0;

  struct thread_wait *wait =
      wait_of(&draft, &(struct thread_wait){.start = draft.control->last_look,
                                            .is_old = true});
  if (!wait)
    return 0;

  __u64 start = wait->start;
  draft.time = bpf_ktime_get_ns();
  if (!start ||
      (!wait->is_old && draft.time - start < draft.control->least_age))
    return 0;
  if (wait->id && wait->factor == 1)
    return 0;
  if (wait->is_old ? draft.control->old_budget-- <= 0
                   : draft.control->new_budget-- <= 0)
    return 0;
  if (wait->id) {
    wait->factor = 1;
  } else if (copy_wait(&draft, WHILE_BLOCKED) && wait->start == start) {
    wait->factor = 1;
    wait->id = draft.id;
  }
  return 0;
}

#endif
