// SPDX-License-Identifier: MIT
/* Event groups: lays them out on this host, and keeps each member's meters. */
#include "monitor/counters_source.h"

#include "base/text.h"
#include "monitor/pause.h"

#include <string.h>

static struct counters_source *self(struct source *source) {
  return (struct counters_source *)source;
}

static void read_busy_time(struct counters_source *counters) {
  const struct cpus *cpus = &counters->cpus;
  const struct busy_time *before = &counters->busy_before;
  struct busy_time now = {0};
  bool known = host_busy_time(cpus->host, cpus->ignored, &now) == 0 &&
               before->total && now.total >= before->total &&
               now.system >= before->system;

  counters->busy = known ? (double)(now.total - before->total) : NAN;
  counters->busy_system = known ? (double)(now.system - before->system) : NAN;
  counters->busy_before = now;
}

static bool track(struct source *source, struct member *member, uint64_t groups,
                  bool newborn) {
  struct counters_source *counters = self(source);
  struct meter **meters = meters_of(counters, member);
  bool whole = true;

  for (size_t g = 0; g < counters->settings->nr_groups; g++) {
    const struct counted_group *counted = &counters->groups[g];
    size_t end = counted->first_set + counted->layout.nr_sets;

    for (size_t s = counted->first_set; s < end; s++) {
      if (!(groups & BIT(g))) {
        engine_release(counters->engine, meters[s]);
        meters[s] = NULL;
      } else if (!meters[s]) {
        meters[s] =
            engine_acquire(counters->engine, member->cgroup, s, newborn);
        whole &= meters[s] != NULL;
      }
    }
  }
  if (cgroup_is_root(member->cgroup) && !counters->needs_busy_time) {
    counters->needs_busy_time = true;
    read_busy_time(counters);
  }
  return whole;
}

static void pause_counting(struct source *source, bool wanted) {
  engine_pause(self(source)->engine, wanted);
  if (wanted)
    host_counts_close(self(source));
}

static void mention_mediation(void) {
  log_message(
      LOG_WARNING,
      "KVM gives the PMU to its guests (enable_mediated_pmu), so hardware "
      "events leave out the time in guests; counting it would keep VMs "
      "from starting");
}

/*
 * KVM's module may be loaded after us, and our events would then block its VMs.
 */
static void follow_mediation(struct counters_source *counters) {
  bool paused = counters->engine->pause_wanted;

  if (counters->cpus.mediated || !counters->uses_core_pmu ||
      !cpus_pmu_is_mediated(&counters->cpus))
    return;
  counters->cpus.mediated = true;
  mention_mediation();
  engine_pause(counters->engine, true);
  for (size_t g = 0; g < counters->settings->nr_groups; g++) {
    struct counted_group *counted = &counters->groups[g];

    layout_exclude_guests(&counted->layout);
    for (size_t s = 0; s < counted->layout.nr_sets; s++)
      layout_set(&counted->layout, &counters->cpus, s,
                 &counters->sets.items[counted->first_set + s]);
  }
  engine_pause(counters->engine, paused);
}

/*
 * The bpf engine's events count all the time, and so take turns all the time.
 */
static void mention_turns(struct counters_source *counters) {
  const struct meter *meter;

  if (counters->said_turns || !counters->engine->sees_scheduler)
    return;
  LIST_FOREACH (meter, &counters->engine->noted, noted_link)
    if ((double)meter->tallies->running <
        TALLY_ALWAYS_RUNNING * (double)meter->tallies->enabled)
      log_once(
          &counters->said_turns, LOG_NOTICE,
          "the event groups take turns on the PMU, and for that the kernel "
          "wakes every CPU at each tick, idle and nohz_full ones too; to "
          "avoid it, collect fewer groups, or name CPUs in IgnoreCPUs");
}

static void collect(struct source *source, double seconds) {
  struct counters_source *counters = self(source);
  struct engine *engine = counters->engine;
  const struct meter *meter;

  counters->seconds = seconds;
  follow_mediation(counters);
  host_counts_collect(counters, engine_collect(engine));
  still_events_update(counters);
  mention_turns(counters);
  if (counters->needs_busy_time)
    read_busy_time(counters);
  host_usage_collect(counters);
  source->errors += engine->errors;
  engine->errors = 0;

  LIST_FOREACH (meter, &engine->noted, noted_link)
    for (const struct member *m = meter->cgroup->user; m; m = m->next_of_cgroup)
      if (m->target)
        m->target->has_activity = true;
  for (size_t g = 0; g < counters->settings->nr_groups; g++) {
    struct counted_group *counted = &counters->groups[g];
    struct counts zeros;

    if (!counted->layout.nr_sets)
      continue;
    counts_of_idle(counted, seconds, &zeros);
    variant_evaluate(counted->layout.variant, &zeros, counted->idle);
  }
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t group, struct snapshot *snapshot) {
  struct counters_source *counters = self(source);

  if (counters->engine->interval_is_partial)
    return OUTCOME_WITHHELD;
  if (target == source->context->targets->other)
    return host_usage_report(counters, group, NAME_OTHER, snapshot);
  if (target->has_activity)
    return counts_report(counters, target, group, snapshot);
  source_emit(snapshot, counters->settings->groups[group],
              target->series[group], NO_DOMAIN, counters->groups[group].idle);
  counts_report_by_cpu(counters, target, group, counters->groups[group].idle,
                       snapshot);
  return OUTCOME_IDLE;
}

