// SPDX-License-Identifier: MIT
/*
 * The rdt group: each target that collects it is a subject of the rdt module.
 */
#include "monitor/source.h"

#include "rdt/rdt.h"

#include <math.h>

struct rdt_source {
  struct source source;
  struct rdt *rdt;
};

static struct rdt_source *self(struct source *source) {
  return (struct rdt_source *)source;
}

static struct rdt_subject **subject_of(const struct source *source,
                                       const struct target *target) {
  return source_target_state(source, target);
}

static void forget(struct source *source, struct target *target) {
  rdt_subject_free(self(source)->rdt, *subject_of(source, target));
  *subject_of(source, target) = NULL;
}

static int describe(struct source *source, struct target *target) {
  struct rdt_subject **subject = subject_of(source, target);
  const struct member *member;

  if (!*subject)
    *subject = rdt_subject_new(self(source)->rdt);
  if (!*subject)
    return -ENOMEM;
  (*subject)->cgroups.count = 0;
  (*subject)->caches = 0;
  (*subject)->unwatched = source->context->engine->cpus->ignored_caches;
  LIST_FOREACH (member, &target->members, link) {
    if (!member->groups)
      continue;
    if (array_push(&(*subject)->cgroups, member->cgroup) < 0)
      return -ENOMEM;
    (*subject)->caches |=
        engine_caches_used(source->context->engine, member->cgroup);
  }
  return 0;
}

static void follow(struct source *source) {
  struct tree *tree = source->context->tree;

  ARRAY_FOREACH (id, &tree->entered) {
    const struct cgroup *cgroup = tree_find(tree, *id);

    if (source->available && cgroup && !cgroup->died)
      rdt_note_arrivals(self(source)->rdt, cgroup);
  }
  tree->entered.count = 0;
}

static void collect(struct source *source, double seconds) {
  const struct targets *targets = source->context->targets;
  struct rdt_status status;

  (void)seconds;
  if (!source->groups)
    return;
  follow(source);

  /* A host without resctrl should not pay for a list of subjects. */
  bool usable = rdt_is_usable(self(source)->rdt);
  for (size_t i = 0; (usable || source->available) && i < targets->all.count;
       i++) {
    struct target *target = targets->all.items[i];

    if (!usable || !target->placed || !(target->groups & source->groups)) {
      forget(source, target);
    } else if (describe(source, target) < 0) {
      forget(source, target);
      source->errors++;
    }
  }
  source->available = usable ? source->groups : 0;
  source->rmids = 0;
  if (usable) {
    rdt_update(self(source)->rdt,
               !targets->all_awake && !source->context->engine->tasks_moved,
               &status);
    source->rmids = status.rmids;
    source->errors += status.errors;
  }
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t index, struct snapshot *snapshot) {
  const struct settings *settings = source->context->settings;
  const struct group *group = settings->groups[index];
  const struct rdt_subject *subject = *subject_of(source, target);

  if (!subject)
    return OUTCOME_WITHHELD;

  const double *total = subject->total.of;
  source_emit(snapshot, group, target->series[index], NO_DOMAIN, total);
  for (size_t d = 0; settings->by_domain && d < subject->domains.count; d++)
    source_emit(snapshot, group, target->series[index],
                subject->domains.items[d].domain, subject->domains.items[d].of);

  if (isnan(total[RDT_BANDWIDTH]) && isnan(total[RDT_BANDWIDTH_LOCAL]) &&
      isnan(total[RDT_LLC_OCCUPANCY]))
    return subject->threads || subject->unlisted ? OUTCOME_WITHHELD
                                                 : OUTCOME_NOTHING;
  if (total[RDT_BANDWIDTH] > 0 || total[RDT_BANDWIDTH_LOCAL] > 0)
    return OUTCOME_BUSY;
  return isnan(total[RDT_BANDWIDTH]) ? OUTCOME_UNSURE : OUTCOME_IDLE;
}

static int start(struct source *source, struct error *error) {
  const struct source_context *context = source->context;

  source->target_size = sizeof(struct rdt_subject *);
  int status = rdt_new(context->host, context->tree,
                       context->settings->max_rmids, &self(source)->rdt);
  return status < 0 ? fail_errno(error, status) : 0;
}

static void stop(struct source *source) {
  rdt_free(self(source)->rdt);
}

const struct source_ops rdt_source_ops = {.size = sizeof(struct rdt_source),
                                          .start = start,
                                          .stop = stop,
                                          .forget = forget,
                                          .follow = follow,
                                          .collect = collect,
                                          .report = report};
