// SPDX-License-Identifier: MIT
/*
 * The events of a recording, and two rings for each CPU: one for samples, and
 * one for news of processes, which wakes us at once and which samples cannot
 * crowd out.
 */
#ifndef CGPERF_SAMPLER_RINGS_H
#define CGPERF_SAMPLER_RINGS_H

#include "counters/cpus.h"
#include "sampler/records.h"
#include "sampler/subject.h"

#include <poll.h>

/* What takes samples: an event for each core PMU that has it. */
struct trigger {
  struct perf_event_attr attrs[CPUS_MAX_PMUS];
  unsigned pmus;  /* as bits */
  bool host_wide; /* it samples all that runs, and the caller picks */
};

/* Since the rings were opened. */
struct ring_totals {
  uint64_t events;
  uint64_t enabled, running; /* ns */
  uint64_t lost_samples, lost_news, throttled;
};

struct rings;

int rings_open(const struct subject *subject, const struct cpus *cpus,
               const struct trigger *trigger, struct rings **ret);
void rings_close(struct rings *rings);

size_t rings_bytes(const struct rings *rings);

/* Descriptors that say when to read. */
const struct pollfd *rings_pollfds(const struct rings *rings,
                                   size_t *ret_count);

/*
 * Gives the records from before a time on clock_now(), in order, until the
 * result is not 0, and returns that. Of LOST records, only those for news are
 * given.
 */
typedef int record_visitor(void *data, const struct record *record);
int rings_read(struct rings *rings, uint64_t until, record_visitor *visit,
               void *data);

struct ring_totals rings_totals(const struct rings *rings);

#endif