static enum outcome report_host(struct source *source, size_t group,
                                uint64_t series, struct snapshot *snapshot) {
  if (source->of_host & BIT(group))
    return host_counts_report(source, group, series, snapshot);
  if (!self(source)->engine->interval_is_partial)
    host_usage_report(self(source), group, NAME_HOST, snapshot);
  return OUTCOME_NOTHING;
}

static unsigned hardware_events(const struct layout *layout) {
  unsigned events = 0;

  for (size_t e = 0; layout->variant && e < layout->variant->nr_events; e++)
    events |= (unsigned)(layout->events[e].kind != PMU_KERNEL) << e;
  return events;
}

void counters_health(const struct source *source, size_t group,
                     struct group_health *ret) {
  const struct counted_group *counted =
      &((const struct counters_source *)source)->groups[group];
  const struct layout *layout = &counted->layout;

  *ret = (struct group_health){
      .variant = layout->variant,
      .contradicted = counted->said_made_up || counted->said_impossible ||
                      counted->broke_check,
      .in_hardware = hardware_events(layout),
      .still = counted->still,
      .filtered =
          counted->watched_ns > 0 ? counted->still & ~layout->may_be_zero : 0};
}

static void stop(struct source *source) {
  struct counters_source *counters = self(source);

  host_counts_close(counters);
  engine_free(counters->engine);
  for (size_t g = 0; counters->groups && g < counters->settings->nr_groups; g++)
    free(counters->groups[g].by_cpu);
  free(counters->groups);
  free(counters->by_cpu.items);
  free(counters->sets.items);
  cpus_done(&counters->cpus);
}

static int name_by_cpu(struct counted_group *counted,
                       const struct group *group) {
  counted->by_cpu = calloc(group->nr_series, sizeof(struct series));
  if (!counted->by_cpu)
    return -ENOMEM;
  for (size_t i = 0; i < group->nr_series; i++) {
    counted->by_cpu[i] = group->series[i];
    counted->by_cpu[i].split_by = "cpu";
  }
  return 0;
}

static int add_group(struct counters_source *counters, size_t index,
                     const struct layout *layout) {
  const struct group *group = counters->settings->groups[index];
  struct counted_group *counted = &counters->groups[index];

  if (array_reserve(&counters->sets, layout->nr_sets) < 0 ||
      (counters->settings->by_cpu && name_by_cpu(counted, group) < 0))
    return -ENOMEM;
  counted->layout = *layout;
  counted->still = hardware_events(layout);
  counters->uses_core_pmu |= layout->kind == PMU_CORE;
  counted->first_set = counters->sets.count;
  for (size_t s = 0; s < layout->nr_sets; s++)
    layout_set(layout, &counters->cpus, s,
               &counters->sets.items[counters->sets.count++]);
  counters->source.available |= BIT(index);
  if (layout->kind == PMU_UNCORE)
    counters->source.of_host |= BIT(index);

  if (layout->kind == PMU_UNCORE && !group->built_in)
    log_message(LOG_INFO,
                "%s has uncore events, which belong to no cgroup, so it is "
                "sent under " NAME_HOST,
                group->name);
  if (*layout->variant->caveat) {
    counters->source.context->with_caveat |= BIT(index);
    log_message(LOG_NOTICE, "%s differs on this CPU: %s", group->name,
                layout->variant->caveat);
  }
  if (layout->nr_sets > 1)
    log_message(LOG_NOTICE,
                "%s does not fit the counters that are free, so it takes turns "
                "in %zu parts",
                group->name, layout->nr_sets);
  return 0;
}

/* Groups that fail for a cause of the whole host share one line in the log. */
enum { FOR_LACK_OF_PMU, FOR_LACK_OF_PRIVILEGE, NR_SHARED_CAUSES };

