// SPDX-License-Identifier: MIT
/*
 * What the BPF programs and user space share.
 *
 * Each CPU adds up what happens on it in two hash tables: one has a row for
 * each cgroup, and the other has the details of the waits. There are two sides
 * of each. The CPU writes one side while user space reads the other, so there
 * are no locks. The rows in use are linked, so a read costs as much as there
 * was activity.
 */
#ifndef CGPERF_SCHED_TABLES_H
#define CGPERF_SCHED_TABLES_H

#include <linux/types.h>

#define SCHED_MAX_SETS 32
#define SCHED_MAX_EVENTS 64
/* For each set: enabled time, running time, and then its events. */
#define SCHED_MAX_WORDS (2 * SCHED_MAX_SETS + SCHED_MAX_EVENTS)

/* A table of cgroups has more rows where few CPUs share the cgroups. */
#define SCHED_MIN_ROWS 1024
#define SCHED_MAX_ROWS 8192
#define SCHED_ROWS_OF_ALL_CPUS 16384
#define SCHED_WAIT_ROWS_PER_ROW 4

/* How many of its latest slices a CPU remembers, to explain waits. */
#define SCHED_HISTORY_BITS 11
#define SCHED_HISTORY (1U << SCHED_HISTORY_BITS)

#define SCHED_NAME_SIZE 256

/* This is fixed before the programs are loaded. */
struct sched_config {
  __u64 leaders; /* bit N is set if event N is the first of its set */
  __u32 nr_events;
  __u32 nr_words;
  __u32 nr_rows;     /* in a table of cgroups; a power of two */
  __u32 times_waits; /* 0 if only running is measured */
  __u32 reports_arrivals;
  __u32 observer; /* a process that gets HOLDER_OBSERVER, or 0 */
  __u32
      has_clocks; /* each set begins with a clock: see programs_need_clocks() */
};

enum table_kind { TABLE_CGROUPS, TABLE_WAITS, NR_TABLE_KINDS };

/* Every row begins with this. */
struct row_key {
  __u64 cgroup; /* 0 in a free row */
  __u64 detail; /* 0 in a table of cgroups */
  __u32 older;  /* the index of the row that was added before this one */
  __u32 count;  /* of the waits, in a table of waits */
};

/* What the kernel counts for each task. Times are in ns. */
struct task_totals {
  __u64 runtime;
  __u64 user, system; /* sampled at each tick, so only their ratio is of use */
  __u64 switches, migrations, faults;
};

struct cgroup_row {
  struct row_key key;
  struct task_totals ran;
  __u64 waiting;     /* ns that its tasks were ready and had no CPU */
  __u64 unexplained; /* the part of that in which we do not know who ran */
  __u64 limited;     /* ns under a CPU limit, which are not part of `waiting` */
  __u64 uncharged;   /* ns of running that are missing from `ran` */
  __u64 doubtful;    /* ns whose perf counts may have gone to another cgroup */
  __u64 unread;      /* the sets, as in `leaders`, whose words are worthless */
  __u64 words[SCHED_MAX_WORDS]; /* perf counts; only nr_words of them exist */
};

#define CGROUP_ROW_SIZE(nr_words)                                              \
  (sizeof(struct cgroup_row) - (SCHED_MAX_WORDS - (nr_words)) * sizeof(__u64))

/*
 * The detail is the holder who had the CPU during these waits: see below. Or it
 * is DETAIL_LATENCY plus the number of a range of lengths, for a histogram.
 */
struct wait_row {
  struct row_key key;
  __u64 ns;
};

#define DETAIL_LATENCY (1ULL << 63)

/* One side of a CPU's tables. */
struct table_side {
  __u32 used[NR_TABLE_KINDS];   /* how many rows */
  __u32 newest[NR_TABLE_KINDS]; /* the index of the row that was added last */
  __u32 lost[NR_TABLE_KINDS]; /* how often there was no row, or a counter failed
                               */
  __u32 missed; /* how often the kernel skipped our program at a switch */
};

/* A slice is a time for which one cgroup has a CPU. It ends with the next. */
struct slice {
  __u64 began;  /* on the clock of the CPU's run queue */
  __u64 holder; /* a cgroup's id, or one of those below */
};

#define HOLDER_IDLE 0
#define HOLDER_KERNEL (1ULL << 61)          /* its threads in the root cgroup */
#define HOLDER_OBSERVER (HOLDER_KERNEL + 1) /* that process, or its child */
#define HOLDER_UNKNOWN (~0ULL)

struct cpu_state {
  __u64 task;        /* the address of the task that we last saw come in */
  __u64 owner;       /* the cgroup that it was in then */
  __u64 holder;      /* of the newest slice */
  __u64 slice_began; /* likewise */
  __u64 turn_began;  /* when the task came in, or was last charged */
  __u64 nr_slices;   /* that there have ever been */
  __u32 id;
  __u8 side;     /* which side of the tables is being written */
  __u8 measured; /* user space reads this CPU's tables */
  __u8 busy;     /* one of our programs is running on it */
  __u8 counters_failed;
  __u64 counted_until; /* when the perf counters were last read */
  __u64 unread;        /* the sets that were left out then, as in `leaders` */
  __u64 padding[7];

  struct table_side sides[2];
  __u64 records_lost;
  __u64 last_words[SCHED_MAX_WORDS]; /* the perf counters at that time */
  struct slice history[SCHED_HISTORY];
};

_Static_assert(sizeof(struct cpu_state) % 64 == 0,
               "two CPUs must not share a cache line");

/* What user space asks of the program `flush`, and the bits of its answer. */
enum flush_request { FLUSH_TABLES, FLUSH_AND_FORGET_TASKS };
#define FLUSHED_SIDE 1
#define FLUSHED_TIMES_WAITS 2

enum record_type {
  RECORD_FLUSH, /* asks user space to flush the CPUs now */
  RECORD_MOVE,  /* the same, because a task was moved that may run elsewhere */
  RECORD_MKDIR,
  RECORD_RMDIR,
  RECORD_ARRIVAL, /* a task has entered the cgroup */
};

/* A record in the ring buffer. It is cut off after the name. */
struct sched_record {
  __u64 type;
  __u64 id, parent;
  char name[SCHED_NAME_SIZE];
};

#endif
