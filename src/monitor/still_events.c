// SPDX-License-Identifier: MIT
/*
 * A hypervisor that filters an event still lets the guest open it. It then runs
 * all the time and counts 0, as does a code that the CPU lacks. So the 0 of an
 * event is believed only once that event has moved somewhere on this host.
 */
#include "monitor/counters_source.h"

#include "base/text.h"

/* After so many ns of work, it is no longer chance that an event is at 0. */
#define PATIENCE_NS 100e6

/* The zeros of rare events are believed if all other events have moved. */
static unsigned doubted(const struct counted_group *counted) {
  return counted->still & ~counted->layout.may_be_zero ? counted->still : 0;
}

bool still_events_hide(const struct counted_group *counted,
                       struct counts *counts) {
  for (unsigned events = doubted(counted); events; events &= events - 1) {
    int e = __builtin_ctz(events);

    counts->of[e] = counts->aligned[e] = NAN;
  }
  return doubted(counted) != 0;
}

static void watch_meters(const struct counters_source *counters,
                         struct counted_group *counted) {
  const struct meter *meter;

  LIST_FOREACH (meter, &counters->engine->noted, noted_link) {
    const struct event_set *set = &counters->sets.items[meter->set];

    if (meter->set - counted->first_set >= counted->layout.nr_sets)
      continue;
    for (size_t p = 0; p < counters->engine->nr_tallies; p++) {
      counted->watched_ns +=
          (double)meter->tallies[p].running / (double)counted->layout.nr_sets;
      for (size_t i = 0; i < set->size; i++)
        if (set->events[i] != SET_LEADER_ONLY &&
            meter->tallies[p].counts[i] > 0)
          counted->still &= ~(1U << set->events[i]);
    }
  }
}

static void watch_uncore(struct counted_group *counted) {
  const struct uncore_sum *total = &counted->uncore.total;

  counted->watched_ns += total->whole ? 1e9 * total->counts.seconds : 0;
  for (size_t e = 0; e < counted->layout.variant->nr_events; e++)
    if (total->counts.of[e] > 0)
      counted->still &= ~(1U << e);
}

static void complain(const struct group *group, struct counted_group *counted) {
  const struct variant *variant = counted->layout.variant;
  char events[512] = "";

  for (size_t e = 0; e < variant->nr_events; e++)
    if ((counted->still & ~counted->layout.may_be_zero) >> e & 1)
      text_list(events, sizeof(events), variant->events[e].event);
  log_once(
      &counted->said_still, LOG_WARNING,
      "in the group \"%s\", %s has never moved in any target, so the values "
      "that need it are withheld until it does; in a VM, the hypervisor has "
      "probably filtered it%s",
      group->name, events,
      group->built_in
          ? ""
          : ". If 0 is right for it, list it in a group file as \"rare\"");
}

void still_events_update(struct counters_source *counters) {
  for (size_t g = 0; g < counters->settings->nr_groups; g++) {
    struct counted_group *counted = &counters->groups[g];

    if (!counted->still)
      continue;
    if (counted->layout.kind == PMU_UNCORE)
      watch_uncore(counted);
    else
      watch_meters(counters, counted);

    /* If a witness is among them, counts.c blames the whole PMU. */
    if (doubted(counted) && counted->watched_ns > PATIENCE_NS &&
        !(counted->still & counted->layout.witnesses))
      complain(counters->settings->groups[g], counted);
  }
}
