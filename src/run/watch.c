// SPDX-License-Identifier: MIT
#include "run/watch.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cgroup/paths.h"
#include "profile/store.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* Between two looks at the cgroups: usually, and after one has come or gone. */
#define LOOK_INTERVAL NS_PER_SECOND
#define LEAST_LOOK_INTERVAL (50 * NS_PER_MS)

/* Snapshots of memory may take a twentieth of a CPU, and this much at once. */
#define SNAPSHOT_TIME_DIVISOR 20
#define SNAPSHOT_BURST (500 * NS_PER_MS)
#define FIRST_EARLY_SNAPSHOT (125 * NS_PER_MS)

#define FOREACH_OPEN(source, watch)                                            \
  for (struct follower *source = (watch)->sources;                             \
       source < (watch)->sources + (watch)->count; source++)                   \
    if (progress_is_open(&source->progress))

int watch_add(struct watch *watch, const char *argument,
              struct progress progress, struct error *error) {
  struct follower *source = &watch->sources[watch->count++];

  *source = (struct follower){.progress = progress,
                              .argument = strdup(argument),
                              .presence.is_pattern = strchr(argument, '*')};
  if (!source->argument)
    return fail_errno(error, -ENOMEM);
  return finder_check(watch->collection->plan.host, argument, error);
}

void watch_done(struct watch *watch) {
  samplers_stop_all(&watch->samplers);
  counting_stop(&watch->counting);
  finder_close(&watch->finder);
  for (size_t i = 0; i < watch->count; i++)
    follower_done(&watch->sources[i]);
}

/* Samples */

/*
 * Gives the samplers the cgroups of all sources, and starts those of the
 * first `nr_kinds` kinds that do not run. A failure is also told with the
 * next window.
 */
static int aim_samplers(struct watch *watch, enum profile_kind nr_kinds,
                        struct error *error) {
  strings_t cgroups = {0};
  int status = 0;

  FOREACH_OPEN(source, watch) {
    ARRAY_FOREACH (path, &source->cgroups)
      if (status == 0 && strings_add(&cgroups, *path) < 0)
        status = fail_errno(error, -ENOMEM);
  }
  if (status == 0)
    samplers_aim(&watch->samplers, &cgroups);
  for (enum profile_kind kind = 0; watch->count && kind < nr_kinds; kind++) {
    int started = samplers_start(&watch->samplers, kind, &cgroups);

    if (started < 0 && status == 0)
      status = fail(error, -started, "%s", watch->samplers.failures[kind].text);
  }
  strings_done(&cgroups);
  return status;
}

/* The sampler of CPU time is started again if it has failed. */
static void share_out_windows(struct watch *watch) {
  struct sampler_result results[NR_KINDS];

  samplers_take(&watch->samplers, results);
  FOREACH_OPEN(source, watch) {
    follower_add_samples(source, results);
  }
  for (size_t kind = 0; kind < NR_KINDS; kind++)
    window_free(results[kind].window);
  if (results[KIND_CPU].has_failed)
    aim_samplers(watch, NR_PERIODIC_KINDS, &(struct error){0});
}

static void store_whole(struct watch *watch, enum profile_kind kind) {
  samplers_stop(&watch->samplers, kind);
  for (size_t i = 0; i < watch->count; i++)
    follower_store_whole(&watch->sources[i], kind);
}

static void take_in_samples(struct watch *watch) {
  const struct sampler *allocs = watch->samplers.of[KIND_ALLOCS];
  bool has_backed_off = allocs && sampler_has_backed_off(allocs);

  if (has_backed_off || samplers_are_full(&watch->samplers))
    share_out_windows(watch);
  if (has_backed_off)
    store_whole(watch, KIND_ALLOCS);
}

/* Finding the cgroups */

struct found {
  strings_t cgroups;
  uint64_t identity; /* changes if one of them is made anew */
  bool has_processes;
  bool by_selector;
};

/* Cgroup v1 does not say, so there every cgroup counts as populated. */
static bool is_populated(const struct tree *tree, const char *path) {
  char events[PATH_MAX + 32];
  uint64_t populated = 1;

  text_format(events, sizeof(events), ".%s/cgroup.events", path);
  file_read_keyed(tree->mount, events, "populated", &populated);
  return populated;
}

/* The plugin's list of targets may be older than a cgroup's removal. */
static void inspect(const struct tree *tree, struct found *found) {
  size_t kept = 0;

  ARRAY_FOREACH (path, &found->cgroups) {
    struct stat about;

    if (fstatat(tree->mount, *path + 1, &about, AT_EMPTY_PATH) < 0) {
      free(*path);
      continue;
    }
    found->identity += hash_bytes(0, &about.st_ino, sizeof(about.st_ino));
    found->has_processes = found->has_processes || is_populated(tree, *path);
    found->cgroups.items[kept++] = *path;
  }
  found->cgroups.count = kept;
}

