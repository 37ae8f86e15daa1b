// SPDX-License-Identifier: MIT
#include "run/readings.h"

#include "base/json_members.h"

#include <string.h>

const struct counter counters[NR_COUNTERS] = {
    [COUNTER_CPUS] = {"os-cpus", "CPUs", "count", NULL},
    {"os-context_switches", "Context switches a second", "count", NULL},
    {"os-page_faults", "Page faults a second", "count", NULL},
    {"core-cpi", "Cycles per instruction", "count", "core-instructions"},
    [COUNTER_INSTRUCTIONS] = {"core-instructions", "Instructions a second",
                              "count", NULL},
    {"cache-references", "Cache references a second", "count", NULL},
    {"cache-misses", "Cache misses a second", "count", NULL},
    {"cache-miss", "Cache misses, percent", "count", "cache-references"},
    {"cache-mpki", "Cache misses per 1000 instructions", "count",
     "core-instructions"},
    {"rdt-bandwidth", "Memory bandwidth a second", "bytes", NULL},
    [COUNTER_OCCUPANCY] = {"rdt-llc_occupancy", "Cache occupancy", "bytes",
                           NULL},
    [COUNTER_WAITING] = {"sched-waiting_others",
                         "Seconds a second spent waiting behind other cgroups",
                         "count", NULL},
};

static double weight_of(const struct readout *reading, size_t counter) {
  const char *divisor = counters[counter].divisor;

  for (size_t i = 0; divisor && i < NR_COUNTERS; i++)
    if (strcmp(counters[i].label, divisor) == 0)
      return reading->seconds * reading->values[i];
  return reading->seconds;
}

static double mean_of(const struct readout *first, size_t count,
                      size_t counter) {
  double sum = 0, weights = 0;

  for (size_t i = 0; i < count; i++) {
    double weight = weight_of(&first[i], counter);

    if (weight > 0 && !isnan(first[i].values[counter])) {
      sum += weight * first[i].values[counter];
      weights += weight;
    }
  }
  return weights > 0 ? sum / weights : NAN;
}

double readings_mean(const readings_t *readings, size_t counter) {
  return mean_of(readings->items, readings->count, counter);
}

double readings_sum(const readings_t *readings, enum counter_id counter,
                    double seconds) {
  double sum = 0, measured = 0;

  ARRAY_FOREACH (reading, readings) {
    if (reading->values[counter] >= 0) {
      sum += reading->seconds * reading->values[counter];
      measured += reading->seconds;
    }
  }
  return counter_covers(measured, seconds) && isfinite(sum) ? sum : NAN;
}

void readout_shorten(struct readout *reading, double seconds) {
  if (seconds <= 0 || seconds >= reading->seconds)
    return;
  for (size_t i = 0; i < NR_COUNTERS; i++)
    if (!counters[i].divisor && i != COUNTER_OCCUPANCY)
      reading->values[i] *= reading->seconds / seconds;
  reading->seconds = seconds;
}

static void join(readings_t *readings, struct readout *pair) {
  struct readout joined = {pair[1].at, pair[0].seconds + pair[1].seconds, {0}};
  const struct readout *last = &readings->items[--readings->count];

  for (size_t i = 0; i < NR_COUNTERS; i++)
    joined.values[i] = mean_of(pair, 2, i);
  memmove(pair, pair + 1, (size_t)(last - pair) * sizeof(*pair));
  *pair = joined;
}

int readings_add(readings_t *readings, const struct readout *reading) {
  if (array_push(readings, *reading) < 0)
    return -ENOMEM;

  struct readout *pair = readings->items, *last = pair + readings->count - 1;
  if (last > pair && last->seconds < MIN_SPAN_SHARE * last[-1].seconds &&
      last->seconds < 1) {
    join(readings, last - 1);
  } else if (readings->count > MAX_READINGS) {
    for (struct readout *at = pair; at < last; at++)
      if (at[0].seconds + at[1].seconds < pair[0].seconds + pair[1].seconds)
        pair = at;
    join(readings, pair);
  }
  return 0;
}

void readings_put_json(const readings_t *readings, yajl_gen json) {
  yajl_gen_array_open(json);
  ARRAY_FOREACH (reading, readings) {
    yajl_gen_map_open(json);
    put_number(json, "at", reading->at);
    put_number(json, "seconds", reading->seconds);
    for (size_t i = 0; i < NR_COUNTERS; i++)
      put_number(json, counters[i].label, reading->values[i]);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
}

int readings_from_json(readings_t *readings, yajl_val array) {
  for (size_t n = 0; n < json_length(array); n++) {
    yajl_val object = array->u.array.values[n];
    struct readout reading = {.at = member_number(object, "at"),
                              .seconds = member_number(object, "seconds")};

    if (!(reading.at >= 0 && reading.seconds > 0))
      return -EINVAL;
    for (size_t i = 0; i < NR_COUNTERS; i++)
      reading.values[i] = member_number(object, counters[i].label);
    if (readings_add(readings, &reading) < 0)
      return -ENOMEM;
  }
  return 0;
}
