// SPDX-License-Identifier: MIT
/*
 * The probes on an allocator's functions. A call is picked on its way in, by
 * its bytes, and its stack is copied on the way out, when its block is known.
 */
#ifndef CGPERF_SAMPLER_ALLOCS_BPF_H
#define CGPERF_SAMPLER_ALLOCS_BPF_H

#include "base/hash.h"
#include "sampler/copy.bpf.h"

#define MAX_BLOCKS 262144
#define MAX_CALLS 16384
#define SITE_BITS 8
#define SITE_BUDGET 64 /* see thin_out() */
#define MAX_ALLOCATOR_STACK 16384
#define MAX_ALLOCATOR_NS 1000000000
#define ARM64_LINK_REGISTER 30

/* A call of an allocator that has not returned yet. */
struct call {
  __u64 sp; /* 0 once it has */
  __u64 time;
  __u64 weight;    /* 0 if it is not sampled */
  __u64 result_at; /* for posix_memalign() */
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, MAX_CALLS);
  __type(key, __u32);
  __type(value, struct call);
} calls SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, MAX_BLOCKS);
  __type(key, struct block_key);
  __type(value, struct block_sample);
} blocks SEC(".maps");

/* By a hash of the caller and of the size's magnitude. */
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1 << SITE_BITS);
  __type(key, __u32);
  __type(value, struct thinning);
} site_thinning SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, MAX_PROBED_PROCESSES);
  __type(key, __u32);
  __type(value, struct probe_account);
} accounts SEC(".maps");

/*
 * Returns NULL if the probe is another process's. Before Linux 6.13, a probed
 * return runs the programs of all processes.
 */
static __always_inline struct probe_account *
account_of(const struct task_struct *task, union probe_cookie cookie) {
  return cookie.pid == (__u32)task->tgid
             ? bpf_map_lookup_elem(&accounts, &(__u32){cookie.account})
             : NULL;
}

static __always_inline struct block_key key_of(const struct task_struct *task,
                                               __u64 address) {
  return (struct block_key){task->tgid, address_space_of_task(task), address};
}

static __always_inline void release(const struct task_struct *task,
                                    __u64 address,
                                    struct copier_control *shared) {
  struct block_key key = key_of(task, address);
  const struct block_sample *block = bpf_map_lookup_elem(&blocks, &key);

  if (!block)
    return;
  if (!amend(block->id, -(__s64)block->weight)) {
    struct block_sample freed = *block;

    /* With the pid 0, the sampler releases it when the window ends. */
    if (bpf_map_update_elem(&blocks, &(struct block_key){.address = freed.id},
                            &freed, BPF_ANY) < 0)
      count_loss(shared);
  }
  bpf_map_delete_elem(&blocks, &key);
}

static __always_inline __u64 magnitude_of(__u64 size) {
  size |= size >> 1;
  size |= size >> 2;
  size |= size >> 4;
  size |= size >> 8;
  return size | size >> 16;
}

/* The bytes that this call stands for, or 0 if it is passed over. */
static __always_inline __u64 weigh(const __u64 *registers, __u64 size,
                                   __u64 now) {
  __u64 caller = word_at(registers, ARM64_LINK_REGISTER);

  if (size < constants.sample_bytes) {
    if (bpf_get_prandom_u32() % constants.sample_bytes >= size)
      return 0;
  }
  if (constants.nr_registers != COPY_REGISTERS)
    bpf_probe_read_user(
        &caller, sizeof(caller),
        at_address(word_at(registers, constants.stack_register)));

  __u32 site =
      (caller + magnitude_of(size)) * HASH_MULTIPLIER >> (64 - SITE_BITS);
  struct thinning *thinning = bpf_map_lookup_elem(&site_thinning, &site);
  if (size < constants.sample_bytes)
    size = constants.sample_bytes;
  return thinning ? size * pick(thinning, now, SITE_BUDGET) : 0;
}

static __always_inline __u64 argument(const __u64 *registers, int index) {
  return word_at(registers, constants.argument_registers[index]);
}

static __always_inline __u64 size_of_call(const __u64 *registers, __u8 kind) {
  return kind == LIKE_CALLOC ? argument(registers, 0) * argument(registers, 1)
         : kind == LIKE_REALLOC || kind == LIKE_MEMALIGN
             ? argument(registers, 1)
         : kind == LIKE_POSIX_MEMALIGN ? argument(registers, 2)
                                       : argument(registers, 0);
}

