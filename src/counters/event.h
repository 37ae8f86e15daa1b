// SPDX-License-Identifier: MIT
/* From the name of an event to its encoding. Not for concurrent use. */
#ifndef CGPERF_COUNTERS_EVENT_H
#define CGPERF_COUNTERS_EVENT_H

#include "counters/accounts.h"
#include "counters/cpus.h"

/* The letters after the I matter only to perf's own sampling and grouping. */
#define EVENT_MODIFIERS "ukhGHIpPSWbDe"

struct event {
  enum pmu_kind kind;
  enum account_kind account;
  /* It is duration_time, whose count is the interval's length in ns. */
  bool is_duration;

  /* For each core PMU, or only the first on a host without one. */
  struct perf_event_attr attrs[CPUS_MAX_PMUS];
  unsigned pmus; /* bit N: it counts on the CPUs of that PMU */

  /* An uncore event has attrs[0], with the type of each PMU of this name. */
  char boxes[PMU_NAME_SIZE];

  double scale; /* from a count to `unit`, where sysfs has one */
  char unit[32];
};

/*
 * Encodes one event. It accepts perf's syntax, the names in
 * cpus->event_table, and libpfm's names. Guest and host time both count,
 * unless the name says otherwise or the PMU is mediated. Nothing is ever
 * pinned, exclusive or sampled.
 */
int event_resolve(const struct cpus *cpus, const char *name, struct event *ret,
                  struct error *error);

/* Visits every name that event_resolve() takes here, except tracepoints. */
void event_names_visit(const struct cpus *cpus, event_visitor *visit,
                       void *data);

/* Whether it counts nanoseconds, an idle CPU's too. */
static inline bool event_is_clock(const struct perf_event_attr *attr) {
  return attr->type == PERF_TYPE_SOFTWARE &&
         attr->config == PERF_COUNT_SW_CPU_CLOCK;
}

#endif
