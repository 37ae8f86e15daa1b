// SPDX-License-Identifier: MIT
/* From the groups' counters to the subjects' values. NaN spreads by itself. */
#include "rdt/internal.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <math.h>

/*
 * A group's occupancy counts only the lines that were filled since it was made.
 * It is trusted once it has stopped growing, once traffic has replaced it
 * several times over, or once it has had time for either.
 */
#define WARM_GROWTH 1.05
#define WARM_TURNOVER 4
#define MAX_COLD_READS 10

/* Total and local are read a moment apart, so local may come out larger. */
#define MAX_SKEW 0.01

/* More than the memory behind any one cache can move. */
#define MAX_BYTES_PER_SECOND 4e12

static struct domain *domain_for(struct rdt *rdt, unsigned id) {
  for (size_t i = 0; i < rdt->nr_domains; i++)
    if (rdt->domains[i].id == id)
      return &rdt->domains[i];
  if (rdt->nr_domains == RDT_MAX_DOMAINS)
    return NULL;
  rdt->domains[rdt->nr_domains] = (struct domain){.id = id};
  return &rdt->domains[rdt->nr_domains++];
}

/* Only mon_L3_* are caches. Under sub-NUMA clustering they hold the sums. */
int domains_refresh(struct rdt *rdt) {
  uint64_t inodes[RDT_MAX_DOMAINS] = {0};
  int status = 0;

  DIR *listing = dir_open(rdt->fs.root, "mon_data");
  if (!listing)
    return -errno;
  for (const struct dirent *entry; (entry = dir_next(listing));) {
    const char *digits = text_after(entry->d_name, "mon_L3_");
    uint64_t id;

    if (!digits || text_to_u64(digits, &id) < 0 || id > INT32_MAX)
      continue;
    const struct domain *domain = domain_for(rdt, (unsigned)id);
    if (domain)
      inodes[domain - rdt->domains] = entry->d_ino;
    else
      status = -E2BIG;
  }
  status = status < 0 ? status : -errno;
  closedir(listing);

  for (size_t i = 0; i < rdt->nr_domains; i++) {
    rdt->domains[i].changed = rdt->domains[i].inode != inodes[i];
    rdt->domains[i].inode = inodes[i];
  }
  return status;
}

void values_clear(struct rdt_values *values, int domain) {
  values->domain = domain;
  for (int i = 0; i < NR_RDT_SERIES; i++)
    values->of[i] = NAN;
}

/*
 * A counter that fell was reset, and what it had counted is unknown. On AMD,
 * Linux before 6.18 takes a reset for an overflow, and adds a petabyte.
 */
static double rate(const struct sample *before, const struct sample *now,
                   enum resctrl_event event, double seconds) {
  if (!before->valid[event] || !now->valid[event] ||
      now->bytes[event] < before->bytes[event])
    return NAN;

  double speed = (double)(now->bytes[event] - before->bytes[event]) / seconds;
  return speed <= MAX_BYTES_PER_SECOND ? speed : NAN;
}

static void track_warmth(struct mon_group *group, double occupancy,
                         double traffic) {
  bool steady = occupancy <= WARM_GROWTH * group->last_occupancy ||
                traffic >= WARM_TURNOVER * occupancy;

  if ((occupancy > 0 && steady) || ++group->cold_reads > MAX_COLD_READS)
    group->warm = true;
  group->last_occupancy = occupancy;
}

static void read_sample(struct rdt *rdt, const struct mon_group *group,
                        const struct domain *domain, struct sample *ret) {
  for (enum resctrl_event e = 0; e < NR_RESCTRL_EVENTS; e++) {
    int status =
        resctrl_read(&rdt->fs, group->path, domain->id, e, &ret->bytes[e]);

    ret->valid[e] = status == 0;
    if (status == -EINVAL)
      log_once(&rdt->said_word, LOG_NOTICE,
               "a counter of cache domain %u reads Unavailable, Unassigned or "
               "Error, and totals that need it are withheld meanwhile; "
               "ReportByDomain gives the other domains",
               domain->id);
  }
}

