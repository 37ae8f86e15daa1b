// SPDX-License-Identifier: MIT
#include "run/follower.h"

#include "base/clock.h"
#include "base/text.h"
#include "cgroup/paths.h"
#include "profile/save.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* The stack of CPU time in which no sample was taken. */
#define NOT_SAMPLED "[not sampled]"

static const struct run_plan *plan_of(const struct follower *follower) {
  return &follower->progress.collection->plan;
}

void follower_done(struct follower *follower) {
  free(follower->argument);
  free(follower->presence.last.pids.items);
  for (size_t kind = 0; kind < NR_KINDS; kind++)
    extract_done(&follower->extracts[kind]);
  heap_reader_free(follower->snapshot);
  block_done(&follower->selection);
  strings_done(&follower->cgroups);
  strings_done(&follower->fixed_cgroups);
  strings_done(&follower->target.cgroups);
}

/* Takes the result of making a profile, and the profile. */
static void store(struct follower *follower, enum profile_kind kind, int status,
                  struct profile *profile, struct error *error) {
  struct progress *progress = &follower->progress;

  /* Between two processes a cgroup is empty, which says nothing of memory. */
  if (status == 0 && (kind != KIND_HEAP || profile->samples.count)) {
    status = profile_save(profile, PROFILE_PPROF, NULL,
                          progress_path(progress, kind).text, error);
    progress->stored[kind] += status == 0;
    if (status == 0)
      progress_deliver(progress);
  } else if (status == 0 && !plan_of(follower)->wanted[KIND_CPU]) {
    progress_deliver(progress);
  }
  if (status < 0) {
    fail_in(error, status, "%s profile", kind_names[kind]);
    progress_fail(progress, error);
  }
  profile_free(profile);
}

/* Its cgroups */

static void remember(struct follower *follower, const char *path) {
  struct error error;

  if (strings_add(&follower->target.cgroups, path) < 0)
    store(follower, KIND_CPU, fail_errno(&error, -ENOMEM), NULL, &error);
}

static void remember_present_cgroups(struct follower *follower) {
  if (!plan_takes_samples(plan_of(follower)))
    return;
  ARRAY_FOREACH (path, &follower->cgroups)
    remember(follower, *path);
  cgroup_paths_keep_outermost(&follower->target.cgroups);
}

void follower_set_cgroups(struct follower *follower, strings_t *cgroups) {
  strings_done(&follower->cgroups);
  follower->cgroups = *cgroups;
  *cgroups = (strings_t){0};
  remember_present_cgroups(follower);
}

bool follower_fits_path(const struct follower *follower, const char *path) {
  const struct selector *selector = follower->selection.match.items;

  return follower->selection.match.count && !selector->is_name &&
         pattern_match(selector->pattern, path, &(struct captures){0});
}

/* A cgroup can come and go between two looks, but its samples have its path. */
static void remember_brief_cgroups(struct follower *follower,
                                   const struct window *window) {
  char path[PATH_MAX];

  ARRAY_FOREACH (part, &window->parts) {
    text_format(path, sizeof(path), "%s", (*part)->cgroup);
    while (strchr(path, '/') && !follower_fits_path(follower, path))
      *strrchr(path, '/') = '\0';
    if (*path)
      remember(follower, path);
  }
  cgroup_paths_keep_outermost(&follower->target.cgroups);
}

/* Samples */

static void add_result(struct follower *follower, enum profile_kind kind,
                       const struct sampler_result *result) {
  struct choice choice = {.targets = &follower->target, .nr_targets = 1};
  struct extract *extract = &follower->extracts[kind];
  struct error error = result->error;
  int status = result->has_failed ? -EIO : 0;

  if (result->window)
    remember_brief_cgroups(follower, result->window);
  if (!follower->target.cgroups.count && !extract->profile)
    return;
  if (result->window && extract_add(extract, result->window, &choice) < 0)
    status = fail_errno(&error, -ENOMEM);
  /* The values of a profile with a gap would be too low. */
  if (status < 0) {
    extract_done(extract);
    store(follower, kind, status, NULL, &error);
  }
}

void follower_add_samples(struct follower *follower,
                          const struct sampler_result results[NR_KINDS]) {
  text_format(follower->target.name, NAME_SIZE, "%s",
              follower->progress.source->label);
  for (enum profile_kind kind = 0; kind < NR_KINDS; kind++)
    add_result(follower, kind, &results[kind]);
  strings_done(&follower->target.cgroups);
  remember_present_cgroups(follower);
}

