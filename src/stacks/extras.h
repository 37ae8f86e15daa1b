// SPDX-License-Identifier: MIT
/*
 * What the BPF programs must know of runtimes and allocators, and what they
 * copy beside a stack. Both they and the stacks helper include this.
 */
#ifndef CGPERF_STACKS_EXTRAS_H
#define CGPERF_STACKS_EXTRAS_H

#include "base/hash.h"

#include <linux/types.h>

/*
 * Stands for where a process has its program and its stack. A child has its
 * parent's until it executes a program, so what is known of one holds for both.
 */
static inline __u64 address_space_of(__u64 start_code, __u64 start_stack) {
  return start_code * HASH_MULTIPLIER + start_stack;
}

/* An extra is one of the two structures below. */
enum extra_kind { EXTRA_PYTHON = 1, EXTRA_GOROUTINE };

/* Python */

#define PYTHON_MAX_FRAMES 512
#define PYTHON_OBJECT_LENGTH 16 /* its offset, in a string and in bytes */

/* How to get from the runtime to a thread's frames. These are offsets. */
struct python_walk {
  __u64 first_interpreter; /* the address of the pointer to it */
  __u16 next_interpreter, first_thread;
  __u16 next_thread, thread_id, top_frame;
  __s16 through_cframe; /* the offset in a further structure, or -1 */
  __u8 previous, code, instruction, marker; /* in a frame */
  __u8 instruction_is_pointer;
  __u8 names, first_line; /* in a code object */
  __u8 ascii_text;        /* in a string */
};

struct python_frame {
  __u64 code;        /* the address of its code object */
  __u32 instruction; /* an index, or the distance from that address */
  __u32 check : 24;  /* see python_check() */
  __u32 marker : 8;  /* the byte that tells whether C code has called it */
};

/* The address of the 8 bytes with which a string of this length ends. */
static inline __u64 python_ending_of(const struct python_walk *walk, __u64 text,
                                     __u64 length) {
  return text + walk->ascii_text + length - 8;
}

/*
 * Returns a checksum that tells a code object from a later one at the same
 * address. The later one's names may reuse their addresses too, so the `ending`
 * of the function's name is included.
 */
static inline __u32 python_check(const __u64 names[3], __u64 ending,
                                 __u32 first_line) {
  __u64 sum = ((names[0] * 31 + names[1]) * 31 + names[2]) * 31 + first_line;

  sum = (sum ^ ending ^ ending >> 32) * 31;
  return (__u32)(sum * HASH_MULTIPLIER >> 40);
}

/* Only `count` frames are passed on. */
struct python_stack {
  __u32 kind, count;
  struct python_frame frames[PYTHON_MAX_FRAMES]; /* the innermost first */
};

/* Go */

#define GOROUTINE_MAX_BYTES 32768

/*
 * The outer end of the stack of the thread's goroutine. Only `size` bytes are
 * passed on, and none while the thread is on that stack.
 */
struct goroutine_stack {
  __u32 kind, size;
  __u64 address, saved_sp;
  char bytes[GOROUTINE_MAX_BYTES];
};

/* Allocators */

/* The functions, by their arguments and their result. The first two free. */
enum allocator_function {
  LIKE_FREE,           /* (block) */
  LIKE_REALLOC,        /* (block, size) */
  LIKE_MALLOC,         /* (size) */
  LIKE_VALLOC,         /* (size), but it may call another of these */
  LIKE_NEW,            /* the same, and it may throw an exception */
  LIKE_CALLOC,         /* (count, size) */
  LIKE_MEMALIGN,       /* (alignment, size) */
  LIKE_POSIX_MEMALIGN, /* (&block, alignment, size) */
  NR_ALLOCATOR_FUNCTIONS
};

#endif
