// SPDX-License-Identifier: MIT
/*
 * The memory group: the sum over a target's cgroups, at the time of the read.
 */
#include "monitor/source.h"

#include "usage/memory.h"

struct memory_source {
  struct source source;
  const struct settings *settings;
  struct hierarchies hierarchies;
  bool said_absent;
};

static struct memory_source *self(struct source *source) {
  return (struct memory_source *)source;
}

/* What one of them lacks, the sum lacks. */
static void add(struct memory *sum, const struct memory *part) {
  for (size_t i = 0; i < NR_MEMORY_SERIES; i++)
    sum->of[i] += part->of[i];
  for (size_t i = 0; i < MEMORY_MAX_NODES; i++)
    sum->resident_on[i] += part->resident_on[i];
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t index, struct snapshot *snapshot) {
  const struct group *group = self(source)->settings->groups[index];
  enum outcome outcome = OUTCOME_NOTHING;
  struct memory sum = {0}, part;
  struct member *member;

  LIST_FOREACH (member, &target->members, link) {
    if (!member->groups || member->cgroup->died)
      continue;

    int status = memory_read(&self(source)->hierarchies, member->cgroup, &part);
    if (usage_is_absent(status) &&
        tree_has_lost(self(source)->hierarchies.tree, member->cgroup))
      continue;
    if (usage_is_absent(status))
      log_once(&self(source)->said_absent, LOG_NOTICE,
               "memory has no values for a cgroup without the memory "
               "controller, such as \"%s\", or for the root of v2; for a "
               "service, set MemoryAccounting=yes",
               target->name);
    else if (status < 0)
      source->errors++;
    if (status < 0)
      return OUTCOME_WITHHELD;
    add(&sum, &part);

    uint64_t usage = (uint64_t)part.of[MEMORY_USAGE];
    if (outcome != OUTCOME_BUSY)
      outcome = usage == member->memory_usage ? OUTCOME_IDLE : OUTCOME_BUSY;
    member->memory_usage = usage;
  }
  if (outcome == OUTCOME_NOTHING)
    return outcome;

  source_emit(snapshot, group, target->series[index], NO_DOMAIN, sum.of);
  for (int node = 0; node < MEMORY_MAX_NODES; node++)
    if (target->series[index] & BIT(MEMORY_RESIDENT))
      snapshot_add(snapshot, &group->series[MEMORY_RESIDENT], node,
                   sum.resident_on[node]);
  return outcome;
}

static void free_source(struct source *source) {
  hierarchies_done(&self(source)->hierarchies);
  free(source);
}

static const struct source_ops ops = {.report = report, .free = free_source};

int memory_source_new(const struct settings *settings, const struct host *host,
                      const struct tree *tree, struct source **ret) {
  struct memory_source *memory = calloc(1, sizeof(*memory));
  if (!memory)
    return -ENOMEM;
  struct source *source = *ret = &memory->source;
  source->ops = &ops;
  source->groups = settings_groups_of(settings, SOURCE_MEMORY);
  memory->settings = settings;
  if (!source->groups)
    return 0;

  int status = hierarchies_init(&memory->hierarchies, host, tree);
  if (memory->hierarchies.of[FACET_MEMORY].version)
    source->available = source->groups;
  else
    log_message(LOG_WARNING, "memory is not collected: " NO_MEMORY_CONTROLLER);
  return status;
}