static void sample_group(struct rdt *rdt, struct mon_group *group,
                         struct rdt_values *ret) {
  uint64_t now = clock_now();
  double seconds = clock_seconds(now - group->sampled);
  double occupancy = 0, traffic = 0;

  for (size_t d = 0; d < rdt->nr_domains; d++) {
    const struct domain *domain = &rdt->domains[d];
    struct sample sample = {0}, *before = &group->samples[d];
    double *of = ret[d].of;

    if (domain->inode)
      read_sample(rdt, group, domain, &sample);
    values_clear(&ret[d], (int)domain->id);
    if (group->sampled && !domain->changed) {
      of[RDT_BANDWIDTH] = rate(before, &sample, RESCTRL_TOTAL, seconds);
      of[RDT_BANDWIDTH_LOCAL] = rate(before, &sample, RESCTRL_LOCAL, seconds);
    }
    if (sample.valid[RESCTRL_OCCUPANCY]) {
      of[RDT_LLC_OCCUPANCY] = (double)sample.bytes[RESCTRL_OCCUPANCY];
      occupancy += of[RDT_LLC_OCCUPANCY];
    }
    if (of[RDT_BANDWIDTH] > 0)
      traffic += of[RDT_BANDWIDTH] * seconds;
    *before = sample;
  }

  track_warmth(group, occupancy, traffic);
  for (size_t d = 0; !group->warm && d < rdt->nr_domains; d++)
    ret[d].of[RDT_LLC_OCCUPANCY] = NAN;
  group->sampled = now;
}

void values_baseline(struct rdt *rdt) {
  struct rdt_values ignored[RDT_MAX_DOMAINS];
  struct mon_group *group;

  TAILQ_FOREACH (group, &rdt->groups, link) {
    if (!group->owners.count)
      group->sampled = 0;
    else if (!group->sampled)
      sample_group(rdt, group, ignored);
  }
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
static int credit_group(struct rdt *rdt, struct mon_group *group) {
  struct rdt_values values[RDT_MAX_DOMAINS];
  int status = 0;

  if (group->seen && group->owners.count)
    sample_group(rdt, group, values);
  for (size_t i = 0; i < group->owners.count && status == 0; i++) {
    struct rdt_subject *subject = group->owners.subjects[i];

    if (group->seen && signature_has(&group->holders, subject))
      status = credit(rdt, subject, values);
    else
      subject->tainted = true;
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

static void finish(const struct rdt *rdt, struct rdt_subject *subject) {
  struct rdt_values *total = &subject->total;

  if (subject->tainted || subject->unlisted ||
      (subject->threads && !subject->covered))
    subject->domains.count = 0;
  if (subject->domains.count)
    *total = (struct rdt_values){.domain = RDT_TOTAL};
  for (size_t d = 0; d < subject->domains.count; d++) {
    struct rdt_values *values = &subject->domains.items[d];

    /* A domain that has just gone took its last traffic with it. */
    if (rdt->domains[d].inode)
      add_values(total, values);
    else if (rdt->domains[d].changed)
      total->of[RDT_BANDWIDTH] = total->of[RDT_BANDWIDTH_LOCAL] = NAN;
    derive_remote(rdt, values);
  }
  derive_remote(rdt, total);

  /* A subject that waits for an RMID says nothing at all. */
  if (subject->threads && !subject->unlisted &&
      (subject->covered || subject->tainted || !subject->movable))
    total->of[RDT_COVERAGE] =
        100.0 * (double)subject->covered / (double)subject->threads;
}

int values_compute(struct rdt *rdt, const struct census *census) {
  struct rdt_subject *subject;
  struct mon_group *group;

  TAILQ_FOREACH (group, &rdt->groups, link) {
    int status = credit_group(rdt, group);
    if (status < 0)
      return status;
  }
  count_threads(census);
  TAILQ_FOREACH (subject, &rdt->subjects, link)
    finish(rdt, subject);
  return 0;
}
