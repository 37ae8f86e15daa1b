// SPDX-License-Identifier: MIT
#include "counters/tally.h"

#include <math.h>

/* A PMU that never ran may be left to the others if it had this little time. */
#define NEGLIGIBLE_SHARE 0.01

void tally_add(struct tally *tally, const struct reading *difference,
               size_t nr_events) {
  uint64_t enabled = difference->enabled, running = difference->running;

  tally->enabled += enabled;
  if (running == 0) {
    tally->unseen += enabled;
    return;
  }
  if (running > enabled)
    running = enabled;
  tally->running += running;

  double scale = running ? (double)enabled / (double)running : 1;
  for (size_t i = 0; i < nr_events; i++)
    tally->counts[i] += scale * (double)difference->counts[i];
}

void tally_merge(struct tally *sum, const struct tally *part,
                 size_t nr_events) {
  sum->enabled += part->enabled;
  sum->running += part->running;
  sum->unseen += part->unseen;
  for (size_t i = 0; i < nr_events; i++)
    sum->counts[i] += part->counts[i];
}

void tally_estimate(const struct tally *tallies, size_t nr_tallies,
                    size_t nr_events, struct estimate *ret) {
  double enabled = 0, running = 0, unseen = 0;

  *ret = (struct estimate){0};
  for (const struct tally *t = tallies; t < tallies + nr_tallies; t++) {
    enabled += (double)t->enabled;
    running += (double)t->running;
    if (t->unseen == t->enabled) {
      unseen += (double)t->unseen;
      continue;
    }
    double scale = (double)t->enabled / (double)(t->enabled - t->unseen);
    for (size_t i = 0; i < nr_events; i++)
      ret->counts[i] += scale * t->counts[i];
  }

  ret->enabled = enabled;
  ret->idle = enabled <= 0;
  ret->running = ret->idle ? NAN : running / enabled;
  ret->usable = ret->idle || (ret->running >= TALLY_MIN_RUNNING &&
                              unseen <= NEGLIGIBLE_SHARE * enabled);
  for (size_t i = 0; ret->usable && unseen > 0 && i < nr_events; i++)
    ret->counts[i] *= enabled / (enabled - unseen);
}
