// SPDX-License-Identifier: MIT
/* A folder in which profiles are saved, among other people's files. */
#ifndef CGPERF_SERVICE_STORE_H
#define CGPERF_SERVICE_STORE_H

#include "base/array.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define STORE_PPROF ".pb.gz"
#define STORE_SVG ".svg"
#define STORE_WHY ".txt"

/* "20260131T235959Z". */
struct stamp {
  char text[sizeof("00000000T000000Z")];
};
struct stamp stamp_of(time_t time);
bool is_stamp(const char *text);

/* "DIRECTORY/cgperf-LABEL-STAMP.svg". Returns false if it is too long. */
bool store_path(const char *directory, const char *label, const char *stamp,
                const char *ending, char ret[PATH_MAX]);

/* Adds the stamp of each pprof file with this label. */
int store_list(const char *directory, const char *label, strings_t *stamps);

/*
 * Deletes the oldest regular files with such names, until the rest of them take
 * up no more than `budget` bytes. It spares those with this label and stamp,
 * which look oldest after the clock was set back.
 */
int store_prune(const char *directory, uint64_t budget, const char *label,
                const char *stamp);

#endif
