// SPDX-License-Identifier: MIT
/*
 * Flame graphs. Each is an SVG with a still picture and the whole of its
 * stacks. Where scripts run, viewer.js puts a viewer in its place, with
 * zoom, search and a table of functions. The profile service's pages use the
 * same viewer.
 */
#ifndef CGPERF_PROFILE_FLAME_H
#define CGPERF_PROFILE_FLAME_H

#include "profile/profile.h"

#include <stdio.h>

/* How each of our HTML pages begins. It fetches nothing, not even an icon. */
#define FLAME_PAGE_HEAD                                                        \
  "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"            \
  "<meta name=\"viewport\" content=\"width=device-width\">\n"                  \
  "<link rel=\"icon\" href=\"data:,\">\n"

struct flame {
  const char *title;
  size_t type; /* negative values are left out */

  /* Colours show the change from `base_type`, of the same profile. */
  bool differential;
  size_t base_type;

  /* The profile's duration without gaps, or 0 for all of it. */
  int64_t recorded_ms;

  /* For a page, which has one <script> with flame_script after its graphs. */
  bool embedded;
};

extern const char flame_script[];

/* These return 0 or -ENOMEM. The profile's comments stand under the title. */
int flame_write(const struct profile *profile, const struct flame *flame,
                FILE *out);

/* An HTML page with only this graph. */
int flame_write_page(const struct profile *profile, struct flame flame,
                     FILE *out);

/* flame_data.c: the JSON that the viewer takes, as viewer.js describes it. */
int flame_write_data(const struct profile *profile, const struct flame *flame,
                     FILE *out);

#endif