/*
 * What is under a cgroup is sampled with it, so only the outermost are given.
 */
static int find(struct watch *watch, struct follower *source,
                struct found *ret) {
  struct error *error = &source->absence;
  struct roster targets = {0};
  struct block used = {0};

  *ret = (struct found){0};
  int status =
      finder_find(&watch->finder, source->argument, &targets, &used, error);
  if (status == 0 && roster_paths(&targets, &ret->cgroups) < 0)
    status = fail_errno(error, -ENOMEM);
  roster_done(&targets);
  cgroup_paths_keep_outermost(&ret->cgroups);
  inspect(watch->finder.tree, ret);
  ret->by_selector =
      used.match.count || (ret->cgroups.count == 1 &&
                           follower_fits_path(source, *ret->cgroups.items));
  block_done(&used);
  if (status == 0 && ret->cgroups.count == 0)
    status = fail(error, ENOENT, "no cgroup fits \"%s\"", source->argument);
  if (status < 0) {
    strings_done(&ret->cgroups);
    *ret = (struct found){0};
  }
  return status;
}

/* Returns whether they have changed, so that the counters must start again. */
static bool update_fixed_cgroups(struct follower *source,
                                 const struct found *found) {
  const strings_t *fixed =
      found->by_selector ? &(strings_t){0} : &found->cgroups;

  if (!found->cgroups.count || strings_equal(fixed, &source->fixed_cgroups))
    return false;
  strings_done(&source->fixed_cgroups);
  ARRAY_FOREACH (path, fixed)
    if (strings_add(&source->fixed_cgroups, *path) < 0)
      return false;
  return true;
}

static struct sighting sight(const struct watch *watch,
                             const struct found *found) {
  struct sighting sighting = {.has_processes = found->has_processes,
                              .identity = found->identity};
  char procs[PATH_MAX + 32];

  if (found->cgroups.count == 1) {
    text_format(procs, sizeof(procs), ".%s/cgroup.procs",
                *found->cgroups.items);
    if (tids_read(watch->finder.tree->mount, procs, &sighting.pids) < 0)
      sighting.pids.count = 0;
  }
  return sighting;
}

static void look(struct watch *watch) {
  bool is_first = !watch->last_look, changed = is_first, recount = is_first;

  if (watch->count == 0)
    return;
  finder_refresh(&watch->finder);
  FOREACH_OPEN(source, watch) {
    struct found found;

    find(watch, source, &found);
    presence_note(&source->presence, &source->progress, sight(watch, &found));
    recount |= update_fixed_cgroups(source, &found);
    changed |= found.identity != source->identity;
    source->identity = found.identity;
    if (!is_first && found.cgroups.count && !source->has_appeared)
      source->appeared =
          watch->change_seen ? watch->change_seen : watch->last_look;
    source->has_appeared |= found.cgroups.count > 0;
    follower_set_cgroups(source, &found.cgroups);
  }
  /* A failure is counted at the end of the interval. */
  if (changed)
    aim_samplers(watch, is_first ? NR_PERIODIC_KINDS : 0, &(struct error){0});
  if (recount)
    counting_start(&watch->counting, &watch->finder, watch->events);
  watch->change_seen = 0;
  watch->last_look = clock_now();
}

int watch_try(struct watch *watch, struct error *error) {
  if (watch->count == 0)
    return 0;

  /* No sooner, as a run in the background closes what it has inherited. */
  int status = finder_open(&watch->finder, watch->collection->plan.host, error);
  if (status < 0)
    return status;
  watch->finder.follows = true;
  FOREACH_OPEN(source, watch) {
    struct found found;

    /* Some arguments, such as _host, are no selector. */
    finder_parse(&watch->finder, source->argument, &source->selection.match,
                 error);
    status = find(watch, source, &found);
    strings_done(&found.cgroups);
    if (status == -ENOENT)
      progress_await(&source->progress, &source->absence);
    else if (status < 0)
      return fail(error, -status, "%s: %s", source->progress.source->label,
                  source->absence.text);
  }
  status = aim_samplers(watch, NR_KINDS, error);
  samplers_stop_all(&watch->samplers);
  return status;
}

/* Snapshots of memory */

/* When the next process may be read; UINT64_MAX if there is none. */
static uint64_t next_snapshot_step(struct watch *watch) {
  uint64_t ahead = SNAPSHOT_BURST * SNAPSHOT_TIME_DIVISOR;

  FOREACH_OPEN(source, watch) {
    if (source->snapshot)
      return watch->snapshots_paid - MIN(ahead, watch->snapshots_paid);
  }
  return UINT64_MAX;
}

