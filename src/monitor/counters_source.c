// SPDX-License-Identifier: MIT
/* Event groups: adds up the meters of a target, and applies the formulas. */
#include "monitor/source.h"

#include "base/text.h"
#include "counters/event.h"

#include <math.h>
#include <string.h>

/* A target that runs for less can miss its turn on the PMU by chance. */
#define MIN_STARVED_NS 100e6

struct counted_group {
  size_t set;
  double idle[GROUP_MAX_SERIES]; /* what every idle target sends this time */
  bool said_starved;
};

struct counters_source {
  struct source source;
  const struct settings *settings;
  const struct host *host;
  struct cpus cpus;
  struct engine *engine;
  struct counted_group groups[MAX_SELECTED_GROUPS];
  ARRAY(struct event_set) sets;
  double seconds;

  /* The root cgroup's cpu-clock includes idle time, and /proc/stat does not. */
  bool root_counted;
  uint64_t busy_before;
  double busy;
};

static struct counters_source *self(struct source *source) {
  return (struct counters_source *)source;
}

static void read_busy_time(struct counters_source *counters) {
  uint64_t now = 0;
  bool known = host_busy_time(counters->host, &now) == 0 &&
               counters->busy_before && now >= counters->busy_before;

  counters->busy = known ? (double)(now - counters->busy_before) : NAN;
  counters->busy_before = now;
}

static void track(struct source *source, struct member *member, uint64_t groups,
                  bool newborn) {
  struct counters_source *counters = self(source);

  for (size_t g = 0; g < counters->settings->nr_groups; g++) {
    if (!(groups & source->available & BIT(g))) {
      engine_release(counters->engine, member->meters[g]);
      member->meters[g] = NULL;
    } else if (!member->meters[g]) {
      member->meters[g] = engine_acquire(counters->engine, member->cgroup,
                                         counters->groups[g].set, newborn);
    }
  }
  if (cgroup_is_root(member->cgroup) && !counters->root_counted) {
    counters->root_counted = true;
    read_busy_time(counters);
  }
}

static void collect(struct source *source, struct targets *targets,
                    double seconds) {
  static const double zeros[GROUP_MAX_EVENTS];
  struct counters_source *counters = self(source);
  struct engine *engine = counters->engine;
  const struct meter *meter;

  engine_collect(engine);
  if (counters->root_counted)
    read_busy_time(counters);
  counters->seconds = seconds;
  source->errors += engine->errors;
  engine->errors = 0;

  LIST_FOREACH (meter, &engine->noted, noted_link)
    for (const struct member *m = meter->cgroup->user; m; m = m->next_of_cgroup)
      if (m->target)
        m->target->stirred = true;
  /* A meter that was never made is on no list. */
  if (engine->lacks_meters || engine->tree->stale)
    ARRAY_FOREACH (target, &targets->all)
      (*target)->stirred = true;
  for (size_t g = 0; g < counters->settings->nr_groups; g++)
    if (source->available & BIT(g))
      group_evaluate(counters->settings->groups[g], zeros, seconds,
                     counters->groups[g].idle);
}

/* Returns OUTCOME_BUSY if the sum is whole. */
static enum outcome add_up(const struct counters_source *counters,
                           const struct target *target, size_t group,
                           struct tally *sum, bool *has_root) {
  size_t nr_events = counters->settings->groups[group]->nr_events;
  enum outcome outcome = OUTCOME_BUSY;
  size_t cgroups = 0;
  const struct member *member;

  LIST_FOREACH (member, &target->members, link) {
    const struct meter *meter = member->meters[group];

    if (!member->groups)
      continue;
    if (meter && meter->failure == -EMFILE)
      return OUTCOME_NO_ROOM;
    /* In a stale tree, a target of several cgroups may have more of them. */
    if (!meter || meter->partial ||
        (++cgroups > 1 && counters->engine->tree->stale))
      outcome = OUTCOME_WITHHELD;
    for (size_t p = 0;
         meter && meter->active && p < counters->engine->nr_tallies; p++)
      tally_merge(&sum[p], &meter->tallies[p], nr_events);
    *has_root |= cgroup_is_root(member->cgroup);
  }
  return outcome;
}

