// SPDX-License-Identifier: MIT
/* What the BPF programs of copier.bpf.c share with the sampler. */
#ifndef CGPERF_SAMPLER_COPIES_H
#define CGPERF_SAMPLER_COPIES_H

#include "stacks/extras.h"

#define COPY_PAGE 4096
#define COPY_MAX_PAGES 65 /* 256 KiB, which may begin anywhere in a page */
#define COPY_KERNEL_FRAMES 127
#define COPY_REGISTERS 34 /* the words of struct pt_regs that arm64 needs */

/* Set before the programs are loaded. */
struct copier_constants {
  __u64 sample_bytes; /* a smaller allocation is sampled only by chance */
  __u64 most_bytes;   /* a larger one cannot succeed */
  __u32 max_stack_bytes;
  __u32 wake_at_bytes;    /* in the ring buffer */
  __u32 cpu_budget;       /* see thin_out() */
  __u8 wants_by_default;  /* a cgroup that is not among the `listed_cgroups` */
  __u8 has_loops;         /* bpf_loop(), from Linux 5.17, which Python needs */
  __u8 hurries_for_young; /* a new Python may end before its names are read */

  /* Positions in struct pt_regs. Go keeps its goroutine in a register. */
  __u8 nr_registers;
  __u8 stack_register, pc_register, goroutine_register;
  __u8 argument_registers[3], result_register, syscall_register;
  __s16 polls[2], selects[2]; /* the numbers of those system calls, or -1 */
};

/* What one hit of a probe costs a process on this host, in ns. */
struct probe_costs {
  __u64 call, stepped_call, result;
  __u64 neighbour; /* more, for each other process with a probe in that place */
};

/* The one value of the map `control`, which both sides have in their memory. */
struct copier_control {
  __u64 is_on; /* nothing is sampled while it is 0 */
  /* An entry in `listed_cgroups` counts only if it has this value. */
  __u64 generation;
  __u64 pid;  /* of a process that is wanted in any cgroup, or 0 */
  __u64 lost; /* samples for which there was no room */
  __u64 last_id;

  /* For each look at the blocked threads. */
  __u64 last_look; /* a wait whose start was not seen counts from then */
  __u64 least_age; /* a younger wait is left to chance */
  __s64 old_budget, new_budget; /* of copies: for waits of those two kinds */

  /* For the probes. The second is the most processes that share one, less 1. */
  struct probe_costs costs;
  __u64 neighbours;
};

/* Each record in the ring buffer begins with this. */
struct copy_head {
  enum { COPY_SAMPLE, COPY_EXTRA, COPY_AMENDMENT } kind;
  __u32 tid;
  __u64 time; /* a sample and its extra, which comes first, have the same */
};

/* What helps to tell what a thread is waiting for, as bits. */
enum wait_fact {
  WAIT_IN_IO = 1 << 0,
  WAIT_IS_UNINTERRUPTIBLE = 1 << 1,
  /* For poll() and select(). */
  WAIT_WATCHES_NOTHING = 1 << 2,
  WAIT_WATCHES_LISTENER = 1 << 3,
  WAIT_WATCHES_CONNECTION = 1 << 4,
  /* For those and for reads: a connection that a client has made to it. */
  WAIT_WATCHES_CLIENT = 1 << 5,
};

/*
 * One sample. Whole pages of its stack follow it, beginning with the stack
 * pointer's page.
 */
struct copy {
  struct copy_head head;
  __u64 weight; /* the event's period, or an allocation's bytes */
  __u64 id;     /* by which amendments name it, or 0 */
  __u64 cgroup, address_space;
  __u32 pid;
  __u32 stack_bytes; /* from the stack pointer up */
  __u8 has_user;     /* a kernel thread has no user half */
  __u8 has_all_stack, wait_facts;
  __s64 kernel_bytes;
  char thread[16];
  __u64 registers[COPY_REGISTERS];
  __u64 kernel[COPY_KERNEL_FRAMES];
};

/* A wait has ended, or a block has been freed. */
struct copy_amendment {
  struct copy_head head;
  __u64 id;
  __s64 change;
};

/* How often something happens, and which of its next times will be sampled. */
struct thinning {
  __u64 slot;
  __u32 count, count_before;
  __u32 group, left, chosen;
};

/* The value of the map `waits`, whose key is a thread's id. */
struct thread_wait {
  __u64 start;  /* 0 while the thread is not blocked */
  __u64 id;     /* of its sample, or 0 */
  __u32 factor; /* how many waits that stands for */
  __u32 is_old; /* it had begun before we looked */
  struct thinning thinning;
  __u64 passed_over, stood_for; /* in ns: see weigh_wait() */
};

/* The map `blocks` has the sampled allocations that have not been freed. */
struct block_key {
  __u64 pid, address_space, address;
};

struct block_sample {
  __u64 id, weight;
};

/* The value of the map `accounts`: one for each probed process. */
struct probe_account {
  __u64 cost;          /* the ns that the probes have taken from it */
  __u64 address_space; /* of its latest sample */
  __u64 padding[6];    /* so that processes share no cache line */
};

#define MAX_PROBED_PROCESSES 1024

/* Each probe has this as its cookie. */
union probe_cookie {
  __u64 word;
  struct {
    __u32 pid;
    __u16 account;
    __u8 kind;       /* enum allocator_function */
    __u8 is_stepped; /* the kernel must single-step the first instruction */
  };
};

#endif
