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
  unsigned witnesses;   /* they always count while a task runs */
  unsigned may_be_zero; /* they can stay at 0, even on a busy host */

  /* Each set's events, as bits. An uncore group has no sets. */
  size_t nr_sets;
  unsigned sets[LAYOUT_MAX_SETS];
};

/*
 * Chooses the first variant for this CPU whose events have an encoding. It
 * opens nothing. If the layout is accounted, the bpf engine can use it as
 * it is.
 */
int layout_resolve(struct layout *layout, const struct group *group,
                   const struct cpus *cpus, struct error *error);

/*
 * Chooses the first such variant that the kernel also accepts. With TRIAL_RUN,
 * a variant that may split is fitted to the free counters, and one whose counts
 * prove impossible is replaced by a later one that counts correctly. Returns
 * -ENODEV if the host has no PMU, and -EACCES for a lack of privilege.
 */
int layout_choose(struct layout *layout, const struct group *group,
                  const struct cpus *cpus, enum trial trial,
                  struct error *error);

/* For a PMU that has become mediated: see cpus_pmu_is_mediated(). */
void layout_exclude_guests(struct layout *layout);

/* Fills in one of the layout's event sets. The layout must have been chosen. */
void layout_set(const struct layout *layout, const struct cpus *cpus,
                size_t index, struct event_set *ret);

#endif
