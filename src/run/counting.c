// SPDX-License-Identifier: MIT
#include "run/counting.h"

#include "base/text.h"

#include <sys/epoll.h>

#define RUN_GROUPS                                                             \
  "os sched core cache rdt" /* those that readings.c stores                    \
                             */

/* The monitor knows a source by its place in the list. */
static const char *target_of(size_t place, char ret[NAME_SIZE]) {
  text_format(ret, NAME_SIZE, "source%zu", place);
  return ret;
}

void counting_read(struct counting *counting) {
  if (!counting->monitor)
    return;
  monitor_read(counting->monitor, &counting->snapshot);
  for (size_t place = 0; place < counting->nr_followers; place++) {
    struct follower *follower = &counting->followers[place];
    struct readout reading = {
        .at = collection_seconds(follower->progress.collection),
        .seconds = counting->snapshot.seconds};
    char target[NAME_SIZE];
    bool measured = false;

    target_of(place, target);
    for (size_t i = 0; i < NR_COUNTERS; i++) {
      reading.values[i] =
          snapshot_value(&counting->snapshot, target, counters[i].label);
      measured |= !isnan(reading.values[i]);
    }
    if (measured && progress_is_open(&follower->progress))
      follower_add_counters(follower, reading);
  }
}

/* So that the next monitor does not say again what this host lacks. */
static void drop_unavailable_groups(struct counting *counting) {
  struct settings *settings = counting->plan->counters;
  strings_t *groups = &settings->collect;
  size_t kept = 0;

  ARRAY_FOREACH (group, groups) {
    char label[VALUE_LABEL_SIZE];

    text_format(label, sizeof(label), "%s-available", *group);
    if (snapshot_value(&counting->snapshot, NAME_SELF, label) == 0)
      free(*group);
    else
      groups->items[kept++] = *group;
  }
  groups->count = kept;
  counting->is_off = kept == 0;
}

static int select_source(struct settings *settings, const struct finder *finder,
                         const struct follower *follower, const char *target,
                         struct error *error) {
  if (follower->fixed_cgroups.count || !follower->selection.match.count)
    return settings_select_exactly(settings, target, &follower->fixed_cgroups,
                                   error);

  struct block *block = settings_add_block(settings);
  if (!block)
    return fail_errno(error, -ENOMEM);

  int status = finder_parse(finder, follower->argument, &block->match, error);
  return status < 0 ? status : block_set_name(block, target, error);
}

static int open_monitor(struct counting *counting, const struct finder *finder,
                        int epoll, struct error *error) {
  struct settings *settings = counting->plan->counters;
  char target[NAME_SIZE];
  int status = 0;

  settings_drop_blocks(settings);
  for (size_t place = 0; status == 0 && place < counting->nr_followers; place++)
    status = select_source(settings, finder, &counting->followers[place],
                           target_of(place, target), error);
  if (status < 0 || settings->blocks.count == 0)
    return status;
  settings->expects_absence = true;
  status = settings_default_groups(settings, RUN_GROUPS, error);
  if (status == 0)
    status = monitor_new_for_command(settings, counting->plan->host,
                                     &counting->monitor, error);
  if (status < 0)
    return status;
  monitor_read(counting->monitor, &counting->snapshot);
  drop_unavailable_groups(counting);
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, monitor_fd(counting->monitor),
                &(struct epoll_event){.events = EPOLLIN}) < 0)
    return fail_errno(error, -errno);
  return 0;
}

void counting_start(struct counting *counting, const struct finder *finder,
                    int epoll) {
  struct error error;

  if (counting->is_off || !counting->plan->counters)
    return;
  counting_read(counting);
  counting_stop(counting);
  if (open_monitor(counting, finder, epoll, &error) < 0) {
    log_message(LOG_WARNING, "the run has no counters: %s", error.text);
    counting_stop(counting);
    counting->is_off = true;
  }
}

void counting_skip(struct counting *counting) {
  if (counting->monitor)
    monitor_read(counting->monitor, &counting->snapshot);
}

void counting_stop(struct counting *counting) {
  monitor_free(counting->monitor);
  counting->monitor = NULL;
  snapshot_done(&counting->snapshot);
}
