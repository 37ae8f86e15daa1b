// SPDX-License-Identifier: MIT
/* Records a target's CPU time and its waits, and its neighbours' CPU time. */
#ifndef CGPERF_WHY_PROFILES_H
#define CGPERF_WHY_PROFILES_H

#include "sampler/extract.h"
#include "sampler/sampler.h"
#include "why/evidence.h"

#define MAX_SAMPLED_NEIGHBOURS (2 * MAX_NEIGHBOURS)

/* One profile in the making. */
struct sampled {
  char name[EVIDENCE_TEXT_SIZE];
  struct roster_entry entry;
  bool is_without_descendants;
  struct extract extract;
};

/* One sampler. It has none after a failure, and `error` then says why. */
struct profile_source {
  struct sampler *sampler;
  struct error error;
  size_t count;
  struct sampled sampled[1 + MAX_SAMPLED_NEIGHBOURS]; /* the target is first */
};

/* Zero it first. What fails here does not end the watching: it is noted. */
struct profiles {
  struct profile_source cpu, waits;
};

void profiles_start(struct profiles *profiles, const struct host *host,
                    const struct roster_entry *target,
                    struct sampling sampling);
void profiles_done(struct profiles *profiles);

/* Samples a neighbour from now on, if there is room and it is new. */
void profiles_add_neighbour(struct profiles *profiles, const char *name,
                            const strings_t *cgroups,
                            bool is_without_descendants);

/* Call it often, so that the samplers' windows stay small. */
void profiles_drain(struct profiles *profiles);

/*
 * Ends the recording, and writes the activities and each neighbour's function.
 * The target was gone for the last `seconds_gone` of it.
 */
void profiles_report(struct profiles *profiles, double seconds_gone,
                     struct evidence *evidence);

#endif
