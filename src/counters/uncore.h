// SPDX-License-Identifier: MIT
/* A group of uncore events: on every box of every socket, for no cgroup. */
#ifndef CGPERF_COUNTERS_UNCORE_H
#define CGPERF_COUNTERS_UNCORE_H

#include "counters/layout.h"

struct uncore_sum {
  int socket;
  bool whole;     /* else a box has failed, or was hardly on its PMU */
  double running; /* 0 to 1: that of the box that ran least; or NaN */
  struct counts counts;
};

/* Zero it and set the layout, which it borrows. */
struct uncore {
  const struct layout *layout;
  ARRAY(struct uncore_box) boxes; /* none while it is closed */

  /* From uncore_read(). */
  struct uncore_sum total;
  ARRAY(struct uncore_sum) sockets;
};

/* Tries to open it, without counting. */
int uncore_check(const struct layout *layout, const struct cpus *cpus,
                 struct error *error);

int uncore_open(struct uncore *uncore, const struct cpus *cpus,
                struct error *error);

/* May be called on one that is closed. */
void uncore_close(struct uncore *uncore);

/* Ends an interval. If a box fails, the sums are partial; open it again. */
int uncore_read(struct uncore *uncore, double seconds);

#endif
