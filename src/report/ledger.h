// SPDX-License-Identifier: MIT
/* A run while it is collected: what is wanted, and how each source fares. */
#ifndef CGPERF_REPORT_LEDGER_H
#define CGPERF_REPORT_LEDGER_H

#include "report/run.h"

#include <pthread.h>

#define MAX_FAILED_ROUNDS 3

/* Times are in ns. */
struct plan {
  bool wanted[NR_KINDS];
  uint64_t interval;
  uint64_t patience;           /* with a source that has never been up */
  uint64_t timeout;            /* of a download, beyond its sampling time */
  const char *token, *ca_file; /* or NULL */
};

struct ledger {
  struct run run;
  struct plan plan;
  uint64_t began;       /* by clock_now() */
  pthread_mutex_t lock; /* for the sources of `run` */
};

/* One source's part. Each belongs to one thread. */
struct account {
  struct ledger *ledger;
  struct run_source *source;
  uint64_t stored[NR_KINDS];
  uint64_t next_ms[NR_KINDS];
  unsigned failed_rounds;
  bool delivered; /* in this round */
};

/* Writes the manifest as it is now. */
int ledger_save(struct ledger *ledger, struct error *error);

/* Whether some source has not been given up. */
bool ledger_is_open(struct ledger *ledger);

/* Where a profile goes that is taken now. */
struct run_path account_path(struct account *account, enum profile_kind kind);

/* Records that the source answered, or that it failed, and why. */
void account_deliver(struct account *account);
void account_fail(struct account *account, const struct error *error);

/*
 * Records that the source is not there. That is a failure, unless it has never
 * been: then it gives true, and the round does not count.
 */
bool account_await(struct account *account, const struct error *error);

/* Gives up after MAX_FAILED_ROUNDS in a row in which nothing was delivered. */
void account_end_round(struct account *account);

static inline bool account_is_open(const struct account *account) {
  return account->source->state != SOURCE_GIVEN_UP;
}

#endif
