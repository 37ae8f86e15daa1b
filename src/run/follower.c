// SPDX-License-Identifier: MIT
#include "run/follower.h"

#include "base/text.h"
#include "profile/save.h"
#include "sampler/heap.h"

/* Takes the result of making a profile, and the profile. */
static void store(struct follower *follower, enum profile_kind kind, int status,
                  struct profile *profile, struct error *error) {
  struct progress *progress = &follower->progress;

  /* Between two processes a cgroup is empty, which says nothing of memory. */
  if (status == 0 && (kind == KIND_CPU || profile->samples.count)) {
    status = profile_save(profile, PROFILE_PPROF, NULL,
                          progress_path(progress, kind).text, error);
    progress->stored[kind] += status == 0;
    if (status == 0)
      progress_deliver(progress);
  } else if (status == 0 && !progress->collection->plan.wanted[KIND_CPU]) {
    progress_deliver(progress);
  }
  if (status < 0) {
    fail_in(error, status, "%s profile", kind_names[kind]);
    progress_fail(progress, error);
  }
  profile_free(profile);
}

static void end_window(struct follower *follower) {
  struct profile *profile = NULL;
  struct error error;

  if (!follower->cpu.profile)
    return;
  follower->progress.source->lost_samples += follower->cpu.totals.lost_samples;

  int status = extract_finish(&follower->cpu, true, &profile);
  store(follower, KIND_CPU, status < 0 ? fail_errno(&error, status) : 0,
        profile, &error);
}

static void take_snapshot(struct follower *follower) {
  struct scope scope = {.cgroups = &follower->target.cgroups};
  struct profile *profile = NULL;
  struct error error;

  if (!follower->target.cgroups.count ||
      !follower->progress.collection->plan.wanted[KIND_HEAP])
    return;

  int status = heap_snapshot(follower->host, &scope, &profile, &error);
  if (status != -ENOENT) /* it went a moment ago */
    store(follower, KIND_HEAP, status, profile, &error);
}

void follower_point(struct follower *follower, strings_t *cgroups,
                    uint64_t identity) {
  end_window(follower);
  follower_done(follower);
  text_format(follower->target.name, NAME_SIZE, "%s",
              follower->progress.source->label);
  follower->target.cgroups = *cgroups;
  follower->identity = identity;
  *cgroups = (strings_t){0};
}

bool follower_wants_samples(const struct follower *follower) {
  return follower->target.cgroups.count &&
         follower->progress.collection->plan.wanted[KIND_CPU];
}

void follower_add(struct follower *follower, const struct window *window,
                  const struct error *failure) {
  struct choice choice = {.targets = &follower->target, .nr_targets = 1};
  struct error error;

  if (!follower_wants_samples(follower))
    return;
  if (!window)
    error = *failure;
  else if (extract_add(&follower->cpu, window, &choice) < 0)
    fail_errno(&error, -ENOMEM);
  else
    return;
  /* A profile with a gap would understate the CPU time. */
  extract_done(&follower->cpu);
  store(follower, KIND_CPU, -EIO, NULL, &error);
}

void follower_prime(struct follower *follower) {
  const struct progress *progress = &follower->progress;

  if (!progress->stored[KIND_HEAP] && !progress->source->failures)
    take_snapshot(follower);
}

void follower_tick(struct follower *follower, const struct error *absence) {
  struct progress *progress = &follower->progress;

  end_window(follower);
  take_snapshot(follower);
  if (follower->target.cgroups.count || progress->delivered ||
      !progress_await(progress, absence))
    progress_end_round(progress);
  if (!progress_is_open(progress))
    follower_done(follower);
}

void follower_finish(struct follower *follower) {
  end_window(follower);
  take_snapshot(follower);
}

void follower_done(struct follower *follower) {
  extract_done(&follower->cpu);
  follower->identity = 0;
  strings_done(&follower->target.cgroups);
}
