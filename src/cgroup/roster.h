// SPDX-License-Identifier: MIT
/* Target names and their cgroups. */
#ifndef CGPERF_CGROUP_ROSTER_H
#define CGPERF_CGROUP_ROSTER_H

#include "base/array.h"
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

/* Both add copies, and return 0 or -ENOMEM. */
int roster_add_entry(struct roster *roster, const struct roster_entry *entry);
int roster_add_all(struct roster *roster, const struct roster *more);

/* The entry with this name, or NULL. */
const struct roster_entry *roster_find(const struct roster *roster,
                                       const char *name);

/* The same, quickly, in a sorted roster. */
const struct roster_entry *roster_search(const struct roster *roster,
                                         const char *name);

/* Adds the cgroups of all entries to `paths`. */
int roster_paths(const struct roster *roster, strings_t *paths);

/* Sorts the entries and their cgroups, and joins those that repeat. */
void roster_sort(struct roster *roster);
void roster_done(struct roster *roster);

/*
 * Adds "name" and "cgroups" to the object that is open. JSON cannot hold a path
 * that is not UTF-8, so if one is not ASCII, "cgroups_escaped" has them all
 * again with %XX for such bytes and for "%".
 */
void roster_put_entry(yajl_gen json, const struct roster_entry *entry);
int roster_print_json(const struct roster *roster, FILE *out);

/* Adds the entry that roster_put_entry() has written. */
int roster_take_entry(struct roster *roster, yajl_val object);

#endif
