// SPDX-License-Identifier: MIT
/* The <Contention> block. */
#ifndef CGPERF_CONTENTION_SETTINGS_H
#define CGPERF_CONTENTION_SETTINGS_H

#include "base/log.h"

#include <stddef.h>

struct settings;

#define CONTENTION_MIN_WINDOW 10
#define CONTENTION_MAX_WINDOW 120

/* What shows that a target is slow. The analysis never gets SIGNAL_AUTO. */
enum signal { SIGNAL_AUTO, SIGNAL_CPI, SIGNAL_PRESSURE };

struct contention_settings {
  bool enabled;
  enum signal signal;
  size_t window, outliers, relearn_after; /* intervals */
  double min_cpus, min_score;
  double min_rise; /* percent */
};

#define CONTENTION_DEFAULTS                                                    \
  ((struct contention_settings){.enabled = true,                               \
                                .window = 30,                                  \
                                .outliers = 5,                                 \
                                .relearn_after = 2160,                         \
                                .min_cpus = 0.25,                              \
                                .min_score = 0.7,                              \
                                .min_rise = 20})

/*
 * Has every block collect and send what the analysis reads, and nothing else
 * that it did not already. Takes finished settings, and finishes them again.
 */
int contention_require(enum signal signal, struct settings *settings,
                       struct error *error);

#endif
