// SPDX-License-Identifier: MIT
/*
 * The memory group: the sum over a target's cgroups. A cgroup's files are read
 * only while it is awake, and its last figures stand in between.
 */
#include "monitor/memory_source.h"

#include <string.h>

struct member_memory {
  bool known;  /* the rest is from a read; false if the cgroup had gone */
  int failure; /* 0, or why there are no figures */
  bool counts_kills;
  uint64_t born_in; /* the number of the read after its birth, if we saw that */
  bool changed;     /* its usage, at that read */
  uint64_t read;    /* the number of the read that looked last */
  double of[NR_MEMORY_SERIES];
  double major_faults;       /* in that read's interval */
  ARRAY(double) resident_on; /* up to the last node that has a figure */
};

static struct memory_source *self(struct source *source) {
  return (struct memory_source *)source;
}

static bool track(struct source *source, struct member *member, uint64_t groups,
                  bool newborn) {
  if (!source->available)
    return true;

  struct member_memory *kept = source_member_state(source, member);
  if (!(groups & source->groups)) {
    free(kept->resident_on.items);
    *kept = (struct member_memory){0};
  } else if (newborn && !kept->born_in) {
    kept->born_in = source->context->targets->read;
  }
  return true;
}

static int keep(struct member_memory *kept, const struct memory *memory) {
  size_t nr_nodes = MEMORY_MAX_NODES;

  while (nr_nodes > 0 && isnan(memory->resident_on[nr_nodes - 1]))
    nr_nodes--;
  kept->resident_on.count = 0;
  for (size_t node = 0; node < nr_nodes; node++)
    if (array_push(&kept->resident_on, memory->resident_on[node]) < 0)
      return -ENOMEM;
  memcpy(kept->of, memory->of, sizeof(kept->of));
  return 0;
}

static void read_limits_above(struct source *source,
                              const struct cgroup *cgroup) {
  uint64_t read = source->context->targets->read;

  for (const struct cgroup *up = cgroup->parent; up; up = up->parent) {
    struct cgroup_memory *state = source_cgroup_state(source, up);

    if (state->limit_read == read)
      return;
    state->limit = cgroup_is_root(up)
                       ? INFINITY
                       : memory_read_limit(&self(source)->hierarchies, up);
    state->limit_read = read;
  }
}

static void note_failure(struct source *source, struct member *member,
                         int failure) {
  if (usage_is_absent(failure)) {
    log_once(&self(source)->said_absent, LOG_NOTICE,
             "memory has no values for a cgroup without the memory "
             "controller, such as \"%s\", or for the root of v2; for a "
             "service, set MemoryAccounting=yes",
             member->target->name);
  } else {
    source->errors++;
    targets_wake(source->context->targets, member);
  }
}

static void refresh(struct source *source, struct member *member) {
  const struct hierarchies *hierarchies = &self(source)->hierarchies;
  struct member_memory *kept = source_member_state(source, member);
  double usage = kept->of[MEMORY_USAGE], faults = NAN;
  struct oom_counts kills;
  struct memory memory;

  if (kept->read ? kept->failure == 0
                 : kept->born_in == source->context->targets->read)
    faults = kept->of[MEMORY_MAJOR_FAULTS];
  kept->read = source->context->targets->read;
  kept->failure = memory_read(hierarchies, member->cgroup, &memory);
  if (kept->failure == 0)
    kept->failure = keep(kept, &memory);
  kept->known = !usage_is_absent(kept->failure) ||
                !tree_has_lost(source->context->tree, member->cgroup);
  if (kept->known && kept->failure < 0)
    note_failure(source, member, kept->failure);
  if (kept->failure < 0)
    return;

  faults = kept->of[MEMORY_MAJOR_FAULTS] - faults;
  kept->major_faults = faults >= 0 ? faults : NAN;
  kept->changed = kept->of[MEMORY_USAGE] != usage;
  if (self(source)->counts_kills && !kept->counts_kills)
    kept->counts_kills =
        memory_read_kills(hierarchies, member->cgroup, &kills) == 0;
  read_limits_above(source, member->cgroup);
}

static void collect(struct source *source, double seconds) {
  const struct targets *targets = source->context->targets;
  struct member *member;

  if (!source->available)
    return;
  self(source)->seconds = seconds;
  oom_kills_look(self(source), true);
  ARRAY_FOREACH (target, &targets->awake)
    LIST_FOREACH (member, &(*target)->members, link)
      if (member_needs_reading(source, member))
        refresh(source, member);
}

static void follow(struct source *source) {
  oom_kills_look(self(source), false);
}

/*
 * Returns what the member adds to its target's limit. Members under one
 * ancestor share that ancestor's limit, so each takes its part out of what is
 * left of it.
 */
