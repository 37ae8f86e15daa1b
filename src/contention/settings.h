// SPDX-License-Identifier: MIT
/* The <Contention> block. */
#ifndef CGPERF_CONTENTION_SETTINGS_H
#define CGPERF_CONTENTION_SETTINGS_H

#include <stdbool.h>

struct contention_settings {
  bool enabled;
};

#endif
