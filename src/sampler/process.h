// SPDX-License-Identifier: MIT
/* The processes being sampled, and where each has which code. */
#ifndef CGPERF_SAMPLER_PROCESS_H
#define CGPERF_SAMPLER_PROCESS_H

#include "sampler/image.h"
#include "sampler/jit.h"
#include "sampler/records.h"

struct mapping {
  uint64_t start, end, offset;
  struct image *image; /* NULL for memory without a file */
};

struct process {
  pid_t pid;
  char comm[COMM_SIZE];
  ARRAY(struct mapping) mappings; /* sorted, and apart */

  /* The table's own. */
  LIST_ENTRY(process) link;
  struct root *root;
  uint64_t scanned; /* the sweep in which /proc was last read, or 0 */
  bool stale;       /* records about it may have been missed */
  bool gone;
  struct jit *jit;
};

struct processes {
  struct images images;
  struct jits jits;

  /* The table's own. */
  LIST_HEAD(, process) all;
  struct map by_pid;
  struct root *last_root;
  size_t nr_mappings;
  uint64_t sweep;
};

void processes_init(struct processes *table, const struct host *host);
void processes_done(struct processes *table);

/*
 * Reads a new process from /proc, through a thread. NULL if there is no room.
 */
struct process *processes_get(struct processes *table, pid_t pid, pid_t tid);

static inline bool processes_know(const struct processes *table, pid_t pid) {
  return map_get(&table->by_pid, (uint64_t)pid);
}

/*
 * Takes in an MMAP2, COMM or FORK. They must come in the order of their times.
 */
void processes_apply(struct processes *table, const struct record *record);

/* After a loss of records: has each be read from /proc again. */
void processes_doubt(struct processes *table);

/*
 * Mark those that have exited, read the rings, and only then sweep them away.
 */
void processes_mark(struct processes *table);
void processes_sweep(struct processes *table);

/* Reads /proc again, unless it has just been read. */
void process_rescan(struct processes *table, struct process *process,
                    pid_t tid);

const struct mapping *process_mapping(const struct process *process,
                                      uint64_t address);

/* From its perf map, or NULL. It is good until the next call. */
const char *process_jit_name(struct processes *table, struct process *process,
                             uint64_t address);

#endif
