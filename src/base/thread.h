// SPDX-License-Identifier: MIT
/* Threads of the command. */
#ifndef CGPERF_BASE_THREAD_H
#define CGPERF_BASE_THREAD_H

#include "base/log.h"

#include <pthread.h>

/*
 * Starts a thread that takes no signals. Its name has at most 15 bytes. If
 * `ret` is NULL, nobody will join it.
 */
int thread_start(const char *name, void *(*run)(void *), void *data,
                 pthread_t *ret, struct error *error);

#endif
