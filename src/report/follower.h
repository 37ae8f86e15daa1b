// SPDX-License-Identifier: MIT
/* Collects from the cgroups of one source, as they come and go. */
#ifndef CGPERF_REPORT_FOLLOWER_H
#define CGPERF_REPORT_FOLLOWER_H

#include "report/ledger.h"
#include "sampler/sampler.h"

struct follower {
  struct account account;
  const struct host *host;
  strings_t cgroups;
  uint64_t identity;
  struct sampler *sampler; /* for the caller to run; or NULL */
};

/*
 * Tells it which cgroups the source has now, and takes the list. `identity` is
 * another whenever one of them is, even at the same path. Returns 1 after a
 * change, 0 without one, or the error of a sampler that cannot start.
 */
int follower_point(struct follower *follower, strings_t *cgroups,
                   uint64_t identity, struct error *error);

/* Drops what has been sampled in this window. */
void follower_rewind(struct follower *follower);

/* Takes the first snapshot of memory, as soon as there is a process. */
void follower_prime(struct follower *follower);

/* Ends an interval. `absence` says why, if the source has no cgroups. */
void follower_tick(struct follower *follower, const struct error *absence);

/* Stores what it has. follower_done() drops that. */
void follower_finish(struct follower *follower);
void follower_done(struct follower *follower);

#endif
