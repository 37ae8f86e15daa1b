// SPDX-License-Identifier: MIT
#include "report/follower.h"

#include "profile/save.h"

/* Takes the result of making a profile, and the profile. */
static void store(struct follower *follower, enum profile_kind kind, int status,
                  struct profile *profile, struct error *error) {
  struct account *account = &follower->account;

  /* Between two processes a cgroup is empty, which says nothing of memory. */
  if (status == 0 && (kind == KIND_CPU || profile->samples.count)) {
    status = profile_save(profile, PROFILE_PPROF, NULL,
                          account_path(account, kind).text, error);
    account->stored[kind] += status == 0;
    if (status == 0)
      account_deliver(account);
  } else if (status == 0 && !account->ledger->plan.wanted[KIND_CPU]) {
    account_deliver(account);
  }
  if (status < 0) {
    fail_in(error, status, "%s profile", kind_names[kind]);
    account_fail(account, error);
  }
  profile_free(profile);
}

static void end_window(struct follower *follower) {
  struct sampler_counts counts = {0};
  struct profile *profile = NULL;
  struct error error;

  if (!follower->sampler)
    return;

  int status = sampler_take(follower->sampler, &profile, &counts, &error);
  follower->account.source->lost_samples += counts.lost;
  store(follower, KIND_CPU, status, profile, &error);
}

static void take_snapshot(struct follower *follower) {
  struct scope scope = {.cgroups = &follower->cgroups};
  struct profile *profile = NULL;
  struct error error;

  if (!follower->cgroups.count ||
      !follower->account.ledger->plan.wanted[KIND_HEAP])
    return;

  int status = heap_snapshot(follower->host, &scope, &profile, &error);
  if (status != -ENOENT) /* it went a moment ago */
    store(follower, KIND_HEAP, status, profile, &error);
}

static int start_sampler(struct follower *follower, struct error *error) {
  struct scope scope = {.cgroups = &follower->cgroups};

  if (follower->sampler || !follower->cgroups.count ||
      !follower->account.ledger->plan.wanted[KIND_CPU])
    return 0;
  return sampler_new(follower->host, &scope, &(struct sampling){0},
                     &follower->sampler, error);
}

int follower_point(struct follower *follower, strings_t *cgroups,
                   uint64_t identity, struct error *error) {
  if (identity == follower->identity) {
    strings_done(cgroups);
    return 0;
  }
  end_window(follower);
  follower_done(follower);
  follower->cgroups = *cgroups;
  follower->identity = identity;
  *cgroups = (strings_t){0};

  int status = start_sampler(follower, error);
  return status < 0 ? status : 1;
}

void follower_rewind(struct follower *follower) {
  struct profile *profile;

  if (follower->sampler &&
      sampler_take(follower->sampler, &profile, NULL, &(struct error){0}) == 0)
    profile_free(profile);
}

void follower_prime(struct follower *follower) {
  const struct account *account = &follower->account;

  if (!account->stored[KIND_HEAP] && !account->source->failures)
    take_snapshot(follower);
}

void follower_tick(struct follower *follower, const struct error *absence) {
  struct account *account = &follower->account;
  struct error error;

  end_window(follower);
  take_snapshot(follower);
  if (start_sampler(follower, &error) < 0)
    account_fail(account, &error);
  if (follower->cgroups.count || account->delivered ||
      !account_await(account, absence))
    account_end_round(account);
  if (!account_is_open(account))
    follower_done(follower);
}

void follower_finish(struct follower *follower) {
  end_window(follower);
  take_snapshot(follower);
}

void follower_done(struct follower *follower) {
  sampler_free(follower->sampler);
  follower->sampler = NULL;
  follower->identity = 0;
  strings_done(&follower->cgroups);
}
