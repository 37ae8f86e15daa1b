// SPDX-License-Identifier: MIT
/* From the registers of a frame to those of its caller. */
#ifndef CGPERF_STACKS_UNWIND_H
#define CGPERF_STACKS_UNWIND_H

#include "stacks/arch.h"

#include <elfutils/libdw.h>

/* A copy of a part of a stack. */
struct stack_copy {
  const char *bytes;
  uint64_t address;
  size_t size;
};

/* Where a frame has its return address and its caller's frame pointer. */
struct frame_shape {
  bool is_from_fp;     /* the slots count from there, and else from sp */
  int32_t return_slot; /* the caller's stack begins just past it */
  int32_t fp_slot;     /* or -1 if it is still in its register */
};

struct unwinder {
  uint64_t registers[NR_REGISTERS];
  bool interrupted; /* the PC is that of an instruction, not one after a call */
  bool lost_sp;     /* the stack pointer is only a lower bound */

  struct stack_copy stack;
  struct stack_copy goroutine; /* while Go runs on the thread's own stack */
  uint64_t goroutine_sp;       /* where it left that */
};

enum step { STEP_CALLER, STEP_OUTERMOST, STEP_LOST };

void unwind_begin(struct unwinder *unwinder,
                  const uint64_t registers[NR_REGISTERS], const char *stack,
                  size_t size);

/* An address inside the instruction that the frame is at. */
static inline uint64_t unwind_address(const struct unwinder *unwinder) {
  return unwinder->registers[REGISTER_PC] - !unwinder->interrupted;
}

/* Reads a word of the stack. Returns false if it was not copied. */
bool unwind_peek(const struct unwinder *unwinder, uint64_t address,
                 uint64_t *ret);

/* Moves to a caller that was found in some other way. */
enum step unwind_arrive(struct unwinder *unwinder, uint64_t pc, uint64_t sp);

/* The ways to take a step, the best first. */
enum step unwind_by_rule(struct unwinder *unwinder, Dwarf_Frame *rule);
enum step unwind_by_size(struct unwinder *unwinder, uint32_t frame_size);
enum step unwind_by_shape(struct unwinder *unwinder, struct frame_shape shape);
enum step unwind_by_frame_pointer(struct unwinder *unwinder);

/* Out of a Go function that has a frame of this size on its goroutine. */
enum step unwind_to_goroutine(struct unwinder *unwinder, uint32_t frame_size);

/* Out of arm64's signal trampoline, which has no rule. */
enum step unwind_signal(struct unwinder *unwinder);

#endif
