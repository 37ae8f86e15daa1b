// SPDX-License-Identifier: MIT
/* Copies what a runtime keeps outside the stack: see stacks/extras.h. */
#ifndef CGPERF_SAMPLER_EXTRAS_BPF_H
#define CGPERF_SAMPLER_EXTRAS_BPF_H

#include "sampler/draft.bpf.h"

#define MAX_PYTHONS 4096
#define MAX_PYTHON_THREADS 1024
#define MAX_PTHREAD_SIZE 4096 /* arm64's thread pointer is just past that */
#define MIN_GOROUTINE_STACK 2048

enum { LOOP_GOES_ON, LOOP_ENDS };

/* The stacks helper's findings, by address space. */
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, MAX_PYTHONS);
  __type(key, __u64);
  __type(value, struct python_walk);
} pythons SEC(".maps");

/* Python */

/*
 * Two loops follow Python's lists: one to the thread, and one through its
 * frames. They use bpf_loop(), as the verifier takes a second for plain ones.
 */
struct python_search {
  struct draft draft;
  const struct python_walk *walk;
  __u64 self, interpreter, thread, frame;
  struct python_stack *stack;
};

/* A thread can have a state in each interpreter, and runs in one of them. */
static __always_inline long try_thread(struct python_search *search,
                                       enum occasion occasion) {
  const struct python_walk *walk = search->walk;
  const struct draft *draft = &search->draft;
  __u64 thread = search->thread;

  if (search->self - user_word(draft, occasion, thread + walk->thread_id) <
      MAX_PTHREAD_SIZE) {
    search->frame = user_word(draft, occasion, thread + walk->top_frame);
    if (walk->through_cframe >= 0)
      search->frame =
          user_word(draft, occasion, search->frame + walk->through_cframe);
  }
  search->thread = user_word(draft, occasion, thread + walk->next_thread);
  if (!search->thread) {
    search->interpreter = user_word(
        draft, occasion, search->interpreter + walk->next_interpreter);
    search->thread =
        user_word(draft, occasion, search->interpreter + walk->first_thread);
  }
  return search->frame || !search->interpreter ? LOOP_ENDS : LOOP_GOES_ON;
}

static __always_inline void read_frame(const struct draft *draft,
                                       enum occasion occasion,
                                       const struct python_walk *walk,
                                       __u64 frame, struct python_frame *ret) {
  /* From 3.14 on, the lowest bit is a tag. */
  __u64 code = user_word(draft, occasion, frame + walk->code) & ~1ULL, names[3];

  read_user(draft, occasion, names, sizeof(names), code + walk->names);

  __u64 length = user_word(draft, occasion, names[1] + PYTHON_OBJECT_LENGTH);
  *ret = (struct python_frame){
      .code = code,
      .instruction = user_word(draft, occasion, frame + walk->instruction) -
                     code * walk->instruction_is_pointer,
      .check = python_check(
          names,
          user_word(draft, occasion, python_ending_of(walk, names[1], length)),
          user_word(draft, occasion, code + walk->first_line)),
      .marker = user_word(draft, occasion, frame + walk->marker)};
}

static __always_inline long add_frame(struct python_search *search, __u64 index,
                                      enum occasion occasion) {
  if (!search->frame || index >= PYTHON_MAX_FRAMES)
    return LOOP_ENDS;
  read_frame(&search->draft, occasion, search->walk, search->frame,
             &search->stack->frames[index]);
  search->frame = user_word(&search->draft, occasion,
                            search->frame + search->walk->previous);
  search->stack->count = index + 1;
  return LOOP_GOES_ON;
}

/* bpf_loop() passes no constant on, so each step has two forms. */
static long try_own_thread(__u64 index, void *search) {
  (void)index;
  return try_thread(search, AT_EVENT);
}

static long try_blocked_thread(__u64 index, void *search) {
  (void)index;
  return try_thread(search, WHILE_BLOCKED);
}

static long add_own_frame(__u64 index, void *search) {
  return add_frame(search, index, AT_EVENT);
}

static long add_blocked_frame(__u64 index, void *search) {
  return add_frame(search, index, WHILE_BLOCKED);
}

