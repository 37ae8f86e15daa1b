// SPDX-License-Identifier: MIT
/* Tells the service of a monitor's targets soon after they change. */
#ifndef CGPERF_SERVICE_FEED_H
#define CGPERF_SERVICE_FEED_H

#include "base/channel.h"
#include "monitor/monitor.h"

/* A zeroed feed has told nothing yet. */
struct target_feed {
  uint64_t told;       /* the version of the targets, plus 1 */
  uint64_t not_before; /* on CLOCK_BOOTTIME */
};

/*
 * Adds a MESSAGE_TARGETS if they have changed, unless the last was only just
 * sent. Returns the ns after which to call it again, or UINT64_MAX if it is up
 * to date.
 */
uint64_t target_feed_update(struct target_feed *feed,
                            const struct monitor *monitor,
                            struct channel *channel);

#endif
