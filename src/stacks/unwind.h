// SPDX-License-Identifier: MIT
/* From the registers of a frame to those of its caller. */
#ifndef CGPERF_STACKS_UNWIND_H
#define CGPERF_STACKS_UNWIND_H

#include "stacks/arch.h"

#include <elfutils/libdw.h>

struct unwinder {
  uint64_t registers[NR_REGISTERS];
  bool interrupted; /* the PC is that of an instruction, not one after a call */
  bool lost_sp;     /* the stack pointer is only a lower bound */

  /* The copy of the stack, and where it was. */
  const char *stack;
  uint64_t base;
  size_t size;
};

enum step { STEP_CALLER, STEP_OUTERMOST, STEP_LOST };

void unwind_begin(struct unwinder *unwinder,
                  const uint64_t registers[NR_REGISTERS], const char *stack,
                  size_t size);

/* An address inside the instruction that the frame is at. */
static inline uint64_t unwind_address(const struct unwinder *unwinder) {
  return unwinder->registers[REGISTER_PC] - !unwinder->interrupted;
}

/* The ways to take a step, the best first. */
enum step unwind_by_rule(struct unwinder *unwinder, Dwarf_Frame *rule);
enum step unwind_by_size(struct unwinder *unwinder, uint32_t frame_size);
enum step unwind_by_frame_pointer(struct unwinder *unwinder);

/* Out of arm64's signal trampoline, which has no rule. */
enum step unwind_signal(struct unwinder *unwinder);

#endif
