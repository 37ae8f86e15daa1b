// SPDX-License-Identifier: MIT
/* A target's counts: idle, multiplexed, starved, or made up by the PMU. */
#include "monitor/counters_source.h"

#include "base/clock.h"
#include "base/text.h"

/* A shorter run can be withheld by chance, so that is not logged. */
#define MIN_LOGGED_NS 100e6
#define MIN_WITNESSED_NS 1e6

#define PROBE_PAUSE (60 * NS_PER_SECOND)
#define PROBE_PAUSE_IN_DOUBT (100 * NS_PER_MS)

/* One target's counts of one group, over all its sets. */
struct counts_sum {
  struct counts counts;
  bool has_root, idle, usable;
  double enabled, running; /* of the set that ran least */
  bool implausible;
  struct share_sum shares;
};

/* Returns OUTCOME_BUSY if the estimate is of the whole target. */
static enum outcome add_meters(const struct counters_source *counters,
                               const struct target *target, size_t set,
                               struct estimate *ret, bool *has_root) {
  const struct engine *engine = counters->engine;
  size_t size = counters->sets.items[set].size;
  struct tally tallies[CPUS_MAX_PMUS] = {0};
  enum outcome outcome = OUTCOME_BUSY;
  const struct member *member;

  LIST_FOREACH (member, &target->members, link) {
    const struct meter *meter = meters_of(counters, member)[set];

    if (!member->groups)
      continue;
    if (meter && meter->failure == -EMFILE)
      return OUTCOME_NO_ROOM;
    if (!meter || meter->partial)
      outcome = OUTCOME_WITHHELD;
    for (size_t p = 0; meter && meter->active && p < engine->nr_tallies; p++)
      tally_merge(&tallies[p], &meter->tallies[p], size);
    *has_root |= cgroup_is_root(member->cgroup);
  }
  tally_estimate(tallies, engine->nr_tallies, size, ret);
  return outcome;
}

/*
 * The root cgroup's clock includes idle time, so /proc/stat stands in for it.
 */
static double busy_time(const struct counters_source *counters,
                        enum account_kind account) {
  if (account == ACCOUNT_SYSTEM_TIME)
    return counters->busy_system;
  return counters->busy -
         (account == ACCOUNT_USER_TIME ? counters->busy_system : 0);
}

static void add_set(struct counts_sum *sum,
                    const struct counters_source *counters,
                    const struct layout *layout, const struct event_set *set,
                    const struct estimate *estimate) {
  double busy = sum->has_root ? counters->busy : estimate->enabled;
  double alignment = 1;

  sum->idle &= estimate->idle;
  sum->usable &= estimate->usable;
  if (isnan(sum->running) || estimate->running < sum->running) {
    sum->running = estimate->running;
    sum->enabled = estimate->enabled;
  }

  /* In a later set, the group's first event is there to compare the two. */
  bool later = !isnan(sum->counts.of[0]);
  for (size_t i = 0; later && i < set->size; i++)
    if (set->events[i] == 0 && sum->counts.of[0] > 0 && estimate->counts[i] > 0)
      alignment =
          sum->counts.of[0] / (estimate->counts[i] * layout->events[0].scale);

  for (size_t i = 0; i < set->size; i++) {
    int e = set->events[i];
    if (e == SET_LEADER_ONLY || (e == 0 && later))
      continue;

    const struct event *event = &layout->events[e];
    double count = estimate->counts[i];
    if (sum->has_root && event_is_clock(&event->attrs[0]))
      count = busy_time(counters, event->account);
    else if (event->is_duration)
      count = 1e9 * counters->seconds;
    sum->counts.of[e] = count * event->scale;
    sum->counts.aligned[e] = sum->counts.of[e] * alignment;
    sum->implausible |= layout->witnesses >> e & 1 && estimate->usable &&
                        busy > MIN_WITNESSED_NS &&
                        !probe_is_plausible(count, busy);
  }
  share_sum_add(&sum->shares, set, estimate->counts);
}

/* Without a witness among its events, ask the PMU now and then. */
static bool is_made_up(struct counters_source *counters,
                       const struct layout *layout,
                       const struct counts_sum *sum) {
  bool in_doubt = sum->implausible || counters->counts_nothing;

  if (layout->witnesses && !in_doubt)
    return false;
  if (!counters->probed ||
      clock_now() - counters->probed >
          (in_doubt ? PROBE_PAUSE_IN_DOUBT : PROBE_PAUSE)) {
    counters->counts_nothing = probe_counts_nothing();
    counters->probed = clock_now();
  }
  return sum->implausible || counters->counts_nothing;
}

