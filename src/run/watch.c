// SPDX-License-Identifier: MIT
#include "run/watch.h"

#include "base/clock.h"
#include "base/text.h"
#include "cgroup/paths.h"
#include "profile/store.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#define RUN_GROUPS "os core cache rdt" /* those that readings.c stores */

#define FOREACH_OPEN(source, watch)                                            \
  for (struct watched *source = (watch)->sources;                              \
       source < (watch)->sources + (watch)->count; source++)                   \
    if (progress_is_open(&source->follower.progress))

int watch_add(struct watch *watch, const char *argument,
              struct progress progress, struct error *error) {
  struct watched *source = &watch->sources[watch->count++];

  source->follower =
      (struct follower){.progress = progress, .host = watch->plan->host};
  source->argument = strdup(argument);
  if (!source->argument)
    return fail_errno(error, -ENOMEM);
  return finder_check(watch->plan->host, argument, error);
}

static void close_monitor(struct watch *watch) {
  monitor_free(watch->monitor);
  watch->monitor = NULL;
}

static void close_sampler(struct watch *watch) {
  sampler_free(watch->sampler);
  watch->sampler = NULL;
}

/* Starts the sampler if need be, and gives it the cgroups of all sources. */
static int aim_sampler(struct watch *watch, struct error *error) {
  strings_t cgroups = {0};
  struct scope scope = {.cgroups = &cgroups};
  int status = 0;

  FOREACH_OPEN(source, watch) {
    ARRAY_FOREACH (path, &source->follower.target.cgroups)
      if (status == 0 && follower_wants_samples(&source->follower) &&
          strings_add(&cgroups, *path) < 0)
        status = fail_errno(error, -ENOMEM);
  }
  if (status == 0 && watch->sampler) {
    status = sampler_set_scope(watch->sampler, &scope, error);
  } else if (status == 0 && cgroups.count) {
    status = sampler_new(watch->plan->host, &scope, &(struct sampling){0},
                         &watch->sampler, error);
    if (status == 0)
      status = sampler_run_in_background(watch->sampler, error);
  }
  if (status < 0)
    close_sampler(watch);
  strings_done(&cgroups);
  return status;
}

/* A sampler that could not start is tried again, and each source is told. */
static void share_out_window(struct watch *watch) {
  struct window *window = NULL;
  struct error error;
  int status = watch->sampler ? sampler_take(watch->sampler, &window, &error)
                              : aim_sampler(watch, &error);

  FOREACH_OPEN(source, watch) {
    if (window || status < 0)
      follower_add(&source->follower, window, &error);
  }
  window_free(window);
}

void watch_done(struct watch *watch) {
  close_sampler(watch);
  close_monitor(watch);
  snapshot_done(&watch->snapshot);
  finder_close(&watch->finder);
  for (size_t i = 0; i < watch->count; i++) {
    follower_done(&watch->sources[i].follower);
    free(watch->sources[i].argument);
  }
}

struct found {
  strings_t cgroups;
  uint64_t identity; /* changes if one of them is made anew */
};

/* The plugin's list of targets may be older than a cgroup's removal. */
static void drop_removed(const struct tree *tree, struct found *found) {
  size_t kept = 0;

  ARRAY_FOREACH (path, &found->cgroups) {
    struct stat about;

    if (fstatat(tree->mount, *path + 1, &about, AT_EMPTY_PATH) < 0) {
      free(*path);
      continue;
    }
    found->identity += hash_bytes(0, &about.st_ino, sizeof(about.st_ino));
    found->cgroups.items[kept++] = *path;
  }
  found->cgroups.count = kept;
}

/* What is under a cgroup is sampled with it, so its coming and going is no
 * change. */
static int find(struct watch *watch, struct watched *source,
                struct found *ret) {
  struct error *error = &source->absence;
  struct roster targets = {0};

  *ret = (struct found){0};
  int status =
      finder_find(&watch->finder, source->argument, &targets, NULL, error);
  if (status == 0 && roster_paths(&targets, &ret->cgroups) < 0)
    status = fail_errno(error, -ENOMEM);
  roster_done(&targets);
  cgroup_paths_keep_outermost(&ret->cgroups);
  drop_removed(watch->finder.tree, ret);
  if (status == 0 && ret->cgroups.count == 0)
    status = fail(error, ENOENT, "no cgroup fits \"%s\"", source->argument);
  if (status < 0) {
    strings_done(&ret->cgroups);
    ret->identity = 0;
  }
  return status;
}

int watch_try(struct watch *watch, struct error *error) {
  if (watch->count == 0)
    return 0;

  /* No sooner, as a run in the background closes what it has inherited. */
  int status = finder_open(&watch->finder, watch->plan->host, error);
  if (status < 0)
    return status;
  watch->finder.follows = true;
  FOREACH_OPEN(source, watch) {
    const char *label = source->follower.progress.source->label;
    struct found found;

    status = find(watch, source, &found);
    if (status == -ENOENT) {
      progress_await(&source->follower.progress, &source->absence);
      continue;
    }
    if (status < 0) {
      *error = source->absence;
      return fail_in(error, status, "%s", label);
    }
    follower_point(&source->follower, &found.cgroups, found.identity);
  }
  status = aim_sampler(watch, error);
  close_sampler(watch);
  FOREACH_OPEN(source, watch) {
    follower_done(&source->follower);
  }
  return status;
}

