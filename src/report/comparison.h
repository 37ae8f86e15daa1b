// SPDX-License-Identifier: MIT
/* What changed from some runs to others, and whether that is a regression. */
#ifndef CGPERF_REPORT_COMPARISON_H
#define CGPERF_REPORT_COMPARISON_H

#include "report/cause.h"
#include "report/warnings.h"

/* The runs of one side. Each is a repetition of the same test. */
struct side_runs {
  size_t count;
  struct digest *digests[MAX_RUNS_OF_A_SIDE];
  double work[MAX_RUNS_OF_A_SIDE]; /* for BASIS_GIVEN_WORK */
};

struct criteria {
  double percent; /* of the earlier total; NaN: nothing is a regression */
  enum basis basis;
  bool by_instructions; /* they decide in place of CPU time */
};

struct source_comparison {
  const char *label;
  struct recorded_sources recorded;
  struct change changes[NR_PERIODIC_KINDS];
  struct difference instructions;
};

struct comparison {
  const struct side_runs *sides; /* NR_SIDES of them */
  struct criteria criteria;      /* with the basis that was chosen */
  ARRAY(struct source_comparison *) sources;
  struct difference wall_time; /* in ns, if both sides did the same work */
  /* The part of its growth that is CPU time, or waits for a CPU. */
  double wall_time_explained;
  struct run_warnings warnings;
  bool knows_alerts; /* every run has a list of them */
  ARRAY(const struct alert *) new_alerts;

  bool is_empty;    /* the sides have no kind of profile in common */
  bool has_verdict; /* a percentage was given, and the runs are comparable */
  bool regressed;
  bool incomplete; /* too little was seen to say that nothing got worse */
  struct sentence headline;
};

/* Borrows the runs. Call comparison_done() even if it fails. */
int comparison_init(struct comparison *comparison,
                    const struct side_runs sides[NR_SIDES],
                    struct criteria criteria, struct error *error);
void comparison_done(struct comparison *comparison);

/* The run that stands for a side in names, plots and files: its first. */
static inline const struct run *
comparison_run(const struct comparison *comparison, enum side side) {
  return &comparison->sides[side].digests[0]->run;
}

/* The mean of a counter over a side's runs, or NaN. */
double comparison_counter(const struct source_comparison *source,
                          enum side side, size_t counter);

/* wall_time.c. It does nothing unless the lengths of the runs are costs. */
void comparison_judge_wall_time(struct comparison *comparison);

/* verdict.c. It fills in the verdict and the headline; returns 0 or -ENOMEM. */
int comparison_reach_verdict(struct comparison *comparison);

/* Whether a kind of profile can fail the comparison. */
static inline bool comparison_gates(const struct comparison *comparison,
                                    enum profile_kind kind) {
  return kind != KIND_CPU || !comparison->criteria.by_instructions;
}

/*
 * Adds " went from 1 s to 1.2 s (+20%)". If the difference is a function's,
 * `whole` is the total.
 */
void describe_difference(struct sentence *sentence,
                         const struct difference *difference, const char *unit,
                         const struct difference *whole);

/* comparison_json.c and comparison_page.c */
void comparison_put_json(const struct comparison *comparison, yajl_gen json);
void comparison_put_page(const struct comparison *comparison,
                         struct page *page);

#endif