struct refusals {
  char groups[256];
  struct error cause;
};

/* Asks the kernel whether it takes the group's events, and notes why not. */
static bool choose_layout(const struct counters_source *counters,
                          const struct group *group, struct layout *ret,
                          struct refusals *refusals) {
  enum trial trial =
      pause_is_wanted(counters->settings) ? TRIAL_OPEN : TRIAL_RUN;
  struct error error;

  int status = layout_choose(ret, group, &counters->cpus, trial, &error);
  if (status == -ENODEV || status == -EACCES) {
    refusals += status == -EACCES ? FOR_LACK_OF_PRIVILEGE : FOR_LACK_OF_PMU;
    text_list(refusals->groups, sizeof(refusals->groups), group->name);
    refusals->cause = error;
  } else if (status < 0) {
    log_message(LOG_WARNING, "%s is not collected: %s", group->name,
                error.text);
  }
  return status == 0;
}

static int add_groups(struct counters_source *counters,
                      struct refusals *refusals) {
  const struct settings *settings = counters->settings;

  for (size_t g = 0; g < settings->nr_groups; g++) {
    const struct group *group = settings->groups[g];
    struct layout layout;
    struct error ignored;

    if (!(counters->source.groups & BIT(g)))
      continue;
    bool accounted =
        layout_resolve(&layout, group, &counters->cpus, &ignored) == 0 &&
        layout.accounted;
    if ((accounted || choose_layout(counters, group, &layout, refusals)) &&
        add_group(counters, g, &layout) < 0)
      return -ENOMEM;
  }
  return 0;
}

/* Accounted groups need perf events only if it has come to the fd engine. */
static void try_accounted_groups(struct counters_source *counters,
                                 struct refusals *refusals) {
  for (size_t g = 0; g < counters->settings->nr_groups; g++) {
    struct counted_group *counted = &counters->groups[g];
    struct layout tried;

    if (counted->layout.accounted &&
        !choose_layout(counters, counters->settings->groups[g], &tried,
                       refusals)) {
      counted->layout.nr_sets = 0;
      counters->source.available &= ~BIT(g);
    }
  }
}

static int start_engine(struct counters_source *counters, struct error *error) {
  const struct settings *settings = counters->settings;
  struct source_context *context = counters->source.context;
  const struct engine_request request = {
      .kind = settings->engine,
      .sets = counters->sets.items,
      .nr_sets = counters->sets.count,
      .waits = settings_groups_of(settings, SOURCE_SCHED),
      .activity = settings->nr_groups > 0,
      .by_cpu = settings->by_cpu,
      .observer = settings->observer};

  int status = engine_new(&request, context->tree, &counters->cpus,
                          &counters->engine, error);
  context->engine = counters->engine;
  return status < 0 ? fail_in(error, status, "the bpf engine cannot work") : 0;
}

static int start(struct source *source, struct error *error) {
  const struct settings *settings = source->context->settings;
  struct counters_source *counters = self(source);
  struct refusals refusals[NR_SHARED_CAUSES] = {0};

  counters->settings = settings;
  int status = cpus_init(&counters->cpus, source->context->host,
                         settings->ignored_cpus, error);
  if (status < 0)
    return status;
  counters->cpus.event_table = &settings->event_table;
  counters->groups = calloc(settings->nr_groups + 1, sizeof(*counters->groups));
  if (!counters->groups || add_groups(counters, refusals) < 0)
    return fail_errno(error, -ENOMEM);
  source->member_size = counters->sets.count * sizeof(struct meter *);
  if (counters->cpus.mediated && counters->uses_core_pmu)
    mention_mediation();

  status = start_engine(counters, error);
  if (status == 0 && !counters->engine->sees_scheduler)
    try_accounted_groups(counters, refusals);
  counters->needs_busy_time =
      status == 0 && settings->whole_host && !counters->engine->sees_scheduler;
  /* A cgroup's CPU time includes that of ignored CPUs. */
  if (counters->needs_busy_time && !settings->ignored_cpus)
    source->cgroup_size = sizeof(uint64_t);
  for (size_t i = 0; i < NR_SHARED_CAUSES; i++)
    if (*refusals[i].groups)
      log_message(LOG_WARNING, "%s %s not collected: %s", refusals[i].groups,
                  strchr(refusals[i].groups, ',') ? "are" : "is",
                  refusals[i].cause.text);
  return status;
}

const struct source_ops counters_source_ops = {
    .size = sizeof(struct counters_source),
    .follows_activity = true,
    .start = start,
    .stop = stop,
    .track = track,
    .pause = pause_counting,
    .collect = collect,
    .report = report,
    .report_host = report_host};
