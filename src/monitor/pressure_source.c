// SPDX-License-Identifier: MIT
/* The pressure group: each member's totals, less those of the read before. */
#include "monitor/source.h"

#include "base/clock.h"
#include "usage/pressure.h"

#include <string.h>

struct pressure_state {
  struct pressure last;
  uint64_t last_time; /* 0 until there is a baseline */

  /* Of the interval that has ended. `seconds` is 0 if it was not measured. */
  struct pressure gained;
  double seconds;
  bool bare; /* it has no pressure files, although the host has */
  bool gone; /* which is why, and the tree has yet to learn of it */
};

struct pressure_source {
  struct source source;
  const struct settings *settings;
  struct hierarchies hierarchies;
  unsigned
      wanted; /* the series that some block sends; totals have the same order */
  uint64_t collected;
  bool said_bare;
};

static struct pressure_source *self(struct source *source) {
  return (struct pressure_source *)source;
}

static bool track(struct source *source, struct member *member, uint64_t groups,
                  bool newborn) {
  if (!(groups & source->available)) {
    free(member->pressure);
    member->pressure = NULL;
  } else if (!member->pressure) {
    member->pressure = calloc(1, sizeof(*member->pressure));
    if (!member->pressure)
      return false;
    if (newborn) {
      member->pressure->last.known = ~0U;
      member->pressure->last_time = self(source)->collected;
    }
  }
  return true;
}

static void note_absence(struct pressure_source *pressure,
                         const struct member *member) {
  struct pressure_state *state = member->pressure;
  unsigned stalls = pressure->wanted & (BIT(NR_STALLS) - 1);

  state->bare = stalls && !(state->last.known & stalls) && state->last_time &&
                pressure->hierarchies.of[FACET_PRESSURE].version &&
                !cgroup_is_root(member->cgroup);
  state->gone =
      state->bare && tree_has_lost(pressure->hierarchies.tree, member->cgroup);
  if (state->bare && !state->gone)
    log_once(&pressure->said_bare, LOG_NOTICE,
             "pressure has no stall times for a cgroup without pressure files, "
             "such as \"%s\"; see its cgroup.pressure",
             member->target->name);
}

static void advance(struct source *source, const struct member *member) {
  struct pressure_state *state = member->pressure;
  struct pressure now;

  int status = pressure_read(&self(source)->hierarchies, member->cgroup,
                             self(source)->wanted, &now);
  uint64_t time = status < 0 ? 0 : clock_now();
  source->errors += status < 0;
  state->seconds =
      time && state->last_time ? clock_seconds(time - state->last_time) : 0;
  state->gained.known = now.known & state->last.known;
  for (int i = 0; i < NR_TOTALS; i++) {
    /* A controller that is turned off and on starts again. */
    if (now.totals[i] < state->last.totals[i])
      state->gained.known &= ~(1U << i);
    state->gained.totals[i] = now.totals[i] - state->last.totals[i];
  }
  state->last = now;
  state->last_time = time;
  note_absence(self(source), member);
}

static void collect(struct source *source, struct targets *targets,
                    double seconds) {
  const struct member *member;

  (void)seconds;
  self(source)->collected = clock_now();
  for (size_t i = 0; source->available && i < targets->all.count; i++)
    LIST_FOREACH (member, &targets->all.items[i]->members, link)
      if (member->pressure)
        advance(source, member);
}

/*
 * Stalls of several cgroups overlap in ways that are not known: take the worst.
 */
static void add_member(double *sum, const struct pressure_state *state) {
  for (int i = 0; i < NR_TOTALS; i++) {
    double gained = state->gained.known >> i & 1
                        ? (double)state->gained.totals[i] / state->seconds
                        : NAN;

    if (i >= NR_STALLS)
      sum[i] += gained;
    else if (isnan(gained) || gained > sum[i])
      sum[i] = gained;
  }
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t group, struct snapshot *snapshot) {
  double sum[NR_TOTALS] = {0}, numbers[NR_PRESSURE_SERIES];
  enum outcome outcome = OUTCOME_NOTHING;
  const struct member *member;
  bool bare = false;

  LIST_FOREACH (member, &target->members, link) {
    const struct pressure_state *state = member->pressure;

    if (!member->groups || member->cgroup->died || (state && state->gone))
      continue;
    if (!state || state->seconds <= 0)
      return OUTCOME_WITHHELD;
    add_member(sum, state);
    bare |= state->bare;
    outcome = OUTCOME_IDLE;
  }
  if (outcome == OUTCOME_NOTHING)
    return outcome;
  if (bare && isnan(sum[TOTAL_PERIODS]))
    return OUTCOME_WITHHELD;

  for (int i = 0; i < NR_STALLS; i++)
    numbers[i] = sum[i] > 1e6 ? 100 : sum[i] / 1e4;
  numbers[PRESSURE_THROTTLED] =
      100 * sum[TOTAL_THROTTLED_PERIODS] / sum[TOTAL_PERIODS];
  if (numbers[PRESSURE_THROTTLED] > 100)
    numbers[PRESSURE_THROTTLED] = 100;
  numbers[PRESSURE_THROTTLED_SECONDS] = sum[TOTAL_THROTTLED_US] / 1e6;
  for (int i = 0; i < NR_PRESSURE_SERIES; i++)
    outcome = numbers[i] > 0 ? OUTCOME_BUSY : outcome;
  source_emit(snapshot, self(source)->settings->groups[group],
              target->series[group], NO_DOMAIN, numbers);
  return outcome;
}

static void free_source(struct source *source) {
  hierarchies_done(&self(source)->hierarchies);
  free(source);
}

static const struct source_ops ops = {
    .track = track, .collect = collect, .report = report, .free = free_source};

int pressure_source_new(const struct settings *settings,
                        const struct host *host, const struct tree *tree,
                        struct source **ret) {
  struct pressure_source *pressure = calloc(1, sizeof(*pressure));
  if (!pressure)
    return -ENOMEM;
  struct source *source = *ret = &pressure->source;
  source->ops = &ops;
  source->groups = settings_groups_of(settings, SOURCE_PRESSURE);
  pressure->settings = settings;
  if (!source->groups)
    return 0;

  ARRAY_FOREACH (block, &settings->blocks)
    for (size_t g = 0; g < settings->nr_groups; g++)
      pressure->wanted |=
          source->groups & BIT(g) ? (unsigned)(*block)->series[g] : 0;

  int status = hierarchies_init(&pressure->hierarchies, host, tree);
  bool stalls = pressure->hierarchies.of[FACET_PRESSURE].version;
  bool throttling = pressure->hierarchies.of[FACET_CPU].version;
  source->available = stalls || throttling ? source->groups : 0;
  if (!stalls)
    log_message(LOG_WARNING, "pressure %s: " NO_PSI,
                throttling ? "has only throttling" : "is not collected");
  return status;
}