/* Returns whether the process is a Python. */
static __always_inline bool copy_python_stack(const struct draft *draft,
                                              enum occasion occasion) {
  bool is_blocked = occasion == WHILE_BLOCKED;
  const struct python_walk *walk =
      bpf_map_lookup_elem(&pythons, &(__u64){draft->address_space});

  if (!constants.has_loops || !walk)
    return false;

  struct {
    struct copy_head head;
    struct python_stack stack;
  } *copy = bpf_ringbuf_reserve(&copies, sizeof(*copy), 0);
  if (!copy)
    return true;
  copy->head = (struct copy_head){COPY_EXTRA, draft->task->pid, draft->time};
  copy->stack.kind = EXTRA_PYTHON;
  copy->stack.count = 0;

  struct python_search search = {
      .draft.task = draft->task,
      .walk = walk,
      .self = thread_pointer_of(draft->task),
      .interpreter = user_word(draft, occasion, walk->first_interpreter),
      .stack = &copy->stack};
  search.thread =
      user_word(draft, occasion, search.interpreter + walk->first_thread);
  bpf_loop(MAX_PYTHON_THREADS, is_blocked ? try_blocked_thread : try_own_thread,
           &search, 0);
  bpf_loop(PYTHON_MAX_FRAMES, is_blocked ? add_blocked_frame : add_own_frame,
           &search, 0);
  bpf_ringbuf_submit(copy, BPF_RB_NO_WAKEUP);
  return true;
}

/* Go */

/* Offsets in a goroutine, and in the runtime's record of a thread. */
enum { G_THREAD = 48, G_SAVED_SP = 56, M_FIRST_GUESS = 168, M_GUESSES = 5 };

/* A goroutine begins with the bounds of its stack, which is a power of 2. */
static __always_inline __u64 goroutine_stack_end(const struct draft *draft,
                                                 enum occasion occasion,
                                                 __u64 goroutine, __u64 sp) {
  struct {
    __u64 low, high;
  } stack;

  read_user(draft, occasion, &stack, sizeof(stack), goroutine);

  __u64 size = stack.high - stack.low;
  return sp - stack.low < size && size >= MIN_GOROUTINE_STACK &&
                 !(size & (size - 1))
             ? stack.high
             : 0;
}

/* A thread's record begins with a goroutine of its own, which points back. */
static __always_inline __u64 go_thread_of(const struct draft *draft,
                                          enum occasion occasion,
                                          __u64 goroutine) {
  __u64 thread =
      goroutine ? user_word(draft, occasion, goroutine + G_THREAD) : 0;
  __u64 own = thread ? user_word(draft, occasion, thread) : 0;

  return own && user_word(draft, occasion, own + G_THREAD) == thread ? thread
                                                                     : 0;
}

/*
 * Go calls C and the vDSO on the thread's own stack. C may use the goroutine's
 * register, but on x86-64 it is also in the last thread-local word. Where the
 * thread's record has the current goroutine depends on the version.
 */
static __always_inline __u64 current_goroutine(const struct draft *draft,
                                               enum occasion occasion) {
  __u64 thread = go_thread_of(
      draft, occasion,
      user_word(draft, occasion, thread_pointer_of(draft->task) - 8));

  if (!thread)
    thread = go_thread_of(draft, occasion,
                          register_of(draft, constants.goroutine_register));
  for (__u64 i = 0; thread && i < M_GUESSES; i++) {
    __u64 guess = user_word(draft, occasion, thread + M_FIRST_GUESS + 8 * i);

    if (guess && user_word(draft, occasion, guess + G_THREAD) == thread)
      return guess;
  }
  return 0;
}

static __always_inline void copy_goroutine_stack(const struct draft *draft,
                                                 enum occasion occasion) {
  struct extra {
    struct copy_head head;
    struct goroutine_stack stack;
  } * copy;
  __u64 goroutine = current_goroutine(draft, occasion);

  if (!goroutine)
    return;

  __u64 low = user_word(draft, occasion, goroutine);
  __u64 high = user_word(draft, occasion, goroutine + 8);
  __u64 size = 0;

  if (register_of(draft, constants.stack_register) - low < high - low) {
    copy = bpf_ringbuf_reserve(&copies, offsetof(struct extra, stack.bytes), 0);
    if (!copy)
      return;
  } else {
    if (!(copy = bpf_ringbuf_reserve(&copies, sizeof(*copy), 0)))
      return;
    size = high - low;
    barrier_var(size);
    if (size > GOROUTINE_MAX_BYTES)
      size = GOROUTINE_MAX_BYTES;
    read_user(draft, occasion, copy->stack.bytes, size, high - size);
  }
  copy->head = (struct copy_head){COPY_EXTRA, draft->task->pid, draft->time};
  copy->stack.kind = EXTRA_GOROUTINE;
  copy->stack.size = size;
  copy->stack.address = high - size;
  copy->stack.saved_sp = user_word(draft, occasion, goroutine + G_SAVED_SP);
  bpf_ringbuf_submit(copy, BPF_RB_NO_WAKEUP);
}

#endif
