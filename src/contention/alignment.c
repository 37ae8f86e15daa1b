// SPDX-License-Identifier: MIT
#include "contention/alignment.h"

#include <string.h>

#define LEAST_KNOWN 0.75 /* of the slow intervals, and of the usual ones */
#define LEAST_RISE 0.25  /* of the activity in the slow intervals */
#define LEAST_WORK_CORRELATION 0.75F

struct interval_sums {
  double all, known, activity;
};

/* Returns false if too little of the activity was measured. */
static bool align_by(const struct interval *victim,
                     const struct interval *suspect, size_t size,
                     enum measure measure, struct alignment *ret) {
  struct interval_sums usual = {0}, slow = {0};
  double y = 0, xx = 0, xy = 0, yy = 0;

  for (size_t i = 0; i < size; i++) {
    struct interval_sums *side = victim[i].judgement == USUAL ? &usual : &slow;
    double activity = suspect[i].activity[measure], excess = victim[i].excess;

    if (victim[i].judgement == NOT_JUDGED)
      continue;
    side->all++;
    if (isnan(activity))
      continue;
    side->known++;
    side->activity += activity;
    y += excess;
    xx += activity * activity;
    xy += activity * excess;
    yy += excess * excess;
  }
  if (usual.known <= LEAST_KNOWN * usual.all ||
      slow.known <= LEAST_KNOWN * slow.all)
    return false;

  double n = usual.known + slow.known, x = usual.activity + slow.activity;
  double high = slow.activity / slow.known;
  double rise = high - usual.activity / usual.known;
  double spreads = (n * xx - x * x) * (n * yy - y * y);

  if (rise > LEAST_RISE * high && spreads > 0)
    *ret = (struct alignment){(float)((n * xy - x * y) / sqrt(spreads)),
                              (float)rise};
  return true;
}

/* A fellow victim misses more and runs longer, but gets no more done. */
static bool did_more(const struct interval *victim,
                     const struct interval *suspect, size_t size) {
  struct alignment work = {0};

  if (!align_by(victim, suspect, size, BY_REFERENCES, &work))
    align_by(victim, suspect, size, BY_WORK, &work);
  return work.correlation >= LEAST_WORK_CORRELATION;
}

void align(const struct interval *victim, const struct interval *suspect,
           size_t size, struct alignment ret[NR_MEASURES]) {
  memset(ret, 0, NR_MEASURES * sizeof(*ret));
  if (!did_more(victim, suspect, size))
    return;
  align_by(victim, suspect, size, BY_OCCUPANCY, &ret[BY_OCCUPANCY]);
  if (!align_by(victim, suspect, size, BY_BANDWIDTH, &ret[BY_BANDWIDTH]) &&
      !align_by(victim, suspect, size, BY_MISSES, &ret[BY_MISSES]))
    align_by(victim, suspect, size, BY_CPUS, &ret[BY_CPUS]);
}

/* Misses are kept in bytes per second. */
static int unit_of(int measure) {
  return measure == BY_MISSES ? BY_BANDWIDTH : measure;
}

void scale_include(struct scale *scale,
                   const struct alignment alignments[NR_MEASURES]) {
  for (int m = 0; m < NR_MEASURES; m++) {
    float *largest = &scale->largest[unit_of(m)];

    *largest = fmaxf(*largest, alignments[m].rise * alignments[m].correlation);
  }
}

float alignment_score(const struct alignment alignments[NR_MEASURES],
                      const struct scale *scale, enum measure *ret_measure) {
  float best = 0;

  for (int m = 0; m < NR_MEASURES; m++) {
    float correlation = fminf(alignments[m].correlation, 1);
    if (correlation <= 0)
      continue;

    float share = alignments[m].rise * correlation / scale->largest[unit_of(m)];
    float score = correlation * sqrtf(sqrtf(share));
    if (score > best) {
      best = score;
      *ret_measure = (enum measure)m;
    }
  }
  return best;
}
