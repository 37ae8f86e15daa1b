// SPDX-License-Identifier: MIT
/*
 * Records targets into the Directory on request, each in a thread of its own.
 */
#ifndef CGPERF_ENDPOINT_TRIGGER_H
#define CGPERF_ENDPOINT_TRIGGER_H

#include "endpoint/recording.h"

struct trigger;

/* Called from a recording's thread with the recorder's data, and no lock. */
typedef void on_recorded_t(void *data, const char *target, const char *pprof,
                           const char *svg);

/* Borrows the recorder. */
int trigger_new(const struct recorder *recorder, on_recorded_t *on_recorded,
                struct trigger **ret);

/* Waits for the recordings, so make the recorder's `stop` readable first. */
void trigger_free(struct trigger *trigger);

/*
 * Any thread may call it, and it returns at once. It does nothing while the
 * target cools down, or if MaxRecordings are running.
 */
void trigger_pull(struct trigger *trigger, const char *target);

#endif
