// SPDX-License-Identifier: MIT
/* How an event group is counted on this host: which variant, in which sets. */
#ifndef CGPERF_COUNTERS_LAYOUT_H
#define CGPERF_COUNTERS_LAYOUT_H

#include "counters/probe.h"
#include "metrics/variant.h"

#define LAYOUT_MAX_SETS 8

struct layout {
  const struct variant *variant;
  struct event events[GROUP_MAX_EVENTS];
  enum pmu_kind kind; /* PMU_KERNEL only if all its events are */
  bool accounted;     /* see accounts.h */
  unsigned pmus;      /* the core PMUs that have all its events */

  /* Some of the events, as bits. */
  unsigned witnesses;   /* they cannot stand still while a task runs */
  unsigned may_be_zero; /* they can stand still for ever, on a busy host */

  /* Each set's events, as bits. An uncore group has no sets. */
  size_t nr_sets;
  unsigned sets[LAYOUT_MAX_SETS];
};

/*
 * The first variant for this CPU whose events have an encoding. Opens nothing.
 * If it is accounted, the bpf engine can use it as it is.
 */
int layout_resolve(struct layout *layout, const struct group *group,
                   const struct cpus *cpus, struct error *error);

/*
 * The first that the kernel also takes. With TRIAL_RUN, one that may split is
 * fitted to the counters that are free, and one whose counts prove impossible
 * gives way to a later one that counts rightly. Gives -ENODEV if the cause is
 * that the host has no PMU, and -EACCES if it is a lack of privilege.
 */
int layout_choose(struct layout *layout, const struct group *group,
                  const struct cpus *cpus, enum trial trial,
                  struct error *error);

/* For a PMU that has become mediated: see cpus_pmu_is_mediated(). */
void layout_exclude_guests(struct layout *layout);

/* Cannot fail for a layout that was chosen. */
void layout_set(const struct layout *layout, const struct cpus *cpus,
                size_t index, struct event_set *ret);

#endif
