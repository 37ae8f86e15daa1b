// SPDX-License-Identifier: MIT
#include "counters/trial.h"

#include <math.h>

/* A trial that does not get to run proves nothing, and so passes. */
static enum verdict try_counting(const struct layout *layout,
                                 const struct cpus *cpus) {
  struct counts counts = {.seconds = 1, .units = 1};
  struct share_sum shares = {0};
  double values[GROUP_MAX_SERIES];
  bool dead = false;

  for (size_t s = 0; s < layout->nr_sets; s++) {
    double rates[GROUP_MAX_EVENTS];
    struct event_set set;
    struct reading total;
    int aliased = 0;

    layout_set(layout, cpus, s, &set);
    if (probe_own_thread(&set, &total) < 0)
      return COUNTS_POSSIBLE;
    for (size_t i = 0; i < set.size; i++) {
      int e = set.events[i];

      rates[i] = 1e9 * (double)total.counts[i] / (double)total.running;
      if (e == SET_LEADER_ONLY)
        continue;
      aliased += set.shares >> i & 1 &&
                 fabs(rates[i] - rates[0]) < CHECK_TOLERANCE * rates[0];
      dead |= layout->witnesses >> e & 1 && !probe_is_plausible(rates[i], 1e9);
      counts.aligned[e] = rates[i] * layout->events[e].scale;
    }
    /* One share might truly have all slots, so ask for two if there are two. */
    int needed = __builtin_popcount(set.shares) > 1 ? 2 : 1;
    if (aliased >= needed)
      return SHARES_ARE_SLOTS;
    share_sum_add(&shares, &set, rates);
  }
  return dead || share_sum_is_wrong(&shares) ||
                 variant_evaluate(layout->variant, &counts, values)
             ? COUNTS_IMPOSSIBLE
             : COUNTS_POSSIBLE;
}

/* An interrupt can spoil one trial, so a verdict needs three that agree. */
enum verdict trial_count(const struct layout *layout, const struct cpus *cpus) {
  enum verdict verdict = COUNTS_POSSIBLE;

  for (int i = 0; layout->kind == PMU_CORE && i < 3; i++) {
    enum verdict latest = try_counting(layout, cpus);

    if (latest == COUNTS_POSSIBLE)
      return latest;
    verdict = latest > verdict ? latest : verdict;
  }
  return verdict;
}
