// SPDX-License-Identifier: MIT
#include "sampler/slowdown.h"

#include <math.h>

/* What uses less than one CPU loses the probes' time from the clock's. */
static double time_of(struct time_spent spent) {
  return fmax((double)spent.on_cpu, (double)spent.on_clock);
}

bool slowdown_add(struct slowdown *slowdown, struct time_spent spent,
                  double limit) {
  slowdown->total.in_probes += spent.in_probes;
  slowdown->total.on_cpu += spent.on_cpu;
  slowdown->total.on_clock += spent.on_clock;
  slowdown->excess = fmax(
      slowdown->excess + (double)spent.in_probes - limit * time_of(spent), 0);
  return slowdown->excess > SLOWDOWN_ALLOWANCE;
}

double slowdown_share(const struct slowdown *slowdown) {
  double time = time_of(slowdown->total);

  return time > 0 ? fmin((double)slowdown->total.in_probes / time, 1) : 0;
}
