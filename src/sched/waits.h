// SPDX-License-Identifier: MIT
/* Sums of waits for a CPU, by who waited and by a detail. No system calls. */
#ifndef CGPERF_SCHED_WAITS_H
#define CGPERF_SCHED_WAITS_H

#include "base/array.h"
#include "sched/tables.h"

#include <stdbool.h>
#include <stdint.h>

/*
 * A detail is a neighbour, one of the totals below, or DETAIL_LATENCY plus the
 * number of a range of lengths. They sort in that order.
 */
enum wait_total {
  WAIT_RUNNING, /* not a wait, but what waits are compared with */
  WAIT_WAITING,
  WAIT_UNEXPLAINED,
  WAIT_LIMITED,
  WAIT_FOR_OBSERVER,
  NR_WAIT_TOTALS,
};

#define DETAIL_TOTAL (DETAIL_LATENCY - NR_WAIT_TOTALS)

struct wait_sum {
  uint64_t who, detail;
  uint64_t ns, count;
};

/* A zeroed one is empty. */
struct waits {
  ARRAY(struct wait_sum) sums;
  size_t merged; /* how many there were after the last merge */
};

/* Returns -ENOMEM if memory runs out, or there are too many different sums. */
int waits_add(struct waits *waits, struct wait_sum sum);

/* Sorts the sums by `who` and `detail`, and joins those with both the same. */
void waits_merge(struct waits *waits);

void waits_clear(struct waits *waits);
void waits_done(struct waits *waits);

/*
 * From the merged sums of one histogram: the length in ns that this share of
 * the waits does not exceed. It is the mean of the range in which that falls.
 */
double waits_quantile(const struct wait_sum *ranges, size_t count,
                      double share);

#endif