static double take_room(struct source *source, const struct member *member,
                        double limit) {
  uint64_t sum = self(source)->nr_sums;

  for (const struct cgroup *up = member->cgroup->parent; up; up = up->parent) {
    struct cgroup_memory *state = source_cgroup_state(source, up);

    if (state->room_for != sum)
      state->room = state->limit;
    state->room_for = sum;
    if (isnan(state->room) || state->room < limit)
      limit = state->room;
  }
  for (const struct cgroup *up = member->cgroup->parent; up; up = up->parent)
    ((struct cgroup_memory *)source_cgroup_state(source, up))->room -= limit;
  return limit;
}

/* What one of them lacks, the sum lacks. Returns whether its usage changed. */
static bool add(struct memory *sum, struct source *source,
                const struct member *member) {
  const struct member_memory *part = source_member_state(source, member);
  bool fresh = part->read == source->context->targets->read;
  double of[NR_MEMORY_SERIES];

  memcpy(of, part->of, sizeof(of));
  of[MEMORY_LIMIT] = take_room(source, member, of[MEMORY_LIMIT]);
  if (!isnan(of[MEMORY_MAJOR_FAULTS]))
    of[MEMORY_MAJOR_FAULTS] = fresh ? part->major_faults : 0;
  of[MEMORY_OOM_KILLS] = part->counts_kills ? 0 : NAN;
  for (size_t i = 0; i < NR_MEMORY_SERIES; i++)
    sum->of[i] += of[i];
  for (size_t i = 0; i < MEMORY_MAX_NODES; i++)
    sum->resident_on[i] +=
        i < part->resident_on.count ? part->resident_on.items[i] : NAN;
  return fresh && part->changed;
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t index, struct snapshot *snapshot) {
  const struct group *group = source->context->settings->groups[index];
  double kills = oom_kills_in(self(source), target);
  bool any = false, changed = false, lacking = false;
  uint64_t series = target->series[index];
  const struct member *member;
  struct memory sum = {0};

  self(source)->nr_sums++;
  LIST_FOREACH (member, &target->members, link) {
    const struct member_memory *kept = source_member_state(source, member);

    if (!member->groups)
      continue;
    if (member->cgroup->died || (kept->read && !kept->known)) {
      /* Its last faults went with it. */
      if (member_may_have_run(source->context->targets, member))
        sum.of[MEMORY_MAJOR_FAULTS] = NAN;
    } else if (kept->read && kept->failure == 0) {
      changed |= add(&sum, source, member);
      any = true;
    } else {
      lacking = true;
    }
  }

  bool whole = any && !lacking;
  sum.of[MEMORY_MAJOR_FAULTS] /= self(source)->seconds;
  if (kills != 0)
    sum.of[MEMORY_OOM_KILLS] = kills / self(source)->seconds;
  if (!whole)
    series &= kills > 0 ? BIT(MEMORY_OOM_KILLS) : 0;
  source_emit(snapshot, group, series, NO_DOMAIN, sum.of);
  for (int node = 0; series & BIT(MEMORY_RESIDENT) && node < MEMORY_MAX_NODES;
       node++)
    snapshot_add(snapshot, &group->series[MEMORY_RESIDENT], node,
                 sum.resident_on[node]);

  if (lacking)
    return OUTCOME_WITHHELD;
  if (changed || kills > 0 || sum.of[MEMORY_MAJOR_FAULTS] > 0)
    return OUTCOME_BUSY;
  return any ? OUTCOME_IDLE : OUTCOME_NOTHING;
}

static int start(struct source *source, struct error *error) {
  struct hierarchies *hierarchies = &self(source)->hierarchies;

  if (!source->groups)
    return 0;
  int status = hierarchies_init(hierarchies, source->context->host,
                                source->context->tree);
  if (status < 0)
    return fail_errno(error, status);
  if (!hierarchies->of[FACET_MEMORY].version) {
    log_message(LOG_WARNING, "memory is not collected: " NO_MEMORY_CONTROLLER);
    return 0;
  }
  source->available = source->groups;
  source->cgroup_size = sizeof(struct cgroup_memory);
  source->member_size = sizeof(struct member_memory);
  source->target_size = sizeof(struct target_kills);
  return oom_kills_start(self(source), error);
}

static void stop(struct source *source) {
  oom_kills_stop(self(source));
  hierarchies_done(&self(source)->hierarchies);
}

const struct source_ops memory_source_ops = {
    .size = sizeof(struct memory_source),
    .follows_activity = true,
    .start = start,
    .stop = stop,
    .track = track,
    .follow = follow,
    .collect = collect,
    .report = report,
};