/* The monitor knows a source by its place in the list. */
static const char *target_of(const struct watch *watch,
                             const struct watched *source,
                             char ret[NAME_SIZE]) {
  text_format(ret, NAME_SIZE, "source%td", source - watch->sources);
  return ret;
}

static void read_counters(struct watch *watch) {
  if (!watch->monitor)
    return;
  monitor_read(watch->monitor, &watch->snapshot);
  FOREACH_OPEN(source, watch) {
    const struct progress *progress = &source->follower.progress;
    struct readout reading = {
        .at = clock_seconds(clock_now() - progress->collection->began),
        .seconds = watch->snapshot.seconds};
    char target[NAME_SIZE];
    bool measured = false;

    target_of(watch, source, target);
    for (size_t i = 0; i < NR_COUNTERS; i++) {
      reading.values[i] =
          snapshot_value(&watch->snapshot, target, counters[i].label);
      measured |= !isnan(reading.values[i]);
    }
    if (measured && readings_add(&progress->source->readings, &reading) < 0)
      log_message(LOG_WARNING, "no memory for the counters");
  }
}

/* So that the next monitor does not say again what this host lacks. */
static void drop_unavailable_groups(struct watch *watch) {
  struct settings *settings = watch->plan->counters;
  strings_t *groups = &settings->collect;
  size_t kept = 0;

  ARRAY_FOREACH (group, groups) {
    char label[VALUE_LABEL_SIZE];

    text_format(label, sizeof(label), "%s-available", *group);
    if (snapshot_value(&watch->snapshot, NAME_SELF, label) == 0)
      free(*group);
    else
      groups->items[kept++] = *group;
  }
  groups->count = kept;
  watch->with_counters = kept > 0;
}

static int open_monitor(struct watch *watch, struct error *error) {
  struct settings *settings = watch->plan->counters;
  char target[NAME_SIZE];
  int status = 0;

  settings_drop_blocks(settings);
  FOREACH_OPEN(source, watch) {
    if (status == 0 && source->follower.target.cgroups.count)
      status =
          settings_select_exactly(settings, target_of(watch, source, target),
                                  &source->follower.target.cgroups, error);
  }
  if (status < 0 || settings->blocks.count == 0)
    return status;
  status = settings_default_groups(settings, RUN_GROUPS, error);
  if (status == 0)
    status = monitor_new_for_command(settings, watch->plan->host,
                                     &watch->monitor, error);
  if (status < 0)
    return status;
  monitor_read(watch->monitor, &watch->snapshot);
  drop_unavailable_groups(watch);
  if (epoll_ctl(watch->events, EPOLL_CTL_ADD, monitor_fd(watch->monitor),
                &(struct epoll_event){.events = EPOLLIN}) < 0)
    return fail_errno(error, -errno);
  return 0;
}

void watch_look(struct watch *watch) {
  bool changed = false;
  struct error error;

  FOREACH_OPEN(source, watch) {
    struct found found;

    find(watch, source, &found);
    if (found.identity != source->follower.identity) {
      if (!changed && watch->sampler)
        share_out_window(watch);
      follower_point(&source->follower, &found.cgroups, found.identity);
      changed = true;
    }
    strings_done(&found.cgroups);
  }
  /* A failure is counted at the tick. */
  if (changed)
    aim_sampler(watch, &error);
  else if (watch->sampler &&
           sampler_count(watch->sampler) >= SAMPLER_WINDOW_SAMPLES)
    share_out_window(watch);
  if (!changed || !watch->with_counters)
    return;
  read_counters(watch);
  close_monitor(watch);
  if (open_monitor(watch, &error) < 0) {
    log_message(LOG_WARNING, "no counters: %s", error.text);
    close_monitor(watch);
    watch->with_counters = false;
  }
}

void watch_begin(struct watch *watch) {
  struct window *window = NULL;

  watch_look(watch);
  if (watch->sampler)
    sampler_take(watch->sampler, &window, &(struct error){0});
  window_free(window);
}

void watch_prime(struct watch *watch) {
  FOREACH_OPEN(source, watch) {
    follower_prime(&source->follower);
  }
}

void watch_wait(struct watch *watch, uint64_t deadline) {
  uint64_t now = clock_now();
  struct timespec timeout = clock_timespec(now < deadline ? deadline - now : 0);

  ppoll(&(struct pollfd){.fd = watch->events, .events = POLLIN}, 1, &timeout,
        NULL);
  if (watch->monitor)
    monitor_follow(watch->monitor);
}

void watch_tick(struct watch *watch) {
  read_counters(watch);
  share_out_window(watch);
  FOREACH_OPEN(source, watch) {
    follower_tick(&source->follower, &source->absence);
  }
}

void watch_finish(struct watch *watch) {
  read_counters(watch);
  if (watch->sampler)
    share_out_window(watch);
  close_sampler(watch);
  FOREACH_OPEN(source, watch) {
    follower_finish(&source->follower);
  }
  FOREACH_OPEN(source, watch) {
    follower_done(&source->follower);
  }
  close_monitor(watch);
}
