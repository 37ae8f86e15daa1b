// SPDX-License-Identifier: MIT
/* From the groups' counters to the subjects' values. NaN spreads by itself. */
#include "rdt/internal.h"

#include <math.h>

/* Total and local are read a moment apart, so local may come out larger. */
#define MAX_SKEW 0.01

void values_clear(struct rdt_values *values, int domain) {
  values->domain = domain;
  for (int i = 0; i < NR_RDT_SERIES; i++)
    values->of[i] = NAN;
}

static void add_values(struct rdt_values *sum, const struct rdt_values *part) {
  for (int i = 0; i < NR_RDT_SERIES; i++)
    sum->of[i] += part->of[i];
}

static int credit(const struct rdt *rdt, struct rdt_subject *subject,
                  const struct rdt_values *values) {
  for (size_t d = 0; d < rdt->nr_domains; d++) {
    if (d < subject->domains.count)
      add_values(&subject->domains.items[d], &values[d]);
    else if (array_push(&subject->domains, values[d]) < 0)
      return -ENOMEM;
  }
  return 0;
}

/*
 * A group counts for a subject if it was the subject's at both ends of the
 * interval. If it was so only at the start, the sum has a hole or a stranger.
 */
static int credit_group(struct rdt *rdt, const struct census *census,
                        struct mon_group *group) {
  struct rdt_values values[RDT_MAX_DOMAINS];
  int status = 0;

  if (group->seen && group->owners.count)
    group_sample(rdt, census, group, values);
  for (size_t i = 0; i < group->owners.count && status == 0; i++) {
    struct rdt_subject *subject = group->owners.subjects[i];

    if (group->seen && signature_has(&group->holders, subject))
      status = credit(rdt, subject, values);
    else
      subject->miscounted = true;
  }
  return status;
}

static void count_threads(const struct census *census) {
  ARRAY_FOREACH (thread, &census->threads) {
    const struct mon_group *group = thread->group;

    for (size_t i = 0; thread->within && i < thread->within->count; i++) {
      struct rdt_subject *subject = thread->within->subjects[i];

      subject->threads++;
      subject->movable += thread->atom != SIZE_MAX;
      subject->covered += group && signature_has(&group->owners, subject) &&
                          signature_has(&group->holders, subject);
    }
  }
}

static void derive_remote(const struct rdt *rdt, struct rdt_values *values) {
  double total = values->of[RDT_BANDWIDTH];
  double remote = total - values->of[RDT_BANDWIDTH_LOCAL];

  if (!rdt->fs.redefined && remote >= -MAX_SKEW * total)
    values->of[RDT_BANDWIDTH_REMOTE] = remote > 0 ? remote : 0;
}

/* Some CPUs and hypervisors offer a counter that never counts. */
static void hide_still_counters(struct rdt *rdt, struct rdt_values *values) {
  static const enum rdt_series series[NR_RESCTRL_EVENTS] = {
      [RESCTRL_OCCUPANCY] = RDT_LLC_OCCUPANCY,
      [RESCTRL_TOTAL] = RDT_BANDWIDTH,
      [RESCTRL_LOCAL] = RDT_BANDWIDTH_LOCAL};

  /* A target whose memory is all on another node has no local traffic. */
  for (enum resctrl_event e = 0; e < NR_RESCTRL_EVENTS; e++) {
    if (rdt->moved[e] || (e == RESCTRL_LOCAL && rdt->moved[RESCTRL_TOTAL]) ||
        isnan(values->of[series[e]]))
      continue;
    values->of[series[e]] = NAN;
    log_once(&rdt->said_still, LOG_NOTICE,
             "resctrl's %s has never moved although its targets have "
             "run, so its values are withheld until it does",
             resctrl_event_file(e));
  }
}

/* A subject that is waiting for an RMID sends no value, not even coverage. */
static bool waits_for_rmid(const struct rdt_subject *subject) {
  return subject->movable && !subject->covered && !subject->miscounted;
}

void values_drop_without_rmids(struct rdt *rdt) {
  struct rdt_subject *subject;

  TAILQ_FOREACH (subject, &rdt->subjects, link)
    if (waits_for_rmid(subject) && !subject->gets_rmids)
      subject->total.of[RDT_COVERAGE] = NAN;
}

static void finish(struct rdt *rdt, struct rdt_subject *subject) {
  bool ran = subject->caches & ~subject->unwatched &&
             subject->caches != CACHES_UNKNOWN;
  struct rdt_values *total = &subject->total;

  /* A job can be gone before its arrival is noted. */
  if (ran && !subject->threads && !subject->domains.count &&
      !subject->miscounted)
    subject->threads = 1;
  if (subject->miscounted || subject->unlisted ||
      (subject->threads && !subject->covered))
    subject->domains.count = 0;
  if (subject->domains.count)
    *total = (struct rdt_values){.domain = RDT_TOTAL};
  for (size_t d = 0; d < subject->domains.count; d++) {
    struct rdt_values *values = &subject->domains.items[d];

    if (ran)
      hide_still_counters(rdt, values);
    /* A domain that has just gone took its last traffic with it. */
    if (rdt->domains[d].inode)
      add_values(total, values);
    else if (rdt->domains[d].changed)
      total->of[RDT_BANDWIDTH] = total->of[RDT_BANDWIDTH_LOCAL] = NAN;
    derive_remote(rdt, values);
  }
  derive_remote(rdt, total);

  if (subject->threads && !subject->unlisted &&
      (subject->joined || !waits_for_rmid(subject)))
    total->of[RDT_COVERAGE] =
        100.0 * (double)subject->covered / (double)subject->threads;
}

int values_compute(struct rdt *rdt, const struct census *census) {
  struct rdt_subject *subject;
  struct mon_group *group;

  TAILQ_FOREACH (group, &rdt->groups, link) {
    int status = credit_group(rdt, census, group);
    if (status < 0)
      return status;
  }
  count_threads(census);
  arrivals_judge(rdt, census);
  TAILQ_FOREACH (subject, &rdt->subjects, link)
    finish(rdt, subject);
  return 0;
}
