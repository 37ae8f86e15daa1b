// SPDX-License-Identifier: MIT
/*
 * What the BPF programs and the bpf engine share.
 *
 * A slice is the time that one cgroup has a CPU. When it ends, what the CPU's
 * counters gained is added to that cgroup's row in the CPU's own table. Each
 * CPU has two tables: it writes one while user space reads the other, so there
 * are no locks, and a read costs as much as there are rows.
 */
#ifndef CGPERF_COUNTERS_SLICES_H
#define CGPERF_COUNTERS_SLICES_H

#include <linux/types.h>

#define SLICES_MAX_SETS 32
#define SLICES_MAX_EVENTS 64
/* For each set: enabled time, running time, and then its events. */
#define SLICES_MAX_WORDS (2 * SLICES_MAX_SETS + SLICES_MAX_EVENTS)

/* Rows of one table: more where few CPUs share the cgroups. */
#define SLICES_MIN_ROWS 1024
#define SLICES_MAX_ROWS 8192
#define SLICES_ROWS_OF_ALL_CPUS 16384
#define SLICES_HINTS (2 * SLICES_MAX_ROWS)
#define SLICES_NAME_SIZE 256

/* Fixed before the programs are loaded. */
struct slices_config {
  __u32 nr_events;
  __u32 nr_words;
  __u32 nr_rows; /* user space is woken when half are used */
  __u32 unused;
  __u64 leaders; /* bit N: event N is the first of its set */
};

struct slices_row {
  __u64 cgroup;
  __u64 hint;                    /* the index of the hint that points here */
  __u64 words[SLICES_MAX_WORDS]; /* only nr_words of them exist */
};

#define SLICES_ROW_SIZE(nr_words) ((2 + (nr_words)) * sizeof(__u64))

struct slices_table {
  __u32 used;   /* rows */
  __u32 lost;   /* slices that found no row, or whose counters failed */
  __u32 missed; /* switches at which the kernel skipped our hook */
};

struct slices_cpu {
  __u64 owner;  /* the cgroup of the open slice; 0 before the first flush */
  __u64 moves;  /* how many tasks had been moved when it began */
  __u32 active; /* which table is being written */
  __u32 news_lost;
  struct slices_table tables[2];
  __u64 last[SLICES_MAX_WORDS]; /* the counters when the slice began */
  __u16 hints[SLICES_HINTS];    /* a hash of cgroups to rows, never cleared */
  __u32 busy;                   /* a slice is being ended */
  __u32 padding[3];             /* to a whole number of cache lines */
};

enum slices_news_type {
  SLICES_FLUSH, /* flush the CPUs now */
  SLICES_MKDIR,
  SLICES_RMDIR,
};

/* A record in the ring, cut off after the name. */
struct slices_news {
  __u64 type;
  __u64 id, parent;
  char name[SLICES_NAME_SIZE];
};

#endif
