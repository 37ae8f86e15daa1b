// SPDX-License-Identifier: MIT
/* Saves a profile of a target that a warning is about, in the Directory. */
#ifndef CGPERF_SERVICE_WARNINGS_H
#define CGPERF_SERVICE_WARNINGS_H

#include "service/recorder.h"

/* With a history, the profile begins so long before the warning. */
#define MINUTES_BEFORE_WARNING 5

/* Called from a recording's own thread, with the paths of its two files. */
typedef void on_recorded_t(const char *target, const char *pprof,
                           const char *svg);

struct warnings;

/* Borrows all of them. Returns NULL without memory. */
struct warnings *warnings_new(const struct profile_settings *settings,
                              struct registry *registry,
                              struct recorder *recorder,
                              on_recorded_t *on_recorded);

/* Waits for the recordings, so stop the recorder first. */
void warnings_free(struct warnings *warnings);

/*
 * Starts a recording, and returns at once. It does nothing while the target
 * cools down, or if MaxRecordings are running. Call it from one thread only.
 */
void warnings_record(struct warnings *warnings, const char *target);

#endif
