// SPDX-License-Identifier: MIT
/* Events in the form PMU/TERMS/. Every other form is resolved through this. */
#ifndef CGPERF_COUNTERS_TERMS_H
#define CGPERF_COUNTERS_TERMS_H

#include "counters/event.h"
#include "counters/libpfm.h"

/*
 * The event that is being resolved. A function that takes this returns 1 if it
 * has filled in the event, 0 if the name is not of its kind, or an error.
 */
struct event_parser {
  const struct cpus *cpus;
  const char *name; /* as the user wrote it, for messages */
  struct event *event;
  struct error *error;
};

/* For an encoding that is the same on every CPU. */
int parser_set_everywhere(struct event_parser *p,
                          const struct perf_event_attr *attr);

/* Applies perf's modifiers, such as "uk". */
void modifiers_apply(const char *letters, struct perf_event_attr *attr);

void libpfm_apply(const struct libpfm_event *found,
                  struct perf_event_attr *attr);

/*
 * The PMU's name may also be its type, as cAdvisor gives it, and "cpu" stands
 * for every kind of core. Returns 0 if this host has no such PMU.
 */
int terms_resolve(struct event_parser *p, const char *name, const char *terms);

/* Adds terms to an event that was found by name, as in "cycles/name=c/". */
int terms_add(struct event_parser *p, const char *terms);

/* Says that this host lacks the PMU, and how to get it. Returns -ENOENT. */
int terms_fail_without(struct event_parser *p, const char *pmu);

#endif
