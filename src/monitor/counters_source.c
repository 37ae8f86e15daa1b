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
  uint64_t now = 0;
  bool known = host_busy_time(cpus->host, cpus->ignored, &now) == 0 &&
               counters->busy_before && now >= counters->busy_before;

  counters->busy = known ? (double)(now - counters->busy_before) : NAN;
  counters->busy_before = now;
}

static bool track(struct source *source, struct member *member, uint64_t groups,
                  bool newborn) {
  struct counters_source *counters = self(source);
  bool whole = true;

  for (size_t g = 0; g < counters->settings->nr_groups; g++) {
    const struct counted_group *counted = &counters->groups[g];
    size_t end = counted->first_set + counted->layout.nr_sets;

    for (size_t s = counted->first_set; s < end; s++) {
      if (!(groups & BIT(g))) {
        engine_release(counters->engine, member->meters[s]);
        member->meters[s] = NULL;
      } else if (!member->meters[s]) {
        member->meters[s] =
            engine_acquire(counters->engine, member->cgroup, s, newborn);
        whole &= member->meters[s] != NULL;
      }
    }
  }
  if (cgroup_is_root(member->cgroup) && !counters->root_counted) {
    counters->root_counted = true;
    read_busy_time(counters);
  }
  return whole;
}

static void pause_counting(struct source *source, bool wanted) {
  engine_pause(self(source)->engine, wanted);
  if (wanted)
    host_counts_close(self(source));
}

static void collect(struct source *source, struct targets *targets,
                    double seconds) {
  const struct counts zeros = {.seconds = seconds, .units = 1};
  struct counters_source *counters = self(source);
  struct engine *engine = counters->engine;
  const struct meter *meter;

  (void)targets;
  counters->seconds = seconds;
  host_counts_collect(counters, engine_collect(engine));
  if (counters->root_counted)
    read_busy_time(counters);
  source->errors += engine->errors;
  engine->errors = 0;

  LIST_FOREACH (meter, &engine->noted, noted_link)
    for (const struct member *m = meter->cgroup->user; m; m = m->next_of_cgroup)
      if (m->target)
        m->target->stirred = true;
  for (size_t g = 0; g < counters->settings->nr_groups; g++)
    if (counters->groups[g].layout.nr_sets)
      variant_evaluate(counters->groups[g].layout.variant, &zeros,
                       counters->groups[g].idle);
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t group, struct snapshot *snapshot) {
  struct counters_source *counters = self(source);

  if (counters->engine->blind)
    return OUTCOME_WITHHELD;
  if (target->stirred)
    return counts_report(counters, target, group, snapshot);
  source_emit(snapshot, counters->settings->groups[group],
              target->series[group], NO_DOMAIN, counters->groups[group].idle);
  return OUTCOME_IDLE;
}

static void free_source(struct source *source) {
  struct counters_source *counters = self(source);

  host_counts_close(counters);
  engine_free(counters->engine);
  free(counters->sets.items);
  cpus_done(&counters->cpus);
  free(counters);
}

static const struct source_ops ops = {.track = track,
                                      .pause = pause_counting,
                                      .collect = collect,
                                      .report = report,
                                      .report_host = host_counts_report,
                                      .free = free_source};

static int add_group(struct counters_source *counters, size_t index,
                     const struct layout *layout) {
  const struct group *group = counters->settings->groups[index];
  struct counted_group *counted = &counters->groups[index];

  if (array_reserve(&counters->sets, layout->nr_sets) < 0)
    return -ENOMEM;
  counted->layout = *layout;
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
  if (layout->nr_sets > 1)
    log_message(LOG_NOTICE,
                "%s does not fit the counters that are free, so it takes turns "
                "in %zu parts",
                group->name, layout->nr_sets);
  return 0;
}

/* Groups that fail for a cause of the whole host share one line in the log. */
static int add_groups(struct counters_source *counters) {
  const struct settings *settings = counters->settings;
  enum trial trial = pause_is_wanted(settings) ? TRIAL_OPEN : TRIAL_RUN;
  struct {
    char groups[256];
    struct error cause;
  } shared[2] = {0};

  for (size_t g = 0; g < settings->nr_groups; g++) {
    const struct group *group = settings->groups[g];
    struct layout layout;
    struct error error;

    if (!(counters->source.groups & BIT(g)))
      continue;
    int status = layout_choose(&layout, group, &counters->cpus, trial, &error);
    if (status == 0) {
      if (add_group(counters, g, &layout) < 0)
        return -ENOMEM;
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

static int start(struct counters_source *counters, const struct host *host,
                 struct tree *tree, struct error *error) {
  const struct settings *settings = counters->settings;

  int status = cpus_init(&counters->cpus, host, settings->ignored_cpus, error);
  if (status < 0)
    return status;
  if (add_groups(counters) < 0)
    return fail_errno(error, -ENOMEM);
  status = engine_new(settings->engine, host, tree, &counters->cpus,
                      counters->sets.items, counters->sets.count,
                      &counters->engine, error);
  return status < 0 ? fail_in(error, status, "the bpf engine cannot work") : 0;
}

int counters_source_new(const struct settings *settings,
                        const struct host *host, struct tree *tree,
                        struct source **ret, struct engine **ret_engine,
                        struct error *error) {
  struct counters_source *counters = calloc(
      1, sizeof(*counters) + settings->nr_groups * sizeof(*counters->groups));
  if (!counters)
    return fail_errno(error, -ENOMEM);
  counters->source.ops = &ops;
  counters->source.groups = settings_groups_of(settings, SOURCE_COUNTERS);
  counters->settings = settings;

  int status = start(counters, host, tree, error);
  if (status < 0) {
    free_source(&counters->source);
    return status;
  }
  *ret = &counters->source;
  *ret_engine = counters->engine;
  return 0;
}
