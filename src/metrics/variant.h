// SPDX-License-Identifier: MIT
/* One way to measure an event group: its events, and formulas over them. */
#ifndef CGPERF_METRICS_VARIANT_H
#define CGPERF_METRICS_VARIANT_H

#include "metrics/group.h"

#include <regex.h>

#define NOT_SENT (-1)
#define VARIANT_MAX_CHECKS 8

/*
 * Checks need a tolerance, as events are read a moment apart, and some are
 * estimates or have only 8 bits.
 */
#define CHECK_TOLERANCE 0.05

enum smt { SMT_EITHER, SMT_OFF, SMT_ON };

struct variant_event {
  char *event; /* as the user wrote it */
  char name[GROUP_NAME_SIZE];
  int series;
  bool witness; /* it always counts while a task runs */
  bool rare;    /* it can stay at 0 on a busy host */
};

struct variant_formula {
  struct formula *formula;
  char name[GROUP_NAME_SIZE];
  int series;
};

/* A rule that true counts obey, such as "misses <= references". */
struct variant_check {
  char *text;
  struct formula *left, *right;
  bool equal; /* "=" and not "<=" */
};

struct variant {
  char description[128];
  char caveat[128]; /* how it differs from what the group promises, or "" */
  bool has_cpu;
  regex_t cpu;
  enum smt smt;

  /* On a small PMU it may become several sets, each with the first event. */
  bool splits;

  uint64_t series; /* those of the group's that it gives */
  size_t nr_events, nr_formulas, nr_checks;
  struct variant_event events[GROUP_MAX_EVENTS];
  struct variant_formula formulas[GROUP_MAX_SERIES];
  struct variant_check checks[VARIANT_MAX_CHECKS];
};

void variant_free(struct variant *variant);

/* An extended regular expression for a CPU's model, or its first fields. */
int variant_set_cpu(struct variant *variant, const char *expression,
                    struct error *error);

bool variant_suits(const struct variant *variant, const char *model, bool smt);

/* Parses a formula over what the variant has so far, and appends it. */
int variant_add_formula(struct variant *variant, const char *name,
                        const char *formula, struct error *error);

/* The same for "FORMULA = FORMULA" or "FORMULA <= FORMULA". */
int variant_add_check(struct variant *variant, const char *text,
                      struct error *error);

/* An interval's counts, in the order of the events. */
struct counts {
  double seconds;
  double units; /* the boxes of an uncore PMU that were added up; else 1 */
  double of[GROUP_MAX_EVENTS];

  /* For formulas. After a split, each keeps its ratio to the first event. */
  double aligned[GROUP_MAX_EVENTS];
};

/*
 * Computes each series but `running`. One that has no value is NaN. Returns
 * the text of a check that is off by more than CHECK_TOLERANCE, or NULL if
 * there is none.
 */
const char *variant_evaluate(const struct variant *variant,
                             const struct counts *counts,
                             double ret[GROUP_MAX_SERIES]);

#endif
