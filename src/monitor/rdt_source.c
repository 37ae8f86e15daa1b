// SPDX-License-Identifier: MIT
/*
 * The rdt group: each target that collects it is a subject of the rdt module.
 */
#include "monitor/source.h"

#include "rdt/rdt.h"

#include <math.h>

struct rdt_source {
  struct source source;
  const struct settings *settings;
  struct rdt *rdt;
};

static struct rdt_source *self(struct source *source) {
  return (struct rdt_source *)source;
}

static void forget(struct source *source, struct target *target) {
  rdt_subject_free(self(source)->rdt, target->rdt);
  target->rdt = NULL;
}

static int describe(struct source *source, struct target *target) {
  const struct member *member;

  if (!target->rdt)
    target->rdt = rdt_subject_new(self(source)->rdt);
  if (!target->rdt)
    return -ENOMEM;
  target->rdt->cgroups.count = 0;
  LIST_FOREACH (member, &target->members, link)
    if (member->groups && array_push(&target->rdt->cgroups, member->cgroup) < 0)
      return -ENOMEM;
  return 0;
}

static void collect(struct source *source, struct targets *targets,
                    double seconds) {
  struct rdt_status status;

  (void)seconds;
  if (!source->groups)
    return;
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
    rdt_update(self(source)->rdt, &status);
    source->rmids = status.rmids;
    source->errors += status.errors;
  }
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t index, struct snapshot *snapshot) {
  const struct settings *settings = self(source)->settings;
  const struct group *group = settings->groups[index];
  const struct rdt_subject *subject = target->rdt;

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

static void free_source(struct source *source) {
  rdt_free(self(source)->rdt);
  free(source);
}

static const struct source_ops ops = {.forget = forget,
                                      .collect = collect,
                                      .report = report,
                                      .free = free_source};

int rdt_source_new(const struct settings *settings, const struct host *host,
                   const struct tree *tree, struct source **ret) {
  struct rdt_source *rdt = calloc(1, sizeof(*rdt));

  if (!rdt || rdt_new(host, tree, settings->max_rmids, &rdt->rdt) < 0) {
    free(rdt);
    return -ENOMEM;
  }
  rdt->source.ops = &ops;
  rdt->settings = settings;
  rdt->source.groups = settings_groups_of(settings, SOURCE_RDT);
  *ret = &rdt->source;
  return 0;
}