static const char *cause_of_starving(const struct counters_source *counters,
                                     const struct counts_sum *sum) {
  uint64_t watchdog = 0;

  if (sum->running > 0)
    return "too many groups take turns, or another tool has just pinned "
           "counters; \"cgperf check\" counts the free ones";
  file_read_u64(counters->cpus.host->root, "proc/sys/kernel/nmi_watchdog",
                &watchdog);
  return watchdog ? "the NMI watchdog holds a counter (sysctl "
                    "kernel.nmi_watchdog=0), or another tool has pinned some; "
                    "\"cgperf check\" counts the free ones"
                  : "another tool has probably pinned counters; \"cgperf "
                    "check\" counts the free ones";
}

static bool can_be_trusted(struct counters_source *counters,
                           const struct target *target, size_t group,
                           const struct counts_sum *sum) {
  struct counted_group *counted = &counters->groups[group];
  const char *name = counters->settings->groups[group]->name;

  if (!sum->usable && sum->enabled > MIN_LOGGED_NS)
    log_once(&counted->said_starved, LOG_WARNING,
             "the group \"%s\" was on the PMU for only %.1f%% of the time that "
             "\"%s\" ran, so only \"running\" is sent: %s",
             name, 100 * sum->running, target->name,
             cause_of_starving(counters, sum));
  if (!sum->usable)
    return false;
  if (sum->idle || counted->layout.kind != PMU_CORE ||
      !is_made_up(counters, &counted->layout, sum))
    return true;
  log_once(&counted->said_made_up, LOG_WARNING,
           "the PMU claims to run \"%s\" but counts next to nothing, so only "
           "\"running\" is sent; in a VM, the host probably filters its "
           "events, or has pinned the counters",
           name);
  return false;
}

void counts_complain_of_check(struct counted_group *counted,
                              const struct group *group, const char *target,
                              const char *check) {
  log_once(&counted->said_impossible, LOG_WARNING,
           "the counts of the group \"%s\" for \"%s\" cannot be true, so only "
           "\"running\" is sent for such intervals; \"cgperf check --measure\" "
           "tests the counters. The rule that they break is: %s%s",
           group->name, target, check,
           counted->layout.nr_sets > 1
               ? ". Its events take turns, so a target that works in bursts "
                 "can cause this too"
               : "");
}

void counts_of_idle(const struct counted_group *counted, double seconds,
                    struct counts *ret) {
  *ret = (struct counts){.seconds = seconds, .units = 1};
  for (size_t e = 0; e < counted->layout.variant->nr_events; e++)
    if (counted->layout.events[e].is_duration)
      ret->of[e] = ret->aligned[e] = 1e9 * seconds;
  /* Its zeros are true, but would keep a filtered event's series alive. */
  if (counted->said_still)
    still_events_hide(counted, ret);
}

enum outcome counts_report(struct counters_source *counters,
                           const struct target *target, size_t group,
                           struct snapshot *snapshot) {
  struct counted_group *counted = &counters->groups[group];
  const struct layout *layout = &counted->layout;
  struct counts_sum sum = {
      .counts = {.seconds = counters->seconds, .units = 1, .of = {NAN}},
      .idle = true,
      .usable = true,
      .running = NAN};
  double numbers[GROUP_MAX_SERIES];

  for (size_t s = counted->first_set; s < counted->first_set + layout->nr_sets;
       s++) {
    struct estimate estimate;
    enum outcome outcome =
        add_meters(counters, target, s, &estimate, &sum.has_root);

    if (outcome != OUTCOME_BUSY)
      return outcome;
    add_set(&sum, counters, layout, &counters->sets.items[s], &estimate);
  }

  bool trusted = can_be_trusted(counters, target, group, &sum);
  bool lacking = (!sum.idle || counted->said_still) &&
                 still_events_hide(counted, &sum.counts);
  const char *broken = variant_evaluate(layout->variant, &sum.counts, numbers);

  if (share_sum_is_wrong(&sum.shares))
    broken = "the four topdown-* shares add up to slots";
  if (trusted && broken && !sum.idle) {
    trusted = false;
    counted->broke_check = true;
    if (sum.enabled > MIN_LOGGED_NS)
      counts_complain_of_check(counted, counters->settings->groups[group],
                               target->name, broken);
  }
  if (layout->kind == PMU_CORE)
    numbers[SERIES_RUNNING] = 100 * sum.running;
  source_emit(snapshot, counters->settings->groups[group],
              target->series[group] & (trusted ? ~0ULL : BIT(SERIES_RUNNING)),
              NO_DOMAIN, numbers);
  if (!trusted)
    return OUTCOME_WITHHELD;
  counts_report_by_cpu(counters, target, group, numbers, snapshot);
  if (sum.idle)
    return OUTCOME_IDLE;
  return lacking ? OUTCOME_WITHHELD : OUTCOME_BUSY;
}
