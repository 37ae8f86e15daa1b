// SPDX-License-Identifier: MIT
/*
 * What each value must be under a workload, and whether it was. This makes no
 * system calls.
 */
#ifndef CGPERF_MEASURE_ANSWERS_H
#define CGPERF_MEASURE_ANSWERS_H

#include "measure/workloads.h"
#include "metrics/group.h"

/* A later one overrides an earlier: one wrong check makes its group wrong. */
enum result { RESULT_ABSENT, RESULT_RIGHT, RESULT_WRONG };

const char *result_name(enum result result);

struct check {
  char name[2 * GROUP_NAME_SIZE]; /* a value's, or GROUP-events, or a group's */
  const struct group *group;
  const char *engine; /* NULL if the group was not run at all */
  enum result result;
  double measured, expected, low, high; /* each may be NaN */
  char note[512]; /* what was done or, unless it is right, what happened */
};

enum answer_kind {
  ANSWER_LEVEL,   /* the value is about `times` a figure of the workload */
  ANSWER_TOTAL,   /* likewise, once it is multiplied by the interval */
  ANSWER_ON_HOST, /* the same, less what the host does at rest */
  /* It is at least `times` that of another workload, and `margin` more. */
  ANSWER_RISE,
};

struct known_answer {
  const char *label;
  enum answer_kind kind;
  enum workload workload, other; /* the second is for the last two kinds */
  enum figure figure;
  double times, low, high, margin; /* `low` and `high` bound `times` */
  const char *meaning;
};

/* The last entry has no label. */
extern const struct known_answer answers[];

static inline bool answer_has_other(const struct known_answer *answer) {
  return answer->kind == ANSWER_ON_HOST || answer->kind == ANSWER_RISE;
}

/* One run of a workload. */
struct observed {
  struct work work;
  double value; /* that was sent for the answer's label, or NaN */
  double seconds;
};

/*
 * Fills in the result, the numbers and the note. A value that was not sent is
 * absent. `other` is ignored unless the answer has one.
 */
void answer_judge(const struct known_answer *answer, const struct observed *own,
                  const struct observed *other, struct check *check);

#endif
