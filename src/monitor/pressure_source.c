// SPDX-License-Identifier: MIT
/*
 * The pressure group: each member's totals, less those of the read before. A
 * stall can begin only in a cgroup that runs or waits, so the files are read
 * from then on, for as long as the totals grow.
 */
#include "monitor/source.h"

#include "base/clock.h"
#include "cgroup/cpu_time.h"
#include "monitor/sole_parent.h"
#include "usage/pressure.h"

#define STALLS ((1U << NR_STALLS) - 1)
#define THROTTLING (((1U << NR_TOTALS) - 1) & ~STALLS)

/* The totals of one cgroup. */
struct gauge {
  struct pressure last;
  uint64_t last_time; /* 0 until there is a baseline */
  uint64_t read;      /* the number of the read that looked last */

  /* Of that read's interval. `seconds` is 0 if it was not measured. */
  struct pressure gained;
  double seconds;
};

/* The CPU limit of a cgroup that has members under it. */
struct limit {
  struct gauge gauge;
  uint64_t added_to; /* the number of the sum that has it */
};

struct member_pressure {
  struct gauge gauge;
  struct limit *held_by; /* an ancestor's that binds it more than its own */
  uint64_t cpu_time;     /* see has_run() */
  bool tracked;
  bool lacks_files; /* it has no pressure files, although the host has */
  bool gone;        /* which is why, and the tree has yet to learn of it */
};

/* For a target that is all the children of one cgroup. */
struct parent_pressure {
  struct sole_parent parent;
  struct gauge gauge;
};

struct pressure_source {
  struct source source;
  struct hierarchies hierarchies;
  unsigned wanted; /* the series that are sent; totals have the same order */
  uint64_t began, collected; /* the interval that ended last */
  uint64_t nr_sums;
  bool said_no_files, said_gone;
};

static struct pressure_source *self(struct source *source) {
  return (struct pressure_source *)source;
}

static bool track(struct source *source, struct member *member, uint64_t groups,
                  bool newborn) {
  if (!source->available)
    return true;

  struct member_pressure *state = source_member_state(source, member);
  if (!(groups & source->available)) {
    *state = (struct member_pressure){0};
  } else if (!state->tracked) {
    state->tracked = true;
    state->gauge.last.known = newborn ? ~0U : 0;
    state->gauge.last_time = newborn ? self(source)->collected : 0;
  }
  return true;
}

/* Returns whether it must be read next time too. */
static bool advance(struct source *source, struct gauge *gauge,
                    const struct cgroup *cgroup, unsigned wanted) {
  struct pressure_source *pressure = self(source);
  uint64_t since = gauge->last_time, grown = 0;
  struct pressure now;

  int status = pressure_read(&pressure->hierarchies, cgroup,
                             pressure->wanted & wanted, &now);
  uint64_t time = status < 0 ? 0 : clock_now();
  source->errors += status < 0;

  /* It gained nothing while it slept. */
  if (gauge->read && since && since < pressure->began)
    since = pressure->began;
  gauge->seconds = time && since ? clock_seconds(time - since) : 0;
  gauge->gained.known = now.known & gauge->last.known;
  for (int i = 0; i < NR_TOTALS; i++) {
    /* A controller that is turned off and on starts again. */
    if (now.totals[i] < gauge->last.totals[i])
      gauge->gained.known &= ~(1U << i);
    gauge->gained.totals[i] = now.totals[i] - gauge->last.totals[i];
    grown |= gauge->gained.totals[i];
  }
  gauge->last = now;
  gauge->last_time = time;
  gauge->read = source->context->targets->read;
  return status < 0 || (since && grown);
}

static void note_absence(struct pressure_source *pressure,
                         const struct member *member,
                         struct member_pressure *state) {
  unsigned stalls = pressure->wanted & STALLS;

  state->lacks_files = stalls && !(state->gauge.last.known & stalls) &&
                       state->gauge.last_time &&
                       pressure->hierarchies.of[FACET_PRESSURE].version &&
                       !cgroup_is_root(member->cgroup);
  state->gone = state->lacks_files &&
                tree_has_lost(pressure->hierarchies.tree, member->cgroup);
  if (state->lacks_files && !state->gone)
    log_once(&pressure->said_no_files, LOG_NOTICE,
             "pressure has no stall times for a cgroup without pressure files, "
             "such as \"%s\"; see its cgroup.pressure",
             member->target->name);
}

static struct limit *read_limit(struct source *source,
                                const struct cgroup *cgroup) {
  struct limit *limit = source_cgroup_state(source, cgroup);

  if (limit->gauge.read != source->context->targets->read)
    advance(source, &limit->gauge, cgroup, THROTTLING);
  return limit;
}

