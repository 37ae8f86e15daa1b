// SPDX-License-Identifier: MIT
/*
 * Many healthy services have a thread that only sleeps between two chores, or
 * only waits for a message on a connection, or for its turn to accept a client.
 * It delays no request. These rules tell such a thread from one that does.
 */
#ifndef CGPERF_WHY_BACKGROUND_H
#define CGPERF_WHY_BACKGROUND_H

#include "why/evidence.h"

/* The mean length of its waits in seconds, but no more than was watched. */
double place_mean_wait(const struct evidence *evidence,
                       const struct place *place);

/* The time of a place, or of a whole activity, without such threads. */
double delay_at(const struct evidence *evidence, enum activity activity,
                const struct place *place);
double delay_in(const struct evidence *evidence, enum activity activity);

#endif
