// SPDX-License-Identifier: MIT
/*
 * What x86-64 instructions say about code that has no unwinding rules. On arm64
 * these functions find nothing.
 */
#ifndef CGPERF_STACKS_DISASSEMBLY_H
#define CGPERF_STACKS_DISASSEMBLY_H

#include "stacks/unwind.h"

struct code {
  /* Returns how many bytes at the address it could read. */
  size_t (*read)(void *data, uint64_t address, void *buffer, size_t size);
  void *data;
  uint64_t start, end; /* of the function, or 0 if they are not known */
};

/*
 * Follows the code from an address to a return, and adds up what it does to the
 * stack on the way. `follows_call` says that the address is a return address.
 * Returns false if no way leads to a return.
 */
bool code_frame_shape(const struct code *code, uint64_t address,
                      bool follows_call, struct frame_shape *ret);

/* Whether the function's first instructions set a frame pointer. */
bool code_sets_frame_pointer(const struct code *code);

/*
 * The kernel emulates a few instructions under a uprobe, and must
 * single-step all others, which in a VM can cost ten times as much. This
 * gives the first such instruction at which the function still has its first
 * `nr_arguments` and, if `needs_sp`, its stack pointer. Without one it gives
 * the function's start.
 */
uint64_t code_cheap_probe(const struct code *code, size_t nr_arguments,
                          bool needs_sp);

/* Visits the target of each jump from the function to code outside it. */
void code_visit_exits(const struct code *code,
                      void (*visit)(void *data, uint64_t target), void *data);

#endif
