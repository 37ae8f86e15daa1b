// SPDX-License-Identifier: MIT
#include "contention/history.h"

#include <string.h>

#define CACHE_LINE 64 /* makes misses comparable with bandwidth */

/* A trait has moved if it is off by this many spreads, and by this much. */
#define SLOW_SPREADS 3.0F
#define MOVED_SPREADS 1.5F
#define LEAST_MOVE 0.06F
#define LEAST_MORE_WORK 0.2F

/* Neighbours move the mix too, through shared caches, but by less than this. */
#define MIX_PER_EXCESS 0.25F

/* The kernel adds up throttled time when a period ends; this is the usual. */
#define THROTTLE_PERIOD 0.1
#define MOST_WAITING 0.95

/* The share of time spent waiting for a CPU that others held. */
static double waiting(const double *inputs, double seconds) {
  /* Unlike cpu_some, cpu_full leaves out waiting for its own threads. */
  double share = inputs[isnan(inputs[IN_CPU_FULL]) ? IN_CPU_SOME : IN_CPU_FULL];

  share /= 100;
  if (inputs[IN_THROTTLED] > 0)
    share -= inputs[IN_THROTTLED] + THROTTLE_PERIOD / seconds;
  return share < 0 ? 0 : share > MOST_WAITING ? MOST_WAITING : share;
}

double level_value(enum signal signal, double level) {
  return signal == SIGNAL_CPI ? exp(level) : fmax(0, -100 * expm1(-level));
}

/* A starved target uses little, so its waiting counts too. */
static bool is_busy(const double *inputs,
                    const struct contention_settings *settings) {
  bool waited = settings->signal == SIGNAL_PRESSURE && inputs[IN_CPU_SOME] > 0;

  return inputs[IN_CPUS] + (waited ? inputs[IN_CPU_SOME] / 100 : 0) >=
         settings->min_cpus;
}

bool observation_matters(const struct observation *observation,
                         const struct contention_settings *settings) {
  return !(observation->inputs[IN_CPUS] < ACTIVE_CPUS) ||
         is_busy(observation->inputs, settings);
}

static void measure_traits(const double *in, double seconds, enum signal signal,
                           float ret[NR_TRAITS]) {
  if (signal == SIGNAL_CPI) {
    ret[LEVEL] = logf((float)in[IN_CPI]);
    ret[MIX] = logf((float)(in[IN_REFERENCES] / in[IN_INSTRUCTIONS]));
    ret[LOAD] = logf((float)in[IN_INSTRUCTIONS]);
  } else {
    ret[LEVEL] = -logf((float)(1 - waiting(in, seconds)));
    ret[MIX] = NAN;
    ret[LOAD] = logf((float)in[IN_CPUS]);
  }
}

static void measure_activity(const double *in,
                             const struct contention_settings *settings,
                             struct interval *ret) {
  bool memory = settings->signal == SIGNAL_CPI;
  bool misses = memory && !settings->misses_are_not_traffic;

  ret->activity[BY_BANDWIDTH] = memory ? (float)in[IN_BANDWIDTH] : NAN;
  ret->activity[BY_OCCUPANCY] = memory ? (float)in[IN_OCCUPANCY] : NAN;
  ret->activity[BY_MISSES] = misses ? (float)in[IN_MISSES] * CACHE_LINE : NAN;
  ret->activity[BY_CPUS] = (float)in[IN_CPUS];
  ret->activity[BY_REFERENCES] = memory ? (float)in[IN_REFERENCES] : NAN;
  ret->activity[BY_WORK] = (float)in[memory ? IN_INSTRUCTIONS : IN_CPUS];
}

static bool beyond(const struct baseline *baseline, float off, float spreads,
                   float least) {
  return baseline->ready && isfinite(off) && off > least &&
         off > spreads * baseline->spread;
}

static enum judgement judge(const struct baseline *baselines,
                            const float off[NR_TRAITS], double min_rise) {
  if (!beyond(&baselines[LEVEL], off[LEVEL], SLOW_SPREADS, 0) ||
      expm1f(off[LEVEL]) < min_rise / 100)
    return USUAL;
  if (beyond(&baselines[LOAD], off[LOAD], MOVED_SPREADS, LEAST_MORE_WORK))
    return SLOW_MORE_WORK;
  if (beyond(&baselines[MIX], fabsf(off[MIX]), MOVED_SPREADS,
             fmaxf(LEAST_MOVE, MIX_PER_EXCESS * off[LEVEL])))
    return SLOW_OTHER_WORK;
  return SLOW;
}

/*
 * A change that no neighbour can have caused is followed within a few dozen
 * intervals: a new version, or another phase. Any other rise is learnt slowly.
 */
static void learn(struct history *history, const float traits[NR_TRAITS],
                  const float off[NR_TRAITS], enum judgement judgement) {
  struct baseline *baselines = history->baselines;
  bool changed =
      judgement != SLOW &&
      (beyond(&baselines[MIX], fabsf(off[MIX]), MOVED_SPREADS, LEAST_MOVE) ||
       beyond(&baselines[LEVEL], -off[LEVEL], MOVED_SPREADS, LEAST_MOVE));

  if (changed || judgement == SLOW_MORE_WORK)
    history->changing++;
  else if (history->changing)
    history->changing--;
  for (int t = 0; t < NR_TRAITS; t++)
    baseline_learn(&baselines[t], traits[t]);
}

void history_relearn(struct history *history, size_t size) {
  for (int t = 0; t < NR_TRAITS; t++)
    if (history->baselines[t].ready)
      baseline_relearn(&history->baselines[t]);
  for (size_t i = 0; i < size; i++)
    history->window[i].judgement = NOT_JUDGED;
  memset(history->counts, 0, sizeof(history->counts));
  history->changing = 0;
}

static void put(struct history *history, size_t size,
                const struct interval *interval) {
  struct interval *slot = &history->window[++history->last % size];

  history->counts[slot->judgement] -= slot->judgement != NOT_JUDGED;
  history->counts[interval->judgement] += interval->judgement != NOT_JUDGED;
  *slot = *interval;
}

void history_catch_up(struct history *history, uint64_t now, size_t size) {
  if (now - history->last > size)
    history->last = now - size;
  while (history->last < now)
    put(history, size, &(struct interval){0});
}

void history_add(struct history *history, uint64_t now, double seconds,
                 const struct observation *observation, bool frozen,
                 const struct contention_settings *settings) {
  struct interval interval = {0};
  float traits[NR_TRAITS] = {NAN}, off[NR_TRAITS];
  size_t size = settings->window;

  history_catch_up(history, now - 1, size);
  if (is_busy(observation->inputs, settings))
    measure_traits(observation->inputs, seconds, settings->signal, traits);
  if (isfinite(traits[LEVEL])) {
    for (int t = 0; t < NR_TRAITS; t++)
      off[t] = traits[t] - history->baselines[t].center;
    if (history->baselines[LEVEL].ready) {
      interval.judgement = judge(history->baselines, off, settings->min_rise);
      interval.excess = off[LEVEL];
      if (!frozen)
        learn(history, traits, off, interval.judgement);
    }
    for (int t = 0; t < NR_TRAITS; t++)
      baseline_note(&history->baselines[t], traits[t]);
  }

  measure_activity(observation->inputs, settings, &interval);
  put(history, size, &interval);
  if (history->changing >= BASELINE_SAMPLES)
    history_relearn(history, size);
}
