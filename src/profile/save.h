// SPDX-License-Identifier: MIT
/* Writes profiles to files, in any of the formats. */
#ifndef CGPERF_PROFILE_SAVE_H
#define CGPERF_PROFILE_SAVE_H

#include "profile/profile.h"

#include <stdio.h>

enum profile_format {
  PROFILE_PPROF,
  PROFILE_FOLDED,
  PROFILE_SVG,
  PROFILE_HTML
};

/* "pprof", "folded", "svg" or "html". */
int profile_format_parse(const char *name, enum profile_format *ret,
                         struct error *error);

/* By the ending: .pb.gz (or .pprof), .folded, .svg or .html. */
int profile_format_of(const char *path, enum profile_format *ret,
                      struct error *error);

/* `title` heads a flame graph. `out` is flushed. */
int profile_write(const struct profile *profile, enum profile_format format,
                  const char *title, FILE *out, struct error *error);

/* The file appears whole or not at all. Errors name the path. */
int profile_save(const struct profile *profile, enum profile_format format,
                 const char *title, const char *path, struct error *error);

/* Fails if profile_save() could not write there. Call it before a recording. */
int profile_can_save(const char *path, struct error *error);

#endif