void follower_store_whole(struct follower *follower, enum profile_kind kind) {
  struct profile *profile = NULL;
  struct error error;

  if (!follower->extracts[kind].profile)
    return;

  int status = extract_finish(&follower->extracts[kind], true, &profile);
  store(follower, kind, status < 0 ? fail_errno(&error, status) : 0, profile,
        &error);
}

void follower_add_counters(struct follower *follower, struct readout reading) {
  if (follower->appeared)
    readout_shorten(&reading, clock_seconds(clock_now() - follower->appeared));
  if (!isnan(reading.values[COUNTER_CPUS])) {
    follower->counted_cpu += reading.seconds * reading.values[COUNTER_CPUS];
    follower->counted_seconds += reading.seconds;
  }
  if (readings_add(&follower->progress.source->readings, &reading) < 0)
    log_message(LOG_WARNING, "no memory for the counters");
}

/* The kernel's counter is exact, and samples only say how to divide it. */
static int scale_to_counter(struct profile *profile, double cpu_seconds) {
  size_t type = profile->default_type;
  double sampled = (double)profile_total(profile, type);
  double counted = cpu_seconds * NS_PER_SECOND;

  if (counted < 1)
    return 0;
  if (sampled > 0) {
    int status = profile_comment(profile,
                                 "the values are scaled by %.3f, to add up to "
                                 "the CPU time that the kernel counted",
                                 counted / sampled);
    return status < 0 ? status
                      : profile_scale(profile, type, counted / sampled);
  }

  uint32_t frame = profile_add_frame(profile, 0, NOT_SAMPLED);
  return profile_add_sample(
      profile,
      &(struct profile_sample){.stack = &frame,
                               .depth = 1,
                               .values = (int64_t[]){0, llround(counted)}});
}

/*
 * The kernel does not say whose samples it lost, so each source takes
 * its share.
 */
static uint64_t own_lost_samples(const struct extract *cpu) {
  double all = (double)(cpu->samples + cpu->others);
  double share = all > 0 ? (double)cpu->samples / all : 1;

  return (uint64_t)llround(share * (double)cpu->totals.lost_samples);
}

void follower_store_cpu(struct follower *follower) {
  struct extract *cpu = &follower->extracts[KIND_CPU];
  struct profile *profile = NULL;
  struct error error;

  if (cpu->profile) {
    int64_t *duration = &cpu->profile->duration;

    if (follower->appeared)
      *duration = MIN(*duration, (int64_t)(clock_now() - follower->appeared));
    follower->progress.source->lost_samples += own_lost_samples(cpu);

    int status = extract_finish(cpu, true, &profile);
    if (status == 0 &&
        counter_covers(follower->counted_seconds,
                       clock_seconds((uint64_t)profile->duration)))
      status = scale_to_counter(profile, follower->counted_cpu);
    store(follower, KIND_CPU, status < 0 ? fail_errno(&error, status) : 0,
          profile, &error);
  }
  follower->counted_cpu = follower->counted_seconds = 0;
}

/* Memory */

void follower_begin_snapshot(struct follower *follower) {
  struct scope scope = {.cgroups = &follower->cgroups};
  struct error error;

  if (follower->snapshot || !follower->cgroups.count ||
      !plan_of(follower)->wanted[KIND_HEAP])
    return;

  int status = heap_reader_new(plan_of(follower)->host, &scope,
                               &follower->snapshot, &error);
  if (status < 0 && status != -ENOENT) /* which means that it has just gone */
    store(follower, KIND_HEAP, status, NULL, &error);
}

void follower_step_snapshot(struct follower *follower) {
  struct profile *profile = NULL;
  struct error error;

  int status = heap_reader_step(follower->snapshot, &profile, &error);
  if (status > 0)
    return;
  heap_reader_free(follower->snapshot);
  follower->snapshot = NULL;
  store(follower, KIND_HEAP, status, profile, &error);
}

void follower_end_round(struct follower *follower) {
  const bool *wanted = plan_of(follower)->wanted;
  struct progress *progress = &follower->progress;

  /* A round in which there was nothing to store has not failed. */
  if (!wanted[KIND_CPU] && (wanted[KIND_HEAP] ? follower->snapshot != NULL
                                              : follower->cgroups.count > 0))
    progress_deliver(progress);
  if (follower->cgroups.count || progress->delivered ||
      !progress_await(progress, &follower->absence))
    progress_end_round(progress);
  /* A pattern that fits nothing between two jobs has missed nothing. */
  if (follower->presence.is_pattern)
    progress->absences = 0;
}
