// SPDX-License-Identifier: MIT
/* Small line plots over the time of a run. */
#ifndef CGPERF_REPORT_PLOT_H
#define CGPERF_REPORT_PLOT_H

#include "report/digest.h"
#include "report/page.h"

/*
 * Each draws one line or, with two, the first as "before" and the second as
 * "after". What has fewer than two points is not drawn.
 */
void plot_tracks(struct page *page, const struct track *const *tracks,
                 size_t count);
void plot_counter(struct page *page, const readings_t *const *readings,
                  size_t count, size_t counter);

#endif
