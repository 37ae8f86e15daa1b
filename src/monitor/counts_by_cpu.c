// SPDX-License-Identifier: MIT
/* ReportByCPU: a target's counts on each CPU, which add up to its totals. */
#include "monitor/counters_source.h"

#include <string.h>

/* Sums the members' tallies for each CPU. Returns false without memory. */
static bool add_members(struct counters_source *counters,
                        const struct target *target, size_t set) {
  size_t nr_cpus = counters->cpus.online.count;
  const struct member *member;

  if (array_reserve(&counters->by_cpu, nr_cpus) < 0)
    return false;
  memset(counters->by_cpu.items, 0, nr_cpus * sizeof(struct tally));
  LIST_FOREACH (member, &target->members, link) {
    const struct meter *meter = meters_of(counters, member)[set];

    for (size_t c = 0; meter && meter->by_cpu && c < nr_cpus; c++)
      tally_merge(&counters->by_cpu.items[c], &meter->by_cpu[c],
                  counters->sets.items[set].size);
  }
  return true;
}

/* Whether the total is the sum of what was counted on the CPUs. */
static bool can_be_divided(const struct counters_source *counters,
                           const struct target *target,
                           const struct event *event) {
  const struct member *member;

  if (event->is_duration || account_is_part_of_time(event->account) ||
      (event->account == ACCOUNT_CPU_TIME && !counters->engine->sees_scheduler))
    return false;
  LIST_FOREACH (member, &target->members, link)
    if (cgroup_is_root(member->cgroup) && event_is_clock(&event->attrs[0]))
      return false;
  return true;
}

/*
 * As in the total, time in which the set was not on a CPU's PMU is estimated
 * from the other CPUs of that kind.
 */
static void divide(const struct counters_source *counters,
                   const struct event_set *set, size_t position,
                   const struct series *series, double total,
                   struct snapshot *snapshot) {
  const struct cpu *cpus = counters->cpus.online.items;
  const struct tally *on = counters->by_cpu.items;
  double counted[CPUS_MAX_PMUS] = {0}, seen_ns[CPUS_MAX_PMUS] = {0};
  double per_ns[CPUS_MAX_PMUS], sum = 0;
  size_t nr_cpus = counters->cpus.online.count;

  for (size_t c = 0; c < nr_cpus; c++) {
    counted[cpus[c].pmu] += on[c].counts[position];
    seen_ns[cpus[c].pmu] += (double)(on[c].enabled - on[c].unseen);
  }
  for (size_t p = 0; p < CPUS_MAX_PMUS; p++)
    per_ns[p] = seen_ns[p] > 0 ? counted[p] / seen_ns[p] : 0;
  for (size_t c = 0; c < nr_cpus; c++)
    sum += on[c].counts[position] + per_ns[cpus[c].pmu] * (double)on[c].unseen;

  for (size_t c = 0; c < nr_cpus; c++) {
    double part =
        on[c].counts[position] + per_ns[cpus[c].pmu] * (double)on[c].unseen;

    if (set->pmus >> cpus[c].pmu & 1)
      snapshot_add(snapshot, series, cpus[c].id,
                   sum > 0 ? total * (part / sum) : 0);
  }
}

void counts_report_by_cpu(struct counters_source *counters,
                          const struct target *target, size_t group,
                          const double *numbers, struct snapshot *snapshot) {
  const struct counted_group *counted = &counters->groups[group];
  const struct layout *layout = &counted->layout;

  for (size_t s = 0; counted->by_cpu && s < layout->nr_sets; s++) {
    const struct event_set *set = &counters->sets.items[counted->first_set + s];

    if (!add_members(counters, target, counted->first_set + s)) {
      snapshot->incomplete = true;
      return;
    }
    for (size_t i = 0; i < set->size; i++) {
      int e = set->events[i];
      /* A later set repeats the group's first event. */
      if (e == SET_LEADER_ONLY || (e == 0 && s > 0))
        continue;

      int series = layout->variant->events[e].series;
      if (series != NOT_SENT && target->series[group] & BIT(series) &&
          isfinite(numbers[series]) &&
          can_be_divided(counters, target, &layout->events[e]))
        divide(counters, set, i, &counted->by_cpu[series], numbers[series],
               snapshot);
    }
  }
}
