// SPDX-License-Identifier: MIT
/* The <Contention> block. */
#ifndef CGPERF_CONTENTION_SETTINGS_H
#define CGPERF_CONTENTION_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

#define CONTENTION_MIN_WINDOW 10
#define CONTENTION_MAX_WINDOW 120
#define CONTENTION_MAX_OUTLIERS (CONTENTION_MAX_WINDOW / 2)

/* What shows that a target is slow. */
enum signal {
  SIGNAL_AUTO,
  SIGNAL_SCHED,
  SIGNAL_CPI,
  SIGNAL_PRESSURE,
  NR_SIGNALS,
};

/* As in collectd.conf, such as "cpi". */
const char *signal_name(enum signal signal);

struct contention_settings {
  bool enabled;

  /*
   * The analysis never gets SIGNAL_AUTO. That becomes a signal which this host
   * has, with `automatic` set, and `also_sched` says whether the waits are used
   * beside it.
   */
  enum signal signal;
  bool automatic, also_sched;

  /*
   * On this host the group `cache` counts a private cache, whose misses need
   * not affect a neighbour.
   */
  bool misses_are_not_traffic;

  size_t window, outliers, relearn_after; /* intervals */
  double min_cpus, min_sched_cpus;        /* MinCPUs sets both */
  double min_score;
  double min_rise; /* percent */
};

#define CONTENTION_DEFAULTS                                                    \
  ((struct contention_settings){.enabled = true,                               \
                                .window = 30,                                  \
                                .outliers = 5,                                 \
                                .relearn_after = 2160,                         \
                                .min_cpus = 0.25,                              \
                                .min_sched_cpus = 0.01,                        \
                                .min_score = 0.7,                              \
                                .min_rise = 20})

#endif
