// SPDX-License-Identifier: MIT
/*
 * The perf events of a sampler, and their rings. Each CPU has a ring for
 * changes to processes and cgroups. It has a second for samples, unless a BPF
 * program takes those; so samples never crowd the changes out.
 */
#ifndef CGPERF_SAMPLER_RINGS_H
#define CGPERF_SAMPLER_RINGS_H

#include "counters/cpus.h"
#include "sampler/records.h"
#include "sampler/subject.h"

#include <poll.h>

/* What takes samples: an event for each core PMU that has it. */
struct sampling_event {
  struct perf_event_attr attrs[CPUS_MAX_PMUS];
  unsigned pmus;  /* as bits */
  bool host_wide; /* it samples all that runs; else it is opened on cgroups */
  int program;    /* the BPF program that takes its samples, or -1 */
  /* The reader is woken by this many bytes of changes on one CPU. */
  uint32_t changes_for_wakeup;
  uint64_t timer_period; /* in ns, if it is a host-wide timer; else 0 */
};

/* Since the rings were opened. */
struct ring_totals {
  uint64_t events;
  uint64_t enabled, running; /* ns */
  uint64_t lost_samples, lost_changes, throttled;
};

struct rings;

/* The size of one CPU's ring for samples. */
size_t rings_sample_bytes(size_t nr_cpus);

/* Borrows both. An event that is not host-wide needs rings_follow() next. */
int rings_open(const struct cpus *cpus, const struct sampling_event *event,
               struct rings **ret);
void rings_close(struct rings *rings);

/*
 * Moves an event that is not host-wide to the cgroups that the subject has now.
 * The others go on sampling meanwhile. It fails if perf cannot tell the cgroups
 * apart, even for a host-wide event.
 */
int rings_follow(struct rings *rings, const struct subject *subject);

/* Descriptors that say when to read. */
const struct pollfd *rings_pollfds(const struct rings *rings,
                                   size_t *ret_count);

/*
 * Gives the visitor the records from before a time on clock_now(), in order,
 * until it fails. Of LOST records, only those for changes are given.
 */
int rings_read(struct rings *rings, uint64_t until, record_visitor *visit,
               void *data);

struct ring_totals rings_totals(const struct rings *rings);

#endif
