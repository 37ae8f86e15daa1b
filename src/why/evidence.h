// SPDX-License-Identifier: MIT
/*
 * Everything that was seen of a target while it was watched. It has no
 * pointers, so it can be stored as JSON and judged again in a test.
 *
 * A time is in seconds for each second, summed over the threads. So 2.5 means
 * that two and a half threads were doing that, on average. A number that could
 * not be measured is NaN, and a text that is not known is "".
 */
#ifndef CGPERF_WHY_EVIDENCE_H
#define CGPERF_WHY_EVIDENCE_H

#include "base/json.h"
#include "metrics/snapshot.h"

#define EVIDENCE_TEXT_SIZE 256
#define MAX_PLACES 5
#define MAX_EARLIER 4
#define MAX_UNSEEN 12

/* What a thread was doing, as its stack shows. */
enum activity {
  /* On a CPU. */
  ACTIVITY_RUNNING,
  ACTIVITY_FAULTING,   /* the kernel gives it a page that it has touched */
  ACTIVITY_RECLAIMING, /* it frees memory, or reads a page back in */
  NR_CPU_ACTIVITIES,

  /* Blocked. */
  ACTIVITY_PAGING = NR_CPU_ACTIVITIES, /* on a page, or on free memory */
  ACTIVITY_DISK,
  ACTIVITY_LOCK,
  ACTIVITY_NETWORK,
  ACTIVITY_SLEEP,
  ACTIVITY_FULL_PIPE, /* it writes, and nobody reads */
  ACTIVITY_STOPPED,   /* by a signal, a debugger or the freezer */
  ACTIVITY_OTHER,
  ACTIVITY_LISTENING, /* it waits for a client */
  ACTIVITY_IDLE,      /* it waits for any other work */
  NR_ACTIVITIES
};

/* One function in which threads did one activity. */
struct place {
  char function[EVIDENCE_TEXT_SIZE]; /* the program's own, if it has a name */
  double time;
  double count;     /* of samples or waits, in all */
  double threads;   /* how many different ones were seen here */
  double dedicated; /* the part of `time` from threads that did nothing else */

  /* Each of these is known if it goes with at least half of the time. */
  char process[EVIDENCE_TEXT_SIZE];
  char caller[EVIDENCE_TEXT_SIZE]; /* the program's own too */
  char callee[EVIDENCE_TEXT_SIZE]; /* a library's function, or "the kernel" */

  /* The line that has most of the time. */
  char file[EVIDENCE_TEXT_SIZE];
  double line;
};

struct activity_total {
  double time, count, dedicated; /* as in a place */
  size_t nr_places;
  struct place places[MAX_PLACES]; /* those with the most time, in order */
};

struct seen_neighbour {
  char name[EVIDENCE_TEXT_SIZE];     /* a target's, or else a cgroup's path */
  char argument[EVIDENCE_TEXT_SIZE]; /* what names it on a command line */
  double caused;                     /* the target's waiting */
  char function[EVIDENCE_TEXT_SIZE], process[EVIDENCE_TEXT_SIZE];
  double function_share; /* of the neighbour's CPU time, from 0 to 1 */
};

/* The target's CPU profile at an earlier time, from the history. */
struct earlier_profile {
  double seconds_ago, time, count;
  double shares[MAX_PLACES]; /* of the places of ACTIVITY_RUNNING, by index */
};

struct evidence {
  char target[EVIDENCE_TEXT_SIZE];
  char argument[EVIDENCE_TEXT_SIZE]; /* what names it on a command line */
  double seconds;                    /* that the figures cover */
  bool has_ended;                    /* it had no processes after that */

  /* From the scheduler, as in `struct wait_summary`. */
  double running, waiting, limited;
  double waiting_others, waiting_kernel, waiting_unexplained, waiting_brief;
  double allowed_cpus;
  double stolen; /* the share of the host's CPU time that a hypervisor took */

  /* The kernel's pressure stall information, as shares from 0 to 1. */
  double cpu_some, cpu_full, memory_some, io_some;

  /* The CPU limit that held the target back the most. */
  char limit_cgroup[EVIDENCE_TEXT_SIZE];
  bool limit_is_above; /* it is an ancestor's, and so may be shared */
  double limit_cpus;
  double limit_reached; /* the share of its periods */
  double throttled;     /* seconds for each second, summed over the CPUs */

  /* Bytes. */
  double memory_usage, memory_limit, swap;

  /* For each second. */
  double major_faults, oom_kills, read_bytes, write_bytes;
  double cycles, instructions, cache_misses;

  bool has_cpu_profile, has_wait_profile;
  struct activity_total activities[NR_ACTIVITIES];

  size_t nr_neighbours, nr_earlier, nr_unseen;
  struct seen_neighbour neighbours[MAX_NEIGHBOURS]; /* the worst first */
  struct earlier_profile earlier[MAX_EARLIER];      /* the preferred first */
  char unseen[MAX_UNSEEN][2 * EVIDENCE_TEXT_SIZE];  /* whole sentences */
};

/* Evidence in which nothing is known yet, to be freed; NULL without memory. */
struct evidence *evidence_new(void);

/* Adds a sentence on what could not be seen, unless it is there already. */
void evidence_note_unseen(struct evidence *evidence, const char *format, ...)
    PRINTF_LIKE(2);

/* Writes it as a JSON object. */
void evidence_put(yajl_gen json, const struct evidence *evidence);

/* How the members of these structs are named in JSON. A NULL name ends it. */
struct evidence_field {
  const char *name;
  size_t offset;
  enum { FIELD_NUMBER, FIELD_TEXT, FIELD_FLAG } type;
};

extern const struct evidence_field evidence_fields[], activity_fields[],
    place_fields[], neighbour_fields[], earlier_fields[];
extern const char *const activity_names[NR_ACTIVITIES];

#endif
