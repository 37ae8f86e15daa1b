// SPDX-License-Identifier: MIT
/* Cache occupancy and memory bandwidth of sets of cgroups, from resctrl. */
#ifndef CGPERF_RDT_RDT_H
#define CGPERF_RDT_RDT_H

#include "base/array.h"
#include "cgroup/tree.h"
#include "metrics/group.h"

#define RDT_DEFAULT_BUDGET SIZE_MAX
#define RDT_TOTAL (-1) /* in place of a domain */

struct rdt_values {
  int domain;
  double of[NR_RDT_SERIES]; /* NaN: not measured */
};

/* What is monitored as one: cgroups and all that is below them. */
struct rdt_subject {
  /* Set before each update. None of them lies under another. */
  ARRAY(struct cgroup *) cgroups;
  uint64_t caches;    /* under which they may have run, or CACHES_UNKNOWN */
  uint64_t unwatched; /* those of them that have a CPU that nobody watches */

  /* The result of the last update. */
  size_t threads; /* with those that came and went, and were not counted */
  bool unlisted;  /* the threads of one of its cgroups could not be listed */
  struct rdt_values total;
  ARRAY(struct rdt_values) domains;

  /* The module's own. */
  TAILQ_ENTRY(rdt_subject) link;
  size_t covered, movable;
  bool miscounted; /* its groups missed traffic, or counted another's */
  bool joined;     /* a thread came in that none of its groups had */
  bool gets_rmids, had_rmids; /* in this plan, and in the one before */
  uint64_t cpu_time;
  uint64_t threads_time; /* on cgroup v1, the sum over its threads */
  bool measured, busy;
  unsigned quiet_reads;
  struct plan_entry *entry;
};

struct rdt;

/*
 * `max_rmids` caps the groups that are made. With 0, only those of others are
 * read. What a killed instance has left is removed either way.
 */
int rdt_new(const struct host *host, const struct tree *tree, size_t max_rmids,
            struct rdt **ret);

/* Removes our groups. Every subject must have been freed. */
void rdt_free(struct rdt *rdt);

struct rdt_subject *rdt_subject_new(struct rdt *rdt);
void rdt_subject_free(struct rdt *rdt, struct rdt_subject *subject);

/*
 * Whether resctrl can be used now; it logs when that changes. If so, it stays
 * open for the rdt_update() that must follow.
 */
bool rdt_is_usable(struct rdt *rdt);

/*
 * Call this soon after tasks may have entered a cgroup. They bring the RMID of
 * whoever started them, and may be gone by the next update.
 */
void rdt_note_arrivals(struct rdt *rdt, const struct cgroup *cgroup);

struct rdt_status {
  size_t rmids; /* that we hold */
  uint64_t errors;
};

/*
 * Ends an interval: gives every subject its values, and then brings the
 * monitoring groups in line with the cgroups. It logs whatever prevents that.
 * `idle_is_unchanged` promises that a cgroup which is not marked active has not
 * run, and has the same threads as at the last read, so its files are not read.
 */
void rdt_update(struct rdt *rdt, bool idle_is_unchanged,
                struct rdt_status *ret);

/* Removes the groups of cgperf processes that have died. Returns how many. */
int rdt_remove_orphans(const struct host *host, struct error *error);

#endif
