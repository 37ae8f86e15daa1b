// SPDX-License-Identifier: MIT
/* Flame graphs in SVG, with hover, zoom and search, that need no other file. */
#ifndef CGPERF_PROFILE_FLAME_H
#define CGPERF_PROFILE_FLAME_H

#include "profile/profile.h"

#include <stdio.h>

struct flame {
  const char *title;
  size_t type; /* negative values are left out */

  /* Colours show the change from `base_type`, of the same profile. */
  bool differential;
  size_t base_type;
  double base_scale; /* multiplies its values */

  /* For a page, which has one <script> with flame_script after its graphs. */
  bool embedded;
};

extern const char flame_script[];

/* The profile's comments stand under the title. Returns 0 or -ENOMEM. */
int flame_write(const struct profile *profile, const struct flame *flame,
                FILE *out);

#endif
