// SPDX-License-Identifier: MIT
/*
 * A group: what a user collects, and the series of values that it gives. An
 * event group has one or more variants, each a way to get some of its series
 * on some CPUs.
 */
#ifndef CGPERF_METRICS_GROUP_H
#define CGPERF_METRICS_GROUP_H

#include "base/array.h"
#include "base/log.h"

#include <stdint.h>

#define GROUP_NAME_SIZE 49 /* for groups and values, with the NUL */
#define GROUP_MAX_EVENTS 16
#define GROUP_MAX_SERIES 64 /* a set of series is a uint64_t */
#define GROUP_MAX_VARIANTS 64

enum series_type { SERIES_RATE, SERIES_GAUGE, SERIES_PERCENT, SERIES_BYTES };

/* The name of the stock collectd type. */
const char *series_type_name(enum series_type type);

struct series {
  enum series_type type;
  char name[GROUP_NAME_SIZE];      /* "cpi" */
  char label[2 * GROUP_NAME_SIZE]; /* "core-cpi" */
  const char *split_by;            /* "domain", "socket", "node" or "cpu" */
};

enum group_source {
  SOURCE_COUNTERS,
  SOURCE_SCHED,
  SOURCE_RDT,
  SOURCE_PRESSURE,
  SOURCE_MEMORY,
  SOURCE_IO,
  SOURCE_REFERENCED,
  NR_SOURCES,
};

/* Any but SOURCE_COUNTERS, by the name that group files use. */
int group_source_parse(const char *text, enum group_source *ret,
                       struct error *error);

/* The series of each source's groups, in order. */

enum counters_series { SERIES_RUNNING /* and then the variants' */ };

enum sched_series {
  SCHED_WAITING,
  SCHED_WAITING_OTHERS,
  SCHED_DELAYING,
  SCHED_LATENCY_MEAN,
  SCHED_LATENCY_P99,
  NR_SCHED_SERIES,
};

enum rdt_series {
  RDT_BANDWIDTH,
  RDT_BANDWIDTH_LOCAL,
  RDT_BANDWIDTH_REMOTE,
  RDT_LLC_OCCUPANCY,
  RDT_COVERAGE,
  NR_RDT_SERIES,
};

enum pressure_series {
  PRESSURE_CPU_SOME,
  PRESSURE_CPU_FULL,
  PRESSURE_MEMORY_SOME,
  PRESSURE_MEMORY_FULL,
  PRESSURE_IO_SOME,
  PRESSURE_IO_FULL,
  PRESSURE_THROTTLED,
  PRESSURE_THROTTLED_SECONDS,
  NR_PRESSURE_SERIES,
};

enum memory_series {
  MEMORY_USAGE,
  MEMORY_LIMIT,
  MEMORY_WORKING_SET,
  MEMORY_RESIDENT,
  MEMORY_SWAP,
  MEMORY_MAJOR_FAULTS,
  MEMORY_OOM_KILLS,
  NR_MEMORY_SERIES,
};

enum io_series {
  IO_READ_BYTES,
  IO_WRITE_BYTES,
  IO_READS,
  IO_WRITES,
  NR_IO_SERIES
};

enum referenced_series { REFERENCED_BYTES };

struct group {
  char name[GROUP_NAME_SIZE];
  char description[128];
  bool built_in;
  enum group_source source;
  size_t nr_series;
  struct series series[GROUP_MAX_SERIES];
  ARRAY(struct variant *) variants; /* the best first */
};

int group_new(const char *name, enum group_source source, struct group **ret,
              struct error *error);
void group_free(struct group *group);

/* Starts a variant, which takes the events and formulas that follow. */
int group_add_variant(struct group *group, struct variant **ret,
                      struct error *error);

/*
 * `name` may be NULL for one made from the event. An event that is not `sent`
 * only serves formulas. Add all events before the first formula.
 */
int group_add_event(struct group *group, const char *event, const char *name,
                    bool sent, struct error *error);

/*
 * The name that an event gets by default: its name= term, or else itself, in
 * lower case and with "_" for other characters. That need not be a valid name.
 */
void group_name_event(const char *event, char *name, size_t size);
bool group_name_is_allowed(const char *name);

/*
 * Adds an event that has no name of its own, and names it after `called`. If
 * that name is invalid or taken, the event's number is put before it.
 */
int group_add_any_event(struct group *group, const char *event,
                        const char *called, struct error *error);

/* A term is a formula that is not sent. Later formulas may use either kind. */
int group_add_term(struct group *group, const char *name, const char *formula,
                   struct error *error);
int group_add_formula(struct group *group, enum series_type type,
                      const char *name, const char *formula,
                      struct error *error);

#endif
