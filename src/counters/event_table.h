// SPDX-License-Identifier: MIT
/* The vendors' names for events, from the JSON files of perf and of Intel. */
#ifndef CGPERF_COUNTERS_EVENT_TABLE_H
#define CGPERF_COUNTERS_EVENT_TABLE_H

#include "base/array.h"
#include "base/json.h"
#include "base/model.h"

#define EVENT_TABLE_MAX_ENTRIES 50000

struct table_entry {
  char *name;        /* such as "MEM_LOAD_RETIRED.L3_MISS"; case is ignored */
  char *pmu;         /* "cpu" for every kind of core */
  char *terms;       /* "event=0xd1,umask=0x20"; "" if the table has no code */
  char *description; /* these four share one block, which `name` owns */
  double scale;
  char unit[16];
  size_t order; /* of adding */
};

/* A zeroed table is empty. */
struct event_table {
  ARRAY(struct table_entry) entries; /* sorted by name, once loaded */

  /* While loading: the architecture's events that an Arm CPU says it has. */
  strings_t standard;
  bool takes_only_standard;
};

void event_table_done(struct event_table *table);

/*
 * Adds the events of a file, or of each *.json in a folder. If the folder has a
 * mapfile.csv, that chooses the files for this CPU; where it has none for this
 * CPU, that is logged as a warning. Later files win.
 */
int event_table_load(struct event_table *table, const char *path,
                     const struct model *model, struct error *error);

/* Adds one file's events. `core` is the PMU of those that name none. */
int event_table_add(struct event_table *table, yajl_val file, const char *core,
                    struct error *error);

/* The next entry with this name, or with `after` NULL the first. */
const struct table_entry *event_table_next(const struct event_table *table,
                                           const char *name,
                                           const struct table_entry *after);

/* The table may be NULL. */
#define EVENT_TABLE_FOREACH(entry, table, name)                                \
  for (const struct table_entry *entry = NULL;                                 \
       (entry = event_table_next(table, name, entry));)

#endif
