// SPDX-License-Identifier: MIT
/* What changed from one run to another, and whether that is a regression. */
#ifndef CGPERF_REPORT_COMPARISON_H
#define CGPERF_REPORT_COMPARISON_H

#include "report/analysis.h"

struct criteria {
  double percent;  /* of the earlier total; NaN: nothing is a regression */
  bool fixed_work; /* so a longer run is not allowed for */
};

/* One kind of profile of one source, in both runs. */
struct change {
  const struct track *tracks[NR_SIDES]; /* NULL: it cannot be compared */
  struct profile *summary;
  function_totals_t functions;
  double total[NR_SIDES];
  double scale; /* all values of BEFORE have been multiplied by this */
  double span;  /* if finite: memory peaks are of only so many seconds */
  double grain[NR_SIDES];
  double least_noise;
  double unsampled[NR_SIDES]; /* time that a total lacks, over what it has */
  double lost;                /* samples that BEFORE lacks, over what it has */
  double unnamed;             /* what is in the totals and in no function */
  double unseen;              /* growth after the last snapshot of BEFORE */
  double allowance;           /* of growth, in the profile's unit */
};

struct source_comparison {
  const struct run_source *sources[NR_SIDES]; /* one may be NULL */
  struct change changes[NR_KINDS];
  bool only[NR_KINDS][NR_SIDES]; /* that side's profiles have no counterpart */
};

struct comparison {
  const struct digest *digests[NR_SIDES];
  struct criteria criteria;
  size_t nr_sources;
  struct source_comparison sources[2 * RUN_MAX_SOURCES];
  bool regressed;
  bool incomplete; /* the later run lacks something that the earlier one has */
};

/* Borrows the digests. Call comparison_done() even if it fails. */
int comparison_init(struct comparison *comparison, const struct digest *before,
                    const struct digest *after, struct criteria criteria,
                    struct error *error);
void comparison_done(struct comparison *comparison);

/* How far chance alone can move the difference between two such values. */
double change_noise(const struct change *change, const double values[NR_SIDES]);
bool change_regresses(const struct change *change,
                      const double values[NR_SIDES]);

const char *comparison_label(const struct source_comparison *source);

void comparison_put_json(const struct comparison *comparison, yajl_gen json);

/* comparison_page.c */
void comparison_put_page(const struct comparison *comparison,
                         struct page *page);

#endif
