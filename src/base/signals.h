// SPDX-License-Identifier: MIT
/* Turns signals into events, so that a command can clean up before it exits. */
#ifndef CGPERF_BASE_SIGNALS_H
#define CGPERF_BASE_SIGNALS_H

#include <signal.h>

/*
 * Blocks SIGINT, SIGTERM, SIGHUP and `more`, which ends with 0, and returns a
 * signalfd for them, or -1 and errno. `ret_caught` may be NULL.
 */
int signals_catch(const int *more, sigset_t *ret_caught);

#endif
