// SPDX-License-Identifier: MIT
/* The processes being sampled, and where each has which code. */
#ifndef CGPERF_SAMPLER_PROCESS_H
#define CGPERF_SAMPLER_PROCESS_H

#include "base/array.h"
#include "sampler/image.h"
#include "sampler/perf_map.h"
#include "sampler/records.h"

struct mapping {
  uint64_t start, end, offset;
  struct image *image; /* NULL for memory without a file */
  bool is_moved;       /* see RANGE_IS_MOVED */
};

struct process {
  pid_t pid;
  char comm[COMM_SIZE];
  ARRAY(struct mapping) mappings; /* sorted, and apart */
  uint64_t program;  /* a new number whenever it executes a program */
  struct root *root; /* or NULL */
  bool has_root;     /* it is its own, and not a guess */
  bool is_surveyed;  /* since it last executed a program */

  /* The table's own. */
  LIST_ENTRY(process) link;
  uint64_t scanned; /* the sweep in which /proc was last read, or 0 */
  uint64_t used;    /* the sweep in which it was last asked for */
  uint64_t ended;   /* the sweep that found it gone, or 0 */
  bool stale;       /* records about it may have been missed */
  bool is_ending;   /* its first thread has exited */
  struct perf_map_file perf_map;
};

struct processes {
  struct images images;

  /* The table's own. */
  LIST_HEAD(, process) all;
  struct map by_pid;
  struct root *last_root;
  size_t nr_mappings;
  uint64_t sweep, programs;
};

void processes_init(struct processes *table, const struct host *host);
void processes_done(struct processes *table);

/*
 * Reads a new process from /proc, through a thread. NULL if there is no room.
 */
struct process *processes_get(struct processes *table, pid_t pid, pid_t tid);

/* NULL if it is not in the table. */
static inline struct process *processes_find(const struct processes *table,
                                             pid_t pid) {
  return map_get(&table->by_pid, (uint64_t)pid);
}

/* Takes in an MMAP2, COMM, FORK or EXIT, in the order of their times. */
void processes_apply(struct processes *table, const struct record *record);

/*
 * Call it after records were lost. Each process is then read from /proc again.
 */
void processes_doubt(struct processes *table);

/*
 * Forgets the processes that have long been idle, and those that the sweep
 * before the last found gone. So a process outlives the samples that were still
 * on their way when it ended.
 */
void processes_sweep(struct processes *table);

/* Reads /proc again, unless it has just been read. */
void process_rescan(struct processes *table, struct process *process,
                    pid_t tid);

const struct mapping *process_mapping(const struct process *process,
                                      uint64_t address);

/* Whether it has mapped a file with any of these roles. */
bool process_has_role(const struct process *process, unsigned roles);

/* hazard_begin() for reading /proc, which waits for a process that is stuck. */
bool process_begin_reading(const struct process *process,
                           struct hazard *ret_outer);

/* Its perf map, which remains the table's; or a negative number. */
int process_perf_map(struct processes *table, struct process *process);

#endif
