// SPDX-License-Identifier: MIT
/* Saves a profile and a diagnosis of a target that a warning is about. */
#ifndef CGPERF_SERVICE_WARNINGS_H
#define CGPERF_SERVICE_WARNINGS_H

#include "service/recorder.h"

/* With a history, the profile begins so long before the warning. */
#define MINUTES_BEFORE_WARNING 5

/* The paths of what was saved. `why` is "" if there is no diagnosis. */
struct recorded {
  char pprof[PATH_MAX], svg[PATH_MAX], why[PATH_MAX];
};

/* It is called from a recording's own thread. */
typedef void on_recorded_t(const char *target, const struct recorded *files);

struct warnings;

/*
 * Borrows all of them. The diagnoses end once `stop` is readable. Returns NULL
 * without memory.
 */
struct warnings *warnings_new(const struct profile_settings *settings,
                              const struct recorder_setup *setup,
                              struct recorder *recorder, int stop,
                              on_recorded_t *on_recorded);

/* Waits for the recordings, so stop them and the recorder first. */
void warnings_free(struct warnings *warnings);

/*
 * Starts a recording, and returns at once. It does nothing while the target
 * cools down, or if MaxRecordings are running. Call it from one thread only.
 */
void warnings_record(struct warnings *warnings, const char *target);

#endif
