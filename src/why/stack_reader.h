// SPDX-License-Identifier: MIT
/* Reads from one stack what its thread was doing, and in which function. */
#ifndef CGPERF_WHY_STACK_READER_H
#define CGPERF_WHY_STACK_READER_H

#include "profile/profile.h"
#include "why/evidence.h"

#define CALLEE_KERNEL "the kernel"

/* It remembers what it has learnt of each function of one profile. */
struct stack_reader {
  const struct profile *profile;
  struct function_facts *functions;
  bool has_jvm;
};

/* The texts are those of a `struct place`, and last as long as the reader. */
struct stack_reading {
  enum activity activity;
  const char *function, *process, *caller, *callee, *file;
  uint32_t line;
  bool is_kernel_thread;
};

/* Borrows a profile of CPU time or of waits. Returns 0 or -ENOMEM. */
int stack_reader_init(struct stack_reader *reader,
                      const struct profile *profile);
void stack_reader_done(struct stack_reader *reader);

/* Returns 0 or -ENOMEM. */
int stack_read(struct stack_reader *reader, const struct profile_sample *sample,
               struct stack_reading *ret);

#endif