/*
 * Orders limits by how much they held back. One that is not known comes first.
 */
static bool binds_more(const struct gauge *a, const struct gauge *b) {
  const uint64_t *x = a->gained.totals, *y = b->gained.totals;

  if (a->seconds <= 0 || b->seconds <= 0)
    return b->seconds > 0 &&
           (!a->last_time || a->last.totals[TOTAL_THROTTLED_PERIODS] > 0);
  if (x[TOTAL_THROTTLED_US] != y[TOTAL_THROTTLED_US])
    return x[TOTAL_THROTTLED_US] > y[TOTAL_THROTTLED_US];
  return x[TOTAL_PERIODS] > 0 && y[TOTAL_PERIODS] == 0;
}

/* Where the engine cannot tell, the cgroup's CPU time does. */
static bool has_run(const struct source *source, const struct member *member,
                    struct member_pressure *state) {
  uint64_t before = state->cpu_time;
  struct cpu_time now;

  if (!source->context->targets->all_awake)
    return member->cgroup->active;
  if (cpu_time_read(source->context->tree, member->cgroup, &now) < 0)
    return true;
  state->cpu_time = now.total;
  return now.total != before;
}

/*
 * A cgroup's own cpu.stat shows nothing of what an ancestor's limit does to it.
 */
static void find_limit(struct source *source, const struct member *member,
                       struct member_pressure *state) {
  bool is_limited = false;

  state->held_by = NULL;
  for (const struct cgroup *up = member->cgroup->parent;
       up && !cgroup_is_root(up); up = up->parent) {
    struct limit *limit = read_limit(source, up);

    is_limited |= limit->gauge.last.totals[TOTAL_PERIODS] > 0;
    if (binds_more(&limit->gauge,
                   state->held_by ? &state->held_by->gauge : &state->gauge))
      state->held_by = limit;
  }
  if (is_limited && !has_run(source, member, state))
    state->held_by = NULL;
}

static void read_member(struct source *source, struct member *member) {
  struct member_pressure *state = source_member_state(source, member);
  struct targets *targets = source->context->targets;
  bool slept = state->gauge.read && state->gauge.read + 1 < targets->read &&
               !member->cgroup->active;

  if (advance(source, &state->gauge, member->cgroup, STALLS | THROTTLING)) {
    targets_wake(targets, member);
    /* A stall that we did not see begin may be from any of those intervals. */
    state->gauge.seconds = slept ? 0 : state->gauge.seconds;
  }
  note_absence(self(source), member, state);
  if (self(source)->wanted & THROTTLING)
    find_limit(source, member, state);
}

static void read_target(struct source *source, const struct target *target) {
  struct parent_pressure *above = source_target_state(source, target);
  struct member *member;

  LIST_FOREACH (member, &target->members, link)
    if (member_needs_reading(source, member))
      read_member(source, member);

  if (!sole_parent_follow(&above->parent, source->context->targets, target))
    above->gauge = (struct gauge){0};
  if (above->parent.cgroup)
    advance(source, &above->gauge, above->parent.cgroup, STALLS);
}

static void collect(struct source *source, double seconds) {
  const struct targets *targets = source->context->targets;

  (void)seconds;
  self(source)->began = self(source)->collected;
  self(source)->collected = clock_now();
  if (!source->available)
    return;
  ARRAY_FOREACH (target, &targets->awake)
    read_target(source, *target);

  /* A limit also throttles cgroups in no target, while the members sleep. */
  ARRAY_FOREACH (cgroup, &source->context->engine->active) {
    const struct limit *limit = source_cgroup_state(source, *cgroup);

    if (limit->gauge.read)
      read_limit(source, *cgroup);
  }
}

/* What a total gained in a second. NaN if that is not known. */
static double rate_of(const struct gauge *gauge, int total, uint64_t read) {
  if (gauge->read != read)
    return gauge->last_time && gauge->last.known >> total & 1 ? 0 : NAN;
  return gauge->seconds > 0 && gauge->gained.known >> total & 1
             ? (double)gauge->gained.totals[total] / gauge->seconds
             : NAN;
}

struct pressure_sum {
  double rates[NR_TOTALS];
  bool any, unmeasured, lacks_files;
  bool lost; /* a member may have stalled, and its files are gone */
};

