// SPDX-License-Identifier: MIT
/* From evidence to causes. The rules read nothing but the evidence. */
#ifndef CGPERF_WHY_RULES_H
#define CGPERF_WHY_RULES_H

#include "why/evidence.h"

enum cause_kind {
  CAUSE_NEIGHBOUR,
  CAUSE_LIMIT,
  CAUSE_OWN_THREADS,
  CAUSE_MEMORY,
  CAUSE_DISK,
  CAUSE_LOCK,
  CAUSE_NETWORK,
  CAUSE_SLEEP,
  CAUSE_HARDWARE,
  CAUSE_CODE,
  NR_CAUSE_KINDS
};

/* As in the JSON: "neighbour", "own_threads". */
extern const char *const cause_kind_names[NR_CAUSE_KINDS];

/* Times are as in the evidence, and the pointers point into it. */
struct cause {
  enum cause_kind kind;
  double time;
  double behind_locks; /* the part of it in which threads waited for a lock */
  double share;        /* of all the time that the threads were busy */
  const struct place *place; /* where it happens, or NULL */
  double place_share;        /* of the time in that activity */
};

/* How the target's CPU time differs from that of some past. */
struct past_change {
  const struct earlier_profile *past; /* NULL if nothing has changed */
  const struct place *place; /* the function whose share has risen, or NULL */
  double share_then, share_now;
  bool cpu_use_changed; /* it uses far more CPU time, or far less */
  double time_now;
};

struct diagnosis {
  /* The threads' time, without their waits for work. */
  double running, waiting, limited, blocked;
  double waiting_others, waiting_own;
  bool is_estimated; /* the waits for a CPU come from the stall times */

  const struct place *hottest; /* where it runs the most, or NULL */
  double hottest_share;

  size_t nr_causes;
  struct cause causes[NR_CAUSE_KINDS]; /* the largest share first */
  struct past_change change;
};

void diagnose(const struct evidence *evidence, struct diagnosis *ret);

/* The cause of that kind, or NULL. */
const struct cause *diagnosis_find(const struct diagnosis *diagnosis,
                                   enum cause_kind kind);

#endif
