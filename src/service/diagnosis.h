// SPDX-License-Identifier: MIT
/* Runs `cgperf why` inside the service, for a page or for a warning. */
#ifndef CGPERF_SERVICE_DIAGNOSIS_H
#define CGPERF_SERVICE_DIAGNOSIS_H

#include "service/recorder.h"
#include "why/gather.h"

/*
 * Watches a running target, and gives evidence for the caller to free. Gives
 * -ECANCELED once `cancel` is readable.
 */
int diagnosis_gather(const struct profile_settings *settings,
                     const struct recorder_setup *setup, const char *target,
                     size_t seconds, int cancel, struct evidence **ret,
                     struct error *error);

#endif
