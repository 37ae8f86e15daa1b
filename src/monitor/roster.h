// SPDX-License-Identifier: MIT
/*
 * Target names and their cgroups. The plugin keeps its own in /run/cgperf,
 * and holds a lock on that folder to show that they are current.
 */
#ifndef CGPERF_MONITOR_ROSTER_H
#define CGPERF_MONITOR_ROSTER_H

#include "base/array.h"
#include "base/host.h"
#include "base/json.h"
#include "cgroup/name.h"

#include <stdio.h>

struct roster_entry {
  char name[NAME_SIZE];
  strings_t cgroups;
};

struct roster {
  ARRAY(struct roster_entry) entries;
};

/* The new entry's cgroups, good until the next call; NULL without memory. */
strings_t *roster_add(struct roster *roster, const char *name);

/* Sorts the entries and their cgroups, and drops cgroups that repeat. */
void roster_sort(struct roster *roster);
void roster_done(struct roster *roster);

/* Adds "name" and "cgroups" to the object that is open. */
void roster_put_entry(yajl_gen json, const struct roster_entry *entry);
int roster_print_json(const struct roster *roster, FILE *out);

bool roster_plugin_runs(const struct host *host);

/* Changes whenever the running plugin's roster does; 0 if none runs. */
uint64_t roster_version(const struct host *host);

/* The running plugin's, or -ESRCH. Call roster_done() either way. */
int roster_load(const struct host *host, struct roster *ret);

struct publisher;

/* Gives -EWOULDBLOCK while another instance publishes. Borrows the host. */
int publisher_new(const struct host *host, struct publisher **ret);
int publisher_write(struct publisher *publisher, const struct roster *roster);

/* Removes the file and its folder. */
void publisher_free(struct publisher *publisher);

#endif