/* Reads processes until none is left, or until the budget is spent. */
static void work_on_snapshots(struct watch *watch) {
  while (next_snapshot_step(watch) <= clock_now()) {
    uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);

    FOREACH_OPEN(source, watch) {
      if (source->snapshot)
        follower_step_snapshot(source);
    }
    watch->snapshots_paid =
        MAX(watch->snapshots_paid, clock_now()) +
        SNAPSHOT_TIME_DIVISOR * (clock_read(CLOCK_THREAD_CPUTIME_ID) - before);
  }
}

static void take_snapshots(struct watch *watch) {
  FOREACH_OPEN(source, watch) {
    follower_begin_snapshot(source);
  }
  work_on_snapshots(watch);
}

/*
 * A source's first snapshot is taken as soon as it has a process. A command
 * may not last for an interval, so it gets one every second, and at first
 * more often.
 */
static void take_early_snapshots(struct watch *watch) {
  const struct collection *collection = watch->collection;
  uint64_t now = clock_now(), age = now - collection->began;
  bool is_due = now >= watch->next_early_snapshot;

  FOREACH_OPEN(source, watch) {
    if (is_due || (!collection->run.command.is_source &&
                   !source->progress.stored[KIND_HEAP] &&
                   !source->progress.source->failures))
      follower_begin_snapshot(source);
  }
  if (is_due)
    watch->next_early_snapshot = age + NS_PER_SECOND < collection->plan.interval
                                     ? now + MIN(age, NS_PER_SECOND)
                                     : UINT64_MAX;
}

/* The course of a run */

void watch_begin(struct watch *watch) {
  const struct collection *collection = watch->collection;
  bool is_command = collection->run.command.is_source;
  struct window *window = NULL;

  watch->counting = (struct counting){.plan = &collection->plan,
                                      .followers = watch->sources,
                                      .nr_followers = watch->count};
  look(watch);
  /* A command that is still held is a copy of this process. */
  if (!is_command || collection->plan.delay)
    take_snapshots(watch);

  /* These need every window from the first on, so they start last. */
  aim_samplers(watch, NR_KINDS, &(struct error){0});

  /* The time that all this took is in no CPU profile and in no counter. */
  if (watch->samplers.of[KIND_CPU])
    sampler_take(watch->samplers.of[KIND_CPU], &window, &(struct error){0});
  window_free(window);
  counting_skip(&watch->counting);
  watch->next_early_snapshot =
      is_command ? clock_now() + FIRST_EARLY_SNAPSHOT : UINT64_MAX;
}

static uint64_t next_look(const struct watch *watch) {
  return MIN(watch->last_look +
                 (watch->change_seen ? LEAST_LOOK_INTERVAL : LOOK_INTERVAL),
             watch->next_early_snapshot);
}

void watch_wait(struct watch *watch, uint64_t deadline) {
  const struct tree *tree = watch->finder.tree;
  bool has_begun = watch->last_look != 0;
  struct pollfd fds[] = {
      {.fd = watch->events, .events = POLLIN},
      {.fd = has_begun && !watch->change_seen ? tree->inotify : -1,
       .events = POLLIN}};

  if (has_begun)
    deadline = MIN(deadline, MIN(next_look(watch), next_snapshot_step(watch)));

  struct timespec timeout =
      clock_timespec(deadline - MIN(clock_now(), deadline));
  ppoll(fds, COUNT_OF(fds), &timeout, NULL);
  if (fds[1].revents)
    watch->change_seen = clock_now();
  if (watch->counting.monitor)
    monitor_follow(watch->counting.monitor);
  if (has_begun && clock_now() >= next_look(watch)) {
    look(watch);
    take_early_snapshots(watch);
    take_in_samples(watch);
  }
  work_on_snapshots(watch);
}

static void store_cpu(struct watch *watch) {
  look(watch);
  counting_read(&watch->counting);
  share_out_windows(watch);
  FOREACH_OPEN(source, watch) {
    follower_store_cpu(source);
  }
}

void watch_tick(struct watch *watch) {
  store_cpu(watch);
  take_snapshots(watch);
  FOREACH_OPEN(source, watch) {
    follower_end_round(source);
  }
}

void watch_finish(struct watch *watch) {
  store_cpu(watch);
  store_whole(watch, KIND_OFFCPU);
  store_whole(watch, KIND_ALLOCS);
  samplers_stop_all(&watch->samplers);
  counting_stop(&watch->counting);
  /* One that is still under way is too slow to be waited for. */
  if (next_snapshot_step(watch) == UINT64_MAX)
    watch->snapshots_paid = 0;
  take_snapshots(watch);
  for (size_t i = 0; i < watch->count; i++) {
    struct follower *source = &watch->sources[i];

    source->progress.source->memory_is_slow = source->snapshot != NULL;
    if (!watch->collection->run.command.is_source)
      presence_finish(&source->presence, &source->progress);
  }
}
