// SPDX-License-Identifier: MIT
/* The folder in which recordings are kept, among other people's files. */
#ifndef CGPERF_ENDPOINT_STORE_H
#define CGPERF_ENDPOINT_STORE_H

#include "endpoint/recording.h"

#include <time.h>

/* "DIRECTORY/cgperf-TARGET-20260131T235959Z.svg". False if it is too long. */
bool store_path(const char *directory, const char *target, time_t time,
                enum recording_format format, char ret[PATH_MAX]);

/*
 * Deletes the oldest regular files with such names, until the rest of them take
 * up no more than `budget` bytes. It spares those of `target` at `time`, which
 * look oldest after the clock was set back.
 */
int store_prune(const char *directory, uint64_t budget, const char *target,
                time_t time);

#endif
