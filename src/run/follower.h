// SPDX-License-Identifier: MIT
/* Collects from the cgroups of one source, as they come and go. */
#ifndef CGPERF_RUN_FOLLOWER_H
#define CGPERF_RUN_FOLLOWER_H

#include "run/progress.h"
#include "sampler/extract.h"

struct follower {
  struct progress progress;
  const struct host *host;
  struct roster_entry target; /* its label, and the cgroups that it has now */
  uint64_t identity; /* changes whenever a cgroup does, even at the same path */
  struct extract cpu; /* the samples since the last profile was stored */
};

/* Stores the samples so far, and takes the list as the cgroups from now on. */
void follower_point(struct follower *follower, strings_t *cgroups,
                    uint64_t identity);

/* Whether it has cgroups to sample now. */
bool follower_wants_samples(const struct follower *follower);

/* Takes its samples from a window. NULL means that sampling failed so. */
void follower_add(struct follower *follower, const struct window *window,
                  const struct error *failure);

/* Takes the first snapshot of memory, as soon as there is a process. */
void follower_prime(struct follower *follower);

/* Ends an interval. `absence` says why, if the source has no cgroups. */
void follower_tick(struct follower *follower, const struct error *absence);

/* Stores what it has. follower_done() drops that. */
void follower_finish(struct follower *follower);
void follower_done(struct follower *follower);

#endif
