// SPDX-License-Identifier: MIT
/* From the name of an event to its encoding. Not for concurrent use. */
#ifndef CGPERF_COUNTERS_EVENT_H
#define CGPERF_COUNTERS_EVENT_H

#include "base/log.h"

#include <linux/perf_event.h>

/*
 * Takes perf's generic names and raw codes ("r01c2"), both with an optional
 * ":u" or ":k", and libpfm's names. Guest and host time both count unless the
 * name says otherwise. Nothing is ever pinned, exclusive or sampled.
 * Returns 1 for an encoding that libpfm chose for one kind of core.
 */
int event_resolve(const char *name, struct perf_event_attr *ret,
                  struct error *error);

typedef void event_visitor(void *data, const char *name, const char *origin,
                           const char *description);

/* Visits perf's generic names, then libpfm's for the CPU of this host. */
void event_list(event_visitor *visit, void *data);

/* Whether it is counted by the kernel and needs no PMU. */
static inline bool event_is_software(const struct perf_event_attr *attr) {
  return attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT;
}

/* Whether it counts nanoseconds, an idle CPU's too. */
static inline bool event_is_clock(const struct perf_event_attr *attr) {
  return attr->type == PERF_TYPE_SOFTWARE &&
         attr->config == PERF_COUNT_SW_CPU_CLOCK;
}

#endif