/* It is not known how the stalls of cgroups overlap, so the worst counts. */
static void add_member(struct pressure_sum *sum, struct source *source,
                       const struct member *member) {
  const struct member_pressure *state = source_member_state(source, member);
  const struct gauge *gauge = &state->gauge;
  const struct targets *targets = source->context->targets;

  if (member->cgroup->died || state->gone) {
    sum->lost |= member_may_have_run(targets, member);
    return;
  }
  sum->any = true;
  sum->lacks_files |= state->lacks_files;
  sum->unmeasured |=
      gauge->read == targets->read ? gauge->seconds <= 0 : !gauge->last_time;
  for (int i = 0; i < NR_STALLS; i++) {
    double rate = rate_of(gauge, i, targets->read);

    if (isnan(rate) || rate > sum->rates[i])
      sum->rates[i] = rate;
  }

  /* A limit that members share counts once. */
  struct limit *limit = gauge->read == targets->read ? state->held_by : NULL;
  if (limit && limit->added_to == self(source)->nr_sums)
    return;
  if (limit)
    limit->added_to = self(source)->nr_sums;
  for (int i = NR_STALLS; i < NR_TOTALS; i++)
    sum->rates[i] += rate_of(limit ? &limit->gauge : gauge, i, targets->read);
}

/* A sole parent has the true stalls, also those of children that are gone. */
static bool take_parents_stalls(const struct source *source,
                                const struct target *target,
                                struct pressure_sum *sum) {
  const struct parent_pressure *above = source_target_state(source, target);
  uint64_t read = source->context->targets->read;

  if (above->gauge.read != read || above->gauge.seconds <= 0 ||
      !(above->gauge.gained.known & STALLS))
    return false;
  for (int i = 0; i < NR_TOTALS; i++)
    if (i < NR_STALLS)
      sum->rates[i] = rate_of(&above->gauge, i, read);
    else if (sum->lost || !sum->any)
      sum->rates[i] = NAN;
  return true;
}

static bool is_whole(struct source *source, const struct target *target,
                     const struct pressure_sum *sum) {
  if (sum->lost)
    log_once(&self(source)->said_gone, LOG_NOTICE,
             "pressure is withheld when a target loses a cgroup that had run, "
             "as \"%s\" has, because its files go with it; for short jobs, "
             "select the cgroup above them",
             target->name);
  return !sum->lost && !sum->unmeasured &&
         !(sum->lacks_files && isnan(sum->rates[TOTAL_PERIODS]));
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t group, struct snapshot *snapshot) {
  double numbers[NR_PRESSURE_SERIES];
  enum outcome outcome = OUTCOME_IDLE;
  const struct member *member;
  struct pressure_sum sum = {0};
  const double *rates = sum.rates;

  self(source)->nr_sums++;
  LIST_FOREACH (member, &target->members, link)
    if (member->groups)
      add_member(&sum, source, member);
  if (!take_parents_stalls(source, target, &sum)) {
    if (!sum.any)
      return OUTCOME_NOTHING;
    if (!is_whole(source, target, &sum))
      return OUTCOME_WITHHELD;
  }

  for (int i = 0; i < NR_STALLS; i++)
    numbers[i] = rates[i] > 1e6 ? 100 : rates[i] / 1e4;
  numbers[PRESSURE_THROTTLED] =
      100 * rates[TOTAL_THROTTLED_PERIODS] / rates[TOTAL_PERIODS];
  if (numbers[PRESSURE_THROTTLED] > 100)
    numbers[PRESSURE_THROTTLED] = 100;
  numbers[PRESSURE_THROTTLED_SECONDS] = rates[TOTAL_THROTTLED_US] / 1e6;
  for (int i = 0; i < NR_PRESSURE_SERIES; i++)
    outcome = numbers[i] > 0 ? OUTCOME_BUSY : outcome;
  source_emit(snapshot, source->context->settings->groups[group],
              target->series[group], NO_DOMAIN, numbers);
  return outcome;
}

static int start(struct source *source, struct error *error) {
  struct pressure_source *pressure = self(source);

  if (!source->groups)
    return 0;
  pressure->wanted = (unsigned)source_series_sent(source);

  int status = hierarchies_init(&pressure->hierarchies, source->context->host,
                                source->context->tree);
  if (status < 0)
    return fail_errno(error, status);

  bool stalls = pressure->hierarchies.of[FACET_PRESSURE].version;
  bool throttling = pressure->hierarchies.of[FACET_CPU].version;
  source->available = stalls || throttling ? source->groups : 0;
  source->cgroup_size = sizeof(struct limit);
  source->member_size = sizeof(struct member_pressure);
  source->target_size = sizeof(struct parent_pressure);
  if (!stalls)
    log_message(LOG_WARNING, "pressure %s: " NO_PSI,
                throttling ? "has only throttling" : "is not collected");
  return 0;
}

static void stop(struct source *source) {
  hierarchies_done(&self(source)->hierarchies);
}

const struct source_ops pressure_source_ops = {
    .size = sizeof(struct pressure_source),
    .follows_activity = true,
    .start = start,
    .stop = stop,
    .track = track,
    .collect = collect,
    .report = report};