static enum outcome report_counts(struct counters_source *counters,
                                  const struct target *target, size_t index,
                                  struct snapshot *snapshot) {
  const struct group *group = counters->settings->groups[index];
  struct counted_group *counted = &counters->groups[index];
  const struct event_set *set = &counters->sets.items[counted->set];
  struct tally sum[CPUS_MAX_PMUS] = {0};
  uint64_t series = target->series[index];
  double numbers[GROUP_MAX_SERIES];
  struct estimate estimate;
  bool has_root = false;

  enum outcome outcome = add_up(counters, target, index, sum, &has_root);
  if (outcome != OUTCOME_BUSY)
    return outcome;
  tally_estimate(sum, counters->engine->nr_tallies, set->size, &estimate);
  for (size_t e = 0; has_root && e < set->size; e++)
    if (event_is_clock(&set->attrs[e]))
      estimate.counts[e] = counters->busy;

  group_evaluate(group, estimate.counts, counters->seconds, numbers);
  if (!set->software)
    numbers[SERIES_RUNNING] = 100 * estimate.running;
  if (!estimate.usable)
    series &= BIT(SERIES_RUNNING);
  if (!estimate.usable && estimate.enabled > MIN_STARVED_NS) {
    log_once(&counted->said_starved, LOG_WARNING,
             "the group \"%s\" was on the PMU for only %.1f%% of the time that "
             "\"%s\" ran, so only \"running\" is sent; if that lasts, collect "
             "fewer groups, or see what else uses counters",
             group->name, 100 * estimate.running, target->name);
  }
  source_emit(snapshot, group, series, NO_DOMAIN, numbers);
  if (!estimate.usable)
    return OUTCOME_WITHHELD;
  return estimate.idle ? OUTCOME_IDLE : OUTCOME_BUSY;
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t group, struct snapshot *snapshot) {
  struct counters_source *counters = self(source);

  if (counters->engine->blind)
    return OUTCOME_WITHHELD;
  if (target->stirred)
    return report_counts(counters, target, group, snapshot);
  source_emit(snapshot, counters->settings->groups[group],
              target->series[group], NO_DOMAIN, counters->groups[group].idle);
  return OUTCOME_IDLE;
}

static void free_source(struct source *source) {
  struct counters_source *counters = self(source);

  engine_free(counters->engine);
  free(counters->sets.items);
  cpus_done(&counters->cpus);
  free(counters);
}

static const struct source_ops ops = {
    .track = track, .collect = collect, .report = report, .free = free_source};

/* Groups that fail for a cause of the whole host share one line in the log. */
static int make_sets(struct counters_source *counters) {
  const struct settings *settings = counters->settings;
  struct {
    char groups[256];
    struct error cause;
  } shared[2] = {0};

  for (size_t g = 0; g < settings->nr_groups; g++) {
    const struct group *group = settings->groups[g];
    struct event_set set;
    struct error error;

    if (group->source != SOURCE_COUNTERS)
      continue;
    counters->source.groups |= BIT(g);
    counters->groups[g].set = counters->sets.count;

    int status = set_init(&set, group, &counters->cpus, &error);
    if (status == 0) {
      if (array_push(&counters->sets, set) < 0)
        return -ENOMEM;
      counters->source.available |= BIT(g);
    } else if (status == -ENODEV || status == -EACCES) {
      size_t i = status == -EACCES;
      text_list(shared[i].groups, sizeof(shared[i].groups), group->name);
      shared[i].cause = error;
    } else {
      log_message(LOG_WARNING, "%s is not collected: %s", group->name,
                  error.text);
    }
  }
  for (size_t i = 0; i < COUNT_OF(shared); i++)
    if (*shared[i].groups)
      log_message(LOG_WARNING, "%s %s not collected: %s", shared[i].groups,
                  strchr(shared[i].groups, ',') ? "are" : "is",
                  shared[i].cause.text);
  return 0;
}

int counters_source_new(const struct settings *settings,
                        const struct host *host, struct tree *tree,
                        struct source **ret, struct engine **ret_engine,
                        struct error *error) {
  struct counters_source *counters = calloc(1, sizeof(*counters));
  if (!counters)
    return fail_errno(error, -ENOMEM);
  counters->source.ops = &ops;
  counters->settings = settings;
  counters->host = host;

  int status = cpus_init(&counters->cpus, host);
  if (status < 0)
    fail(error, -status, "cannot list the CPUs in %s/sys: %s", host->prefix,
         strerror(-status));
  else if (make_sets(counters) < 0)
    status = fail_errno(error, -ENOMEM);
  else if ((status = engine_new(settings->engine, host, tree, &counters->cpus,
                                counters->sets.items, counters->sets.count,
                                &counters->engine, error)) < 0)
    fail_in(error, status, "the bpf engine cannot work");
  if (status < 0) {
    free_source(&counters->source);
    return status;
  }
  *ret = &counters->source;
  *ret_engine = counters->engine;
  return 0;
}
