// SPDX-License-Identifier: MIT
/* What copier.bpf.c and copier.c share. */
#ifndef CGPERF_SAMPLER_COPIES_H
#define CGPERF_SAMPLER_COPIES_H

#include <linux/types.h>

#define COPY_PAGE 4096
#define COPY_MAX_PAGES 65 /* 256 KiB, which may begin anywhere in a page */
#define COPY_KERNEL_FRAMES 127
#define COPY_REGISTERS 34 /* the words of struct pt_regs that arm64 needs */

/* Set before the program is loaded. */
struct copier_constants {
  __u32 max_stack_bytes;
  __u32 wake_at_bytes; /* in the ring buffer */
  __u32 nr_registers;
  /* Positions in struct pt_regs. Go keeps its goroutine in a register. */
  __u32 stack_register, goroutine_register;
};

/* The one value of the map `control`, which both sides have in their memory. */
struct copier_control {
  __u64 generation; /* an entry of `ignored` counts only if it has this value */
  __u64 pid;        /* of a process that is wanted in any cgroup, or 0 */
  __u64 lost;       /* samples for which the ring buffer had no room */
};

/* One sample. Whole pages of its stack follow, from the stack pointer's page.
 */
struct copy {
  __u64 time, period, cgroup;
  __u32 pid, tid;
  __u32 has_user;    /* a kernel thread has no user half */
  __u32 stack_bytes; /* from the stack pointer up */
  __s64 kernel_bytes;
  char thread[16];
  __u64 registers[COPY_REGISTERS];
  __u64 kernel[COPY_KERNEL_FRAMES];
};

#endif
