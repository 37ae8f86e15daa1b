// SPDX-License-Identifier: MIT
/* A list of events as for "perf stat -e": "{cycles,instructions}:u, cs". */
#ifndef CGPERF_COUNTERS_EVENT_LIST_H
#define CGPERF_COUNTERS_EVENT_LIST_H

#include "base/array.h"
#include "base/host.h"

#define EVENT_LIST_MAX 1024

struct listed_event {
  char *name;    /* with the modifiers of its braces */
  size_t braces; /* the number of the pair that it is in, from 1; or 0 */
};

/* A zeroed list is empty. */
struct event_list {
  ARRAY(struct listed_event) events;
  size_t nr_braces;
};

/* Adds the events of a list. It checks only the list's own syntax. */
int event_list_parse(struct event_list *list, const char *text,
                     struct error *error);

/*
 * Replaces each pattern, such as "sched:*", by its tracepoints. One that fits
 * none is left out, with a warning in the log.
 */
int event_list_expand(struct event_list *list, const struct host *host,
                      struct error *error);

void event_list_done(struct event_list *list);

#endif
