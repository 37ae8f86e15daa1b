// SPDX-License-Identifier: MIT
/* Limits how often repeated failures are logged. */
#ifndef CGPERF_SERVICE_COMPLAINTS_H
#define CGPERF_SERVICE_COMPLAINTS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct complaints {
  pthread_mutex_t lock;
  struct {
    uint64_t cause, quiet_until;
  } recent[16];
};

#define COMPLAINTS_INITIALIZER                                                 \
  { .lock = PTHREAD_MUTEX_INITIALIZER }

/*
 * Whether to log a failure now: each cause is logged once a minute, and
 * hides no other. A cause is an errno, and a text that may be NULL. Any
 * thread may ask.
 */
bool complaints_allow(struct complaints *complaints, int status,
                      const char *text);

#endif
