// SPDX-License-Identifier: MIT
/*
 * Writes records into the perf rings that are open, in the layout that each
 * event has asked for. Each record is 1 microsecond later than the one before.
 */
#ifndef CGPERF_REPLAY_KERNEL_RINGS_H
#define CGPERF_REPLAY_KERNEL_RINGS_H

#include "replay/kernel/machine.h"

#define NR_PERF_REGISTERS 24 /* of x86-64, in the order of asm/perf_regs.h */

struct raw_sample {
  uint64_t registers[NR_PERF_REGISTERS];
  size_t stack_size;
  unsigned char stack[4096];
  size_t nr_kernel; /* 0: the task was in user mode */
  uint64_t kernel[8];
};

struct raw_mapping {
  uint64_t start, size, offset;
  uint64_t device, inode;
  const char *path;
};

void emit_exec(int cpu, const struct task *task, const char *name);
void emit_fork(int cpu, const struct task *parent, const struct task *child);
void emit_mapping(int cpu, const struct task *task,
                  const struct raw_mapping *mapping);

/* A sample for which the ring has no room is counted as lost. */
void emit_sample(int cpu, const struct task *task,
                 const struct raw_sample *sample);

#endif
