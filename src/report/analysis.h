// SPDX-License-Identifier: MIT
/* The report on one run. */
#ifndef CGPERF_REPORT_ANALYSIS_H
#define CGPERF_REPORT_ANALYSIS_H

#include "report/warnings.h"

/* A summary, if there is one, and its functions. */
struct function_ranking {
  struct profile *summary;
  function_totals_t functions;
};

struct source_analysis {
  function_totals_t functions[NR_KINDS]; /* of the tracks that have a summary */
  const struct stored_window *first, *peak, *last; /* of memory; or NULL */
  struct function_ranking at_peak;
  struct function_ranking growth; /* from the first snapshot to the last */
  struct function_ranking
      allocated; /* up to the last, freed or not; Go tells that */
};

struct analysis {
  const struct digest *digest;
  struct run_warnings warnings;
  struct source_analysis sources[RUN_MAX_SOURCES];
};

/* Borrows the digest. Call analysis_done() even if it fails. */
int analysis_init(struct analysis *analysis, const struct digest *digest,
                  struct error *error);
void analysis_done(struct analysis *analysis);

void analysis_put_json(const struct analysis *analysis, yajl_gen json);

/* analysis_page.c */
void analysis_put_page(const struct analysis *analysis, struct page *page);

#endif
