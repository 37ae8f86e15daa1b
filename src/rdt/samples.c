// SPDX-License-Identifier: MIT
/* Reads one monitoring group's counters, and keeps back what cannot be true. */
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

/* More than the memory behind any one cache can move. */
#define MAX_BYTES_PER_SECOND 4e12

/* AMD's counters have 44 bits and count lines of 64 bytes. */
#define AMD_WRAP (UINT64_C(1) << 50)

/* Total and local are read a moment apart, and Intel counts in large steps. */
#define PART_TOLERANCE 1.05
#define PART_SLACK_BYTES (512 << 10)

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

/* One group at one read. */
struct group_reading {
  struct rdt *rdt;
  const struct census *census; /* NULL for a baseline */
  struct mon_group *group;
  double seconds;
  uint64_t caches; /* see group_caches_used(); found when first needed */
  bool has_caches;
};

/*
 * A counter that fell was reset, and what it had counted is unknown. On
 * AMD, some kernels take a reset for an overflow, and add what was left
 * up to AMD_WRAP. A long interval would make a plausible rate of that. If
 * the new count has passed the old one by then, such a kernel gives only
 * their difference.
 */
static double rate(const struct group_reading *s,
                   const struct domain_sample *before,
                   const struct domain_sample *now, enum resctrl_event event) {
  uint64_t from = before->bytes[event], to = now->bytes[event];

  if (now->unused[event])
    return 0;
  if (!before->valid[event] || !now->valid[event] || to < from)
    return NAN;

  bool wrapped = s->rdt->fs.shares_counters && to / AMD_WRAP != from / AMD_WRAP;
  bool restarted = before->unused[event] && from > 0;
  s->rdt->misses_restarts |= wrapped && restarted;
  if (wrapped || to - from >= AMD_WRAP / 2 ||
      (restarted && s->rdt->misses_restarts))
    return NAN;

  double speed = (double)(to - from) / s->seconds;
  s->rdt->moved[event] |= speed > 0;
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

static bool has_stayed_away(struct group_reading *s,
                            const struct domain *domain) {
  if (!s->census)
    return s->group->unsampled;
  if (!s->has_caches)
    s->caches = group_caches_used(s->rdt, s->census, s->group);
  s->has_caches = true;
  return s->group->sampled && !(s->caches & cache_with_id(domain->id));
}

/*
 * Where a group has not run, "Unavailable" means that its bandwidth counter is
 * as it was. Its occupancy is known only if that was 0.
 */
static void read_sample(struct group_reading *s, const struct domain *domain,
                        const struct domain_sample *before,
                        struct domain_sample *ret) {
  for (enum resctrl_event e = 0; e < NR_RESCTRL_EVENTS; e++) {
    int status = resctrl_read(&s->rdt->fs, s->group->path, domain->id, e,
                              &ret->bytes[e]);

    ret->valid[e] = status == 0;
    ret->unused[e] = status == -ENODATA && has_stayed_away(s, domain);
    if (ret->unused[e]) {
      ret->bytes[e] = before->bytes[e];
      ret->valid[e] = (before->valid[e] || s->group->unsampled) &&
                      (e != RESCTRL_OCCUPANCY || before->bytes[e] == 0);
    } else if (s->census && (status == -ENODATA || status == -EINVAL)) {
      log_once(&s->rdt->said_word, LOG_NOTICE,
               "a counter of cache domain %u reads Unavailable, Unassigned or "
               "Error, and totals that need it are withheld meanwhile; "
               "ReportByDomain gives the other domains, and on AMD a lower "
               "MaxRMIDs helps",
               domain->id);
    }
  }
}

/* Returns false if the total is below its local part. */
static bool set_bandwidth(const struct group_reading *s,
                          const struct domain_sample *before,
                          const struct domain_sample *now, double *of) {
  of[RDT_BANDWIDTH] = rate(s, before, now, RESCTRL_TOTAL);
  of[RDT_BANDWIDTH_LOCAL] = rate(s, before, now, RESCTRL_LOCAL);
  return s->rdt->fs.redefined ||
         !(of[RDT_BANDWIDTH_LOCAL] >
           PART_TOLERANCE * of[RDT_BANDWIDTH] + PART_SLACK_BYTES / s->seconds);
}

/* A total that stands still is the one at fault. Otherwise either may be. */
static void withhold_total(const struct group_reading *s, double *of) {
  log_once(&s->rdt->said_below_part, LOG_WARNING,
           "resctrl's total bandwidth is below its local part, which cannot be "
           "true, so it is withheld in such intervals; \"cgperf check "
           "--measure\" tests the counters");
  if (of[RDT_BANDWIDTH] > 0)
    of[RDT_BANDWIDTH_LOCAL] = NAN;
  of[RDT_BANDWIDTH] = NAN;
}

void group_sample(struct rdt *rdt, const struct census *census,
                  struct mon_group *group, struct rdt_values *ret) {
  uint64_t now = clock_now();
  struct group_reading s = {.rdt = rdt,
                            .census = census,
                            .group = group,
                            .seconds = clock_seconds(now - group->sampled)};
  double occupancy = 0, traffic = 0;

  for (size_t d = 0; d < rdt->nr_domains; d++) {
    const struct domain *domain = &rdt->domains[d];
    struct domain_sample sample = {0}, *before = &group->samples[d];
    double *of = ret[d].of;

    if (domain->inode)
      read_sample(&s, domain, before, &sample);
    values_clear(&ret[d], (int)domain->id);
    if (group->sampled && !domain->changed &&
        !set_bandwidth(&s, before, &sample, of)) {
      /* We may have lost the CPU between reading the total and its part. */
      read_sample(&s, domain, before, &sample);
      if (!set_bandwidth(&s, before, &sample, of))
        withhold_total(&s, of);
    }
    if (sample.valid[RESCTRL_OCCUPANCY]) {
      of[RDT_LLC_OCCUPANCY] = (double)sample.bytes[RESCTRL_OCCUPANCY];
      occupancy += of[RDT_LLC_OCCUPANCY];
    }
    if (of[RDT_BANDWIDTH] > 0)
      traffic += of[RDT_BANDWIDTH] * s.seconds;
    *before = sample;
  }

  rdt->moved[RESCTRL_OCCUPANCY] |= occupancy > 0;
  track_warmth(group, occupancy, traffic);
  for (size_t d = 0; !group->warm && d < rdt->nr_domains; d++)
    ret[d].of[RDT_LLC_OCCUPANCY] = NAN;
  group->sampled = now;
  group->unsampled = false;
}

void groups_take_baselines(struct rdt *rdt) {
  struct rdt_values ignored[RDT_MAX_DOMAINS];
  struct mon_group *group;

  TAILQ_FOREACH (group, &rdt->groups, link) {
    if (!group->owners.count)
      group->sampled = 0;
    else if (!group->sampled)
      group_sample(rdt, NULL, group, ignored);
  }
}
