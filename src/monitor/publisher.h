// SPDX-License-Identifier: MIT
/*
 * The plugin keeps its roster in /run/cgperf for the command, and holds a lock
 * on a file there to show that it is current.
 */
#ifndef CGPERF_MONITOR_PUBLISHER_H
#define CGPERF_MONITOR_PUBLISHER_H

#include "base/host.h"
#include "cgroup/roster.h"

bool roster_plugin_runs(const struct host *host);

/* Changes whenever the running plugin's roster does; 0 if none runs. */
uint64_t roster_version(const struct host *host);

/*
 * Reads the running plugin's roster, or returns -ESRCH if none runs. Call
 * roster_done() even if it fails.
 */
int roster_load(const struct host *host, struct roster *ret);

/* Puts a failure of roster_load() into words, and returns it. */
int roster_explain(const struct host *host, int status, struct error *error);

struct publisher;

/* Gives -EWOULDBLOCK while another instance publishes. Borrows the host. */
int publisher_new(const struct host *host, struct publisher **ret);

/*
 * Replaces the published roster. Returns -ESTALE if this is no longer the
 * publisher; then free it, and try to make a new one.
 */
int publisher_write(struct publisher *publisher, const struct roster *roster);

/* Removes the files and their folder. */
void publisher_free(struct publisher *publisher);

#endif
