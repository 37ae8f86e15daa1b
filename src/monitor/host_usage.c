// SPDX-License-Identifier: MIT
/*
 * The `os` values of the whole host, and of _other: the host less the targets
 * that lie under no other target. So those targets and _other add up to _host.
 */
#include "monitor/counters_source.h"

#include <string.h>

/* User and system time are samples here, so only their ratio is of use. */
struct usage {
  double of[NR_ACCOUNTS];
  double doubtful; /* ns */
};

/* Its state is the total at the read before, plus 1; or 0 if there is none. */
static double growth_of(const struct counters_source *counters,
                        const struct cgroup *cgroup) {
  uint64_t *kept = source_cgroup_state(&counters->source, cgroup),
           before = *kept;
  struct cpu_time now;

  *kept = cpu_time_read(counters->engine->tree, cgroup, &now) == 0
              ? now.total + 1
              : 0;
  return before && *kept > before ? (double)(*kept - before) : 0;
}

/*
 * /proc/stat is sampled, and in a VM it misses some of the time that cpu.stat
 * charges for each wake-up. The host has used at least what its cgroups have.
 * On cgroup v2 the root's own figure is sampled too, so its children stand in.
 */
void host_usage_collect(struct counters_source *counters) {
  const struct tree *tree = counters->engine->tree;
  const struct cgroup *child;

  counters->least_busy = 0;
  if (!counters->source.cgroup_size || !tree->root)
    return;
  if (tree->version == 1)
    counters->least_busy = growth_of(counters, tree->root);
  else
    LIST_FOREACH (child, &tree->root->children, sibling)
      counters->least_busy += growth_of(counters, child);
}

/* The fd engine knows only the host's CPU time. */
static struct usage usage_of_host(const struct counters_source *counters) {
  const struct task_totals *ran = &counters->engine->ran;

  if (!counters->engine->sees_scheduler)
    return (struct usage){
        .of = {[ACCOUNT_CPU_TIME] = counters->busy < counters->least_busy
                                        ? counters->least_busy
                                        : counters->busy,
               [ACCOUNT_USER_TIME] = counters->busy - counters->busy_system,
               [ACCOUNT_SYSTEM_TIME] = counters->busy_system,
               [ACCOUNT_SWITCHES] = NAN,
               [ACCOUNT_MIGRATIONS] = NAN,
               [ACCOUNT_FAULTS] = NAN}};
  return (struct usage){.of = {[ACCOUNT_CPU_TIME] = (double)ran->runtime,
                               [ACCOUNT_USER_TIME] = (double)ran->user,
                               [ACCOUNT_SYSTEM_TIME] = (double)ran->system,
                               [ACCOUNT_SWITCHES] = (double)ran->switches,
                               [ACCOUNT_MIGRATIONS] = (double)ran->migrations,
                               [ACCOUNT_FAULTS] = (double)ran->faults},
                        .doubtful = (double)counters->engine->uncharged};
}

static void add_meter(struct usage *sum, const struct engine *engine,
                      const struct meter *meter) {
  const struct event_set *set = &engine->sets[meter->set];
  double counts[NR_ACCOUNTS] = {0};

  for (size_t i = 0; i < set->size; i++) {
    counts[set->accounts[i]] = 0; /* a group may list an event twice */
    for (size_t p = 0; p < engine->nr_tallies; p++)
      counts[set->accounts[i]] += meter->tallies[p].counts[i];
  }
  counts[ACCOUNT_CPU_TIME] = (double)meter->cpu_time.total;
  counts[ACCOUNT_USER_TIME] = (double)meter->cpu_time.user;
  counts[ACCOUNT_SYSTEM_TIME] = (double)meter->cpu_time.system;
  for (int a = 0; a < NR_ACCOUNTS; a++)
    sum->of[a] += counts[a];
  sum->doubtful += (double)meter->doubtful;
}

/* Adds up the outermost targets. Returns false if one was counted in part. */
static bool usage_of_targets(const struct counters_source *counters,
                             size_t group, struct usage *ret) {
  const struct meter *meter;
  bool whole = true;

  *ret = (struct usage){0};
  LIST_FOREACH (meter, &counters->engine->noted, noted_link) {
    if (meter->set != counters->groups[group].first_set ||
        !targets_measure(meter->cgroup, BIT(group)) ||
        targets_measure(meter->cgroup->parent, BIT(group)))
      continue;
    add_meter(ret, counters->engine, meter);
    whole &= !meter->partial;
  }
  return whole;
}

/* Without a sample, the little time that there was counts as user time. */
static void divide_cpu_time(double *of) {
  double sampled = of[ACCOUNT_USER_TIME] + of[ACCOUNT_SYSTEM_TIME];
  double share = sampled > 0 ? of[ACCOUNT_SYSTEM_TIME] / sampled : 0;

  of[ACCOUNT_SYSTEM_TIME] = of[ACCOUNT_CPU_TIME] * share;
  of[ACCOUNT_USER_TIME] = of[ACCOUNT_CPU_TIME] - of[ACCOUNT_SYSTEM_TIME];
}

static void emit(const struct counters_source *counters, size_t group,
                 const struct usage *usage, struct snapshot *snapshot) {
  const struct counted_group *counted = &counters->groups[group];
  const struct event_set *set = &counters->sets.items[counted->first_set];
  struct counts counts = {.seconds = counters->seconds, .units = 1};
  double numbers[GROUP_MAX_SERIES];

  for (size_t i = 0; i < set->size; i++) {
    int e = set->events[i];

    if (e != SET_LEADER_ONLY)
      counts.of[e] = counts.aligned[e] = usage->of[set->accounts[i]];
  }
  variant_evaluate(counted->layout.variant, &counts, numbers);
  source_emit(snapshot, counters->settings->groups[group],
              counters->source.context->targets->other->series[group],
              NO_DOMAIN, numbers);
}

enum outcome host_usage_report(struct counters_source *counters, size_t group,
                               const char *whom, struct snapshot *snapshot) {
  struct usage usage = usage_of_host(counters), targets;
  bool is_other = strcmp(whom, NAME_OTHER) == 0;

  if (!counters->groups[group].layout.accounted)
    return OUTCOME_NOTHING;
  if (!usage_of_targets(counters, group, &targets) && is_other)
    return OUTCOME_WITHHELD;

  for (int a = 0; a < NR_ACCOUNTS; a++) {
    /* Under fd, the host's figure can still fall short of the targets' sum. */
    if (usage.of[a] < targets.of[a])
      usage.of[a] = targets.of[a];
    usage.of[a] -= is_other ? targets.of[a] : 0;
  }
  usage.doubtful -= is_other ? targets.doubtful : 0;
  if (usage.doubtful > MAX_DOUBTFUL * usage.of[ACCOUNT_CPU_TIME])
    return OUTCOME_WITHHELD;
  divide_cpu_time(usage.of);
  emit(counters, group, &usage, snapshot);
  return OUTCOME_BUSY;
}
