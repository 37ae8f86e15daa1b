// SPDX-License-Identifier: MIT
/* Reads a profile from a file. The format is found from the contents. */
#ifndef CGPERF_PROFILE_LOAD_H
#define CGPERF_PROFILE_LOAD_H

#include "profile/profile.h"

/*
 * Takes pprof or folded text, gzipped or not. The error names the path and, for
 * another tool's format, the command that converts it.
 */
int profile_load(const char *path, struct profile **ret, struct error *error);

/* The same for a file's bytes. */
int profile_parse(const char *data, size_t size, struct profile **ret,
                  struct error *error);

#endif