/* Returns whether the call's return must be seen too. */
static __always_inline bool pick_call(struct task_struct *task, __u8 kind,
                                      struct copier_control *shared) {
  const __u64 *registers = at_address(bpf_task_pt_regs(task));
  __u32 tid = task->pid;

  /* With --pid, children inherit the probes. Only their cost is of interest. */
  if (shared->pid && task->tgid != (int)shared->pid)
    return false;
  if (kind == LIKE_FREE || kind == LIKE_REALLOC)
    release(task, argument(registers, 0), shared);
  if (kind == LIKE_FREE)
    return false;

  /* One of these functions may call another, which then does not count. */
  const struct call *outer = bpf_map_lookup_elem(&calls, &tid);
  struct call call = {.sp = word_at(registers, constants.stack_register),
                      .time = bpf_ktime_get_ns()};
  if (outer && outer->sp - call.sp < MAX_ALLOCATOR_STACK &&
      call.time - outer->time < MAX_ALLOCATOR_NS)
    return false;

  /* An exception cannot pass a probed return, and "new" throws if it fails. */
  __u64 size = size_of_call(registers, kind);
  if (size > constants.most_bytes)
    return false;
  call.weight = weigh(registers, size, call.time);
  call.result_at = kind == LIKE_POSIX_MEMALIGN ? argument(registers, 0) : 0;
  return (call.weight || kind != LIKE_MALLOC) &&
         bpf_map_update_elem(&calls, &tid, &call, BPF_ANY) == 0;
}

static __always_inline bool enter(void *context, bool is_session) {
  struct task_struct *task = bpf_get_current_task_btf();
  union probe_cookie cookie = {bpf_get_attach_cookie(context)};
  struct probe_account *account = account_of(task, cookie);
  struct copier_control *shared = control_if_on();

  if (!account || !shared)
    return false;

  bool wants_return = pick_call(task, cookie.kind, shared);
  const struct probe_costs *costs = &shared->costs;
  /* A neighbour's session asks for the return of every call. */
  bool has_return = cookie.kind != LIKE_FREE &&
                    (wants_return || !is_session || shared->neighbours);
  __sync_fetch_and_add(&account->cost,
                       (cookie.is_stepped ? costs->stepped_call : costs->call) +
                           shared->neighbours * costs->neighbour +
                           (has_return ? costs->result : 0));
  return wants_return;
}

static __always_inline void leave(void *context) {
  struct draft draft = {.control = control_if_on(),
                        .task = bpf_get_current_task_btf()};
  const __u64 *registers = at_address(bpf_task_pt_regs(draft.task));
  struct probe_account *account = account_of(
      draft.task, (union probe_cookie){bpf_get_attach_cookie(context)});
  struct call *call = bpf_map_lookup_elem(&calls, &(__u32){draft.task->pid});

  if (!draft.control || !account || !call || !call->sp ||
      word_at(registers, constants.stack_register) < call->sp)
    return;
  call->sp = 0;

  __u64 block = word_at(registers, constants.result_register);
  if (call->result_at)
    block = (__u32)block ? 0 : user_word(&draft, AT_PROBE, call->result_at);
  if (!call->weight || !block)
    return;
  release(draft.task, block, draft.control); /* in case we missed its end */

  struct block_key key = key_of(draft.task, block);
  struct block_sample sample = {new_id(draft.control), call->weight};
  if (bpf_map_update_elem(&blocks, &key, &sample, BPF_ANY) < 0) {
    count_loss(draft.control);
    return;
  }
  draft.id = sample.id;
  draft.weight = sample.weight;
  draft.time = bpf_ktime_get_ns();
  draft.cgroup = perf_cgroup_of(draft.task);
  account->address_space = key.address_space;
  copy_thread(&draft, AT_PROBE);
  __sync_fetch_and_add(&account->cost, bpf_ktime_get_ns() - draft.time);
}

/*
 * From Linux 6.13 on, one program sees both the call and its return, and spares
 * the return its probe by giving 1.
 */
SEC("kprobe")
int probe_session(void *context) {
  const __u64 *registers =
      at_address(bpf_task_pt_regs(bpf_get_current_task_btf()));

  if (word_at(registers, constants.pc_register) == bpf_get_func_ip(context))
    return enter(context, true) ? 0 : 1;
  leave(context);
  return 0;
}

SEC("kprobe")
int probe_call(void *context) {
  enter(context, false);
  return 0;
}

SEC("kprobe")
int probe_return(void *context) {
  leave(context);
  return 0;
}

#endif
