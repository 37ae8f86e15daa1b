// SPDX-License-Identifier: MIT
/* Adds up a profile by activity and by function. */
#ifndef CGPERF_WHY_PLACES_H
#define CGPERF_WHY_PLACES_H

#include "profile/profile.h"
#include "why/evidence.h"

/*
 * Fills in the zeroed totals of the activities that the profile has. `seconds`
 * is the time that it covers. Returns 0 or -ENOMEM.
 */
int places_find(const struct profile *profile, double seconds,
                struct activity_total totals[NR_ACTIVITIES]);

/* Gives the share of a CPU profile that each of these places has in it. */
int places_weigh(const struct profile *profile,
                 const struct activity_total *running,
                 double ret_shares[MAX_PLACES]);

#endif
