// SPDX-License-Identifier: MIT
/*
 * What all the sampler's BPF programs share: their maps, and a sample's draft.
 */
#ifndef CGPERF_SAMPLER_DRAFT_BPF_H
#define CGPERF_SAMPLER_DRAFT_BPF_H

#include "bpf/kernel.h"
#include "sampler/copies.h"

#define MAX_LISTED_CGROUPS 8192
#define SLOT_BITS 27 /* a slot of time has 2^27 ns, or 134 ms */

const volatile struct copier_constants constants;

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct copier_control);
} control SEC(".maps");

/*
 * For waits, the cgroups that are wanted. Otherwise those that are not, each
 * with the control's generation.
 */
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, MAX_LISTED_CGROUPS);
  __type(key, __u64);
  __type(value, __u64);
} listed_cgroups SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} copies SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct thinning);
} cpu_thinning SEC(".maps");

/* Functions that serve several programs take this as a constant. */
enum occasion {
  AT_EVENT,      /* a perf event has interrupted the thread */
  AT_SWITCH,     /* the thread is about to block */
  WHILE_BLOCKED, /* another thread looks at it */
  AT_PROBE,      /* an allocator returns to it */
};

/* What is known of a sample before there is room for its copy. */
struct draft {
  struct copier_control *control;
  struct task_struct *task;
  void *event;
  __u64 time, cgroup, weight, id;
  __u64 switches; /* of a blocked thread, when we began to look at it */
  __u8 wait_facts;

  /* copy_thread() fills in the rest. */
  bool has_all_stack, is_urgent, is_copied;
  const __u64 *registers; /* NULL for a kernel thread */
  __u64 address_space, first_page, stack_bytes, pages;
};

static __always_inline __u64 least(__u64 a, __u64 b) {
  return a < b ? a : b;
}

/* Returns NULL while nothing is to be sampled. */
static __always_inline struct copier_control *control_if_on(void) {
  struct copier_control *found = bpf_map_lookup_elem(&control, &(__u32){0});

  return found && found->is_on ? found : NULL;
}

static __always_inline void count_loss(struct copier_control *shared) {
  __sync_fetch_and_add(&shared->lost, 1);
}

static __always_inline __u64 new_id(struct copier_control *shared) {
  return __sync_fetch_and_add(&shared->last_id, 1) + 1;
}

/* Threads */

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

static __always_inline bool has_user_half(const struct task_struct *task) {
  return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER));
}

static __always_inline __u64
address_space_of_task(const struct task_struct *task) {
  return address_space_of(task->mm->start_code, task->mm->start_stack);
}

static __always_inline bool is_still_blocked(const struct task_struct *task,
                                             __u64 switches) {
  const volatile struct task_struct *now = task;

  return now->__state != TASK_RUNNING && !BPF_CORE_READ(task, on_cpu) &&
         now->nvcsw == switches;
}

/* Notes the task's cgroup, and says whether anyone wants its samples. */
static __always_inline bool is_wanted(struct draft *draft) {
  __u64 cgroup = draft->cgroup = perf_cgroup_of(draft->task);
  const __u64 *generation = bpf_map_lookup_elem(&listed_cgroups, &cgroup);

  if (draft->control->pid && draft->task->tgid == (int)draft->control->pid)
    return true;
  return constants.wants_by_default
             ? !generation || *generation != draft->control->generation
             : generation != NULL;
}

static __always_inline __u64 word_at(const __u64 *registers, __u32 position) {
  __u64 word;

  bpf_probe_read_kernel(&word, sizeof(word), registers + position);
  return word;
}

static __always_inline __u64 register_of(const struct draft *draft,
                                         __u32 position) {
  return word_at(draft->registers, position);
}

/* What cannot be read becomes zeros. */
static __always_inline void read_user(const struct draft *draft,
                                      enum occasion occasion, void *to,
                                      __u32 size, __u64 from) {
  if (occasion == WHILE_BLOCKED)
    bpf_copy_from_user_task(to, size, at_address(from), draft->task, 0);
  else
    bpf_probe_read_user(to, size, at_address(from));
}

static __always_inline __u64 user_word(const struct draft *draft,
                                       enum occasion occasion, __u64 from) {
  __u64 word;

  read_user(draft, occasion, &word, sizeof(word), from);
  return word;
}

/* The ring buffer */

static __always_inline __u64 wakeup_flag(bool is_urgent) {
  return is_urgent || bpf_ringbuf_query(&copies, BPF_RB_AVAIL_DATA) >
                          constants.wake_at_bytes
             ? BPF_RB_FORCE_WAKEUP
             : BPF_RB_NO_WAKEUP;
}

static __always_inline bool amend(__u64 id, __s64 change) {
  struct copy_amendment amendment = {{.kind = COPY_AMENDMENT}, id, change};

  return bpf_ringbuf_output(&copies, &amendment, sizeof(amendment),
                            wakeup_flag(false)) == 0;
}

/* Keeping the cost down */

/*
 * Picks about `budget` of the things that happen in a slot of time, however
 * many they are: one at random out of each group. Returns how many the pick
 * stands for, or 0 for the others.
 */
static __always_inline __u32 thin_out(struct thinning *state, __u64 now,
                                      __u32 budget) {
  __u64 slot = now >> SLOT_BITS;

  if (slot != state->slot)
    *state = (struct thinning){.slot = slot,
                               .count_before =
                                   slot == state->slot + 1 ? state->count : 0};
  state->count++;
  if (!state->left) {
    __u32 most =
        state->count > state->count_before ? state->count : state->count_before;

    state->left = state->group = 1 + most / budget;
    state->chosen = 1 + bpf_get_prandom_u32() % state->group;
  }
  return state->left-- == state->chosen ? state->group : 0;
}

/*
 * Calls thin_out() twice: for the source, so that a busy one does not crowd
 * out the quiet ones, and for the CPU, so that all sources together stay
 * within its budget.
 */
static __always_inline __u32 pick(struct thinning *source, __u64 now,
                                  __u32 budget) {
  __u32 factor = thin_out(source, now, budget);
  struct thinning *cpu =
      factor ? bpf_map_lookup_elem(&cpu_thinning, &(__u32){0}) : NULL;

  return cpu ? factor * thin_out(cpu, now, constants.cpu_budget) : 0;
}

#endif
