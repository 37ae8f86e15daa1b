// SPDX-License-Identifier: MIT
#include "service/feed.h"

#include "base/clock.h"
#include "service/messages.h"

/* The list is sent whole, so a long one is sent less often. */
#define LEAST_PAUSE (20 * NS_PER_MS)
#define PAUSE_PER_CGROUP (500 * NS_PER_US)

uint64_t target_feed_update(struct target_feed *feed,
                            const struct monitor *monitor,
                            struct channel *channel) {
  uint64_t version = monitor_roster_version(monitor) + 1;
  uint64_t now = clock_read(CLOCK_BOOTTIME);
  struct roster roster;

  if (version == feed->told)
    return UINT64_MAX;
  if (now < feed->not_before)
    return feed->not_before - now;
  if (monitor_roster(monitor, &roster) == 0 &&
      targets_put(channel, &roster) == 0)
    feed->told = version;
  feed->not_before = now + LEAST_PAUSE;
  ARRAY_FOREACH (entry, &roster.entries)
    feed->not_before += entry->cgroups.count * PAUSE_PER_CGROUP;
  roster_done(&roster);
  return version == feed->told ? UINT64_MAX : feed->not_before - now;
}
