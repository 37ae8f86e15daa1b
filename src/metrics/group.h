// SPDX-License-Identifier: MIT
/* A group: what a user collects, and the series of values that it gives. */
#ifndef CGPERF_METRICS_GROUP_H
#define CGPERF_METRICS_GROUP_H

#include "base/log.h"

#include <stddef.h>

#define GROUP_NAME_SIZE 49 /* for groups and values, with the NUL */
#define GROUP_MAX_EVENTS 16
#define GROUP_MAX_SERIES 64 /* a set of series is a uint64_t */

enum series_type { SERIES_RATE, SERIES_GAUGE, SERIES_PERCENT, SERIES_BYTES };

/* The name of the stock collectd type. */
const char *series_type_name(enum series_type type);

struct series {
  enum series_type type;
  char name[GROUP_NAME_SIZE];      /* "cpi" */
  char label[2 * GROUP_NAME_SIZE]; /* "core-cpi" */
  size_t event;                    /* for a rate, which event */
  struct formula *formula;         /* for a Gauge or a Percent of the user's */
};

enum group_source { SOURCE_COUNTERS, SOURCE_RDT, NR_SOURCES };

/* The series of a SOURCE_RDT group, in order. */
enum rdt_series {
  RDT_BANDWIDTH,
  RDT_BANDWIDTH_LOCAL,
  RDT_BANDWIDTH_REMOTE,
  RDT_LLC_OCCUPANCY,
  RDT_COVERAGE,
  NR_RDT_SERIES,
};

/* In a SOURCE_COUNTERS group the first series is `running`. */
#define SERIES_RUNNING 0

struct group_event {
  char *event; /* as the user wrote it */
  char name[GROUP_NAME_SIZE];
};

struct group {
  char name[GROUP_NAME_SIZE];
  char description[128];
  bool built_in;
  enum group_source source;
  size_t nr_events, nr_series;
  struct group_event events[GROUP_MAX_EVENTS];
  struct series series[GROUP_MAX_SERIES];
};

int group_new(const char *name, enum group_source source, struct group **ret,
              struct error *error);
void group_free(struct group *group);

/*
 * `name` may be NULL for one made from the event. An event that is not `sent`
 * only serves formulas. Add all events before the first formula.
 */
int group_add_event(struct group *group, const char *event, const char *name,
                    bool sent, struct error *error);
int group_add_formula(struct group *group, enum series_type type,
                      const char *name, const char *formula,
                      struct error *error);

/*
 * From the counts of an interval, in the order of the events, computes each
 * series but `running`. One that has no value is NaN.
 */
void group_evaluate(const struct group *group, const double *counts,
                    double seconds, double ret[GROUP_MAX_SERIES]);

#endif
