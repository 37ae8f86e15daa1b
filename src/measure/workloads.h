// SPDX-License-Identifier: MIT
/* Small programs whose effect on the counters is known in advance. */
#ifndef CGPERF_MEASURE_WORKLOADS_H
#define CGPERF_MEASURE_WORKLOADS_H

#include <stdbool.h>
#include <stddef.h>

enum workload {
  WORK_REST,     /* nothing, to see what the rest of the host does */
  WORK_LOOP,     /* amount: turns of a loop of two instructions */
  WORK_BRANCHES, /* amount: branches that go a random way */
  WORK_CHASE,    /* amount: loads from memory, each of which needs the last */
  WORK_CODE,     /* jumps through more code than any cache or TLB holds */
  WORK_HOLD,     /* amount: bytes that fit in the cache, read again and again */
  WORK_COPY,     /* amount: bytes copied */
  WORK_TOUCH,    /* amount: bytes of new memory */
  WORK_READ,     /* amount: bytes read from a disk */
  WORK_SHARE_CPU, /* spins beside a process in another cgroup */
  WORK_PING_PONG, /* passes a byte to and fro with such a process */
  NR_WORKLOADS,
};

/*
 * What a workload has done, by its own count and the kernel's. NaN if unknown.
 */
enum figure {
  FIGURE_AMOUNT,
  FIGURE_UNCACHED, /* the share of the amount that no cache can have served */
  FIGURE_CPU_SECONDS,
  FIGURE_WAIT_SECONDS,
  FIGURE_FAULTS,
  FIGURE_SWITCHES,
  FIGURE_RESIDENT_BYTES,
  FIGURE_SWITCH_NS,
  NR_FIGURES,
};

struct work {
  char why_not[96]; /* "" if it was done */
  double figures[NR_FIGURES];
};

/* What the workloads keep between runs. */
struct workload_memory {
  int other_cgroup; /* its cgroup.procs, for a second process */
  size_t cache_size;
  unsigned char *data, *code, *touched; /* each may be NULL */
  size_t data_size;
};

/*
 * Both are for a process of its own that stays on one CPU. The memory, at most
 * an eighth of what is available and 200 MB more, is never given back.
 */
void workload_memory_init(struct workload_memory *memory, int other_cgroup);
void workload_run(enum workload workload, struct workload_memory *memory,
                  struct work *ret);

#endif
