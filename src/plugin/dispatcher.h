// SPDX-License-Identifier: MIT
/*
 * Takes a value through collectd's filter chains, its cache and its writers, in
 * the calling thread.
 *
 * plugin_dispatch_values() would queue it for the write threads, which do the
 * same. But it wakes them all, and they then fight over the locks of the cache
 * and of each writer. For thousands of values, that doubles the daemon's work.
 */
#ifndef CGPERF_PLUGIN_DISPATCHER_H
#define CGPERF_PLUGIN_DISPATCHER_H

#include "plugin/collectd.h"

struct dispatcher {
  fc_chain_t *pre_cache, *post_cache; /* NULL where there is none */
};

/* Call it once collectd has read its configuration. */
struct dispatcher dispatcher_of_collectd(void);

/*
 * Returns when every writer has taken the value. `list` needs all but its host
 * and its values.
 */
void dispatcher_write(const struct dispatcher *dispatcher, value_list_t list,
                      double number);

#endif
