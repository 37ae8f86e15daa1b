// SPDX-License-Identifier: MIT
/* The <Profile> block. */
#ifndef CGPERF_ENDPOINT_SETTINGS_H
#define CGPERF_ENDPOINT_SETTINGS_H

#include <stdbool.h>

struct profile_settings {
  bool enabled;
};

#endif
