// SPDX-License-Identifier: MIT
#include "report/ledger.h"

#include "base/clock.h"

#include <string.h>
#include <sys/param.h>

int ledger_save(struct ledger *ledger, struct error *error) {
  pthread_mutex_lock(&ledger->lock);
  int status = run_save(&ledger->run, error);
  pthread_mutex_unlock(&ledger->lock);
  return status;
}

bool ledger_is_open(struct ledger *ledger) {
  bool open = false;

  pthread_mutex_lock(&ledger->lock);
  for (size_t i = 0; i < ledger->run.nr_sources; i++)
    open |= ledger->run.sources[i].state != SOURCE_GIVEN_UP;
  pthread_mutex_unlock(&ledger->lock);
  return open;
}

struct run_path account_path(struct account *account, enum profile_kind kind) {
  uint64_t ms = (clock_now() - account->ledger->began) / NS_PER_MS;

  ms = MAX(ms, account->next_ms[kind]);
  account->next_ms[kind] = ms + 1;
  return run_profile(&account->ledger->run, account->source, kind, ms);
}

void account_deliver(struct account *account) {
  struct run_source *source = account->source;

  account->delivered = true;
  pthread_mutex_lock(&account->ledger->lock);
  source->state = SOURCE_UP;
  if (!source->failures)
    *source->problem.text = '\0';
  pthread_mutex_unlock(&account->ledger->lock);
}

/* Returns whether it is news. */
static bool note(struct account *account, const struct error *error,
                 unsigned failures) {
  struct run_source *source = account->source;
  bool news = strcmp(source->problem.text, error->text) != 0;

  pthread_mutex_lock(&account->ledger->lock);
  source->problem = *error;
  source->failures += failures;
  pthread_mutex_unlock(&account->ledger->lock);
  return news;
}

void account_fail(struct account *account, const struct error *error) {
  if (note(account, error, 1))
    log_message(LOG_WARNING, "%s: %s", account->source->label, error->text);
}

static void give_up(struct account *account, const char *reason) {
  log_message(LOG_WARNING, "gave up on %s: %s", account->source->label, reason);
  pthread_mutex_lock(&account->ledger->lock);
  account->source->state = SOURCE_GIVEN_UP;
  pthread_mutex_unlock(&account->ledger->lock);
}

bool account_await(struct account *account, const struct error *error) {
  const struct ledger *ledger = account->ledger;

  if (account->source->state != SOURCE_AWAITED) {
    account_fail(account, error);
    return false;
  }
  if (note(account, error, 0))
    log_message(LOG_NOTICE, "waiting for %s: %s", account->source->label,
                error->text);
  if (clock_now() - ledger->began > ledger->plan.patience)
    give_up(account, "it did not come up in time");
  return true;
}

void account_end_round(struct account *account) {
  account->failed_rounds = account->delivered ? 0 : account->failed_rounds + 1;
  account->delivered = false;
  if (account->failed_rounds == MAX_FAILED_ROUNDS)
    give_up(account, "three failures in a row");
}
