// SPDX-License-Identifier: MIT
#include "rdt/internal.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* A thread born during a move is in its parent's old group: look again. */
#define MAX_PASSES 3

/* Reads without the lock before it is worth a word. */
#define LOCK_PATIENCE 3

int rdt_new(const struct host *host, const struct tree *tree, size_t max_rmids,
            struct rdt **ret) {
  struct rdt *rdt = calloc(1, sizeof(*rdt));
  if (!rdt)
    return -ENOMEM;
  rdt->host = host;
  rdt->tree = tree;
  rdt->max_rmids = max_rmids;
  rdt->fs.root = -1;
  TAILQ_INIT(&rdt->subjects);
  TAILQ_INIT(&rdt->groups);
  *ret = rdt;
  return 0;
}

static void forget_groups(struct rdt *rdt, bool all) {
  struct mon_group *next;

  for (struct mon_group *group = TAILQ_FIRST(&rdt->groups); group;
       group = next) {
    next = TAILQ_NEXT(group, link);
    if (all || !group->seen)
      group_forget(rdt, group);
  }
}

void rdt_free(struct rdt *rdt) {
  const struct mon_group *group;
  struct error ignored;

  if (!rdt)
    return;
  /* With or without the lock: to leave them behind would be worse. */
  if (!TAILQ_EMPTY(&rdt->groups) &&
      resctrl_open(&rdt->fs, rdt->host, &ignored) == 0) {
    resctrl_lock(&rdt->fs);
    TAILQ_FOREACH (group, &rdt->groups, link)
      if (group->ours)
        resctrl_remove(&rdt->fs, group->path);
    resctrl_close(&rdt->fs);
  }
  forget_groups(rdt, true);
  thread_lists_done(&rdt->thread_lists);
  arrivals_done(&rdt->arrivals);
  free(rdt->cache_of_cpu);
  free(rdt);
}

struct rdt_subject *rdt_subject_new(struct rdt *rdt) {
  struct rdt_subject *subject = calloc(1, sizeof(*subject));

  if (subject) {
    subject->caches = CACHES_UNKNOWN;
    TAILQ_INSERT_TAIL(&rdt->subjects, subject, link);
  }
  return subject;
}

void rdt_subject_free(struct rdt *rdt, struct rdt_subject *subject) {
  struct mon_group *group;

  if (!subject)
    return;
  TAILQ_FOREACH (group, &rdt->groups, link)
    signature_remove(&group->owners, subject);
  TAILQ_REMOVE(&rdt->subjects, subject, link);
  free(subject->cgroups.items);
  free(subject->domains.items);
  free(subject);
}

static void clear_results(struct rdt *rdt) {
  struct rdt_subject *subject;

  TAILQ_FOREACH (subject, &rdt->subjects, link) {
    subject->threads = subject->covered = subject->movable = 0;
    subject->domains.count = 0;
    subject->miscounted = subject->unlisted = subject->joined = false;
    values_clear(&subject->total, RDT_TOTAL);
  }
}

/* Another's group is read for those who have all of its threads. */
static void adopt_foreign_groups(struct rdt *rdt) {
  struct mon_group *group;

  TAILQ_FOREACH (group, &rdt->groups, link) {
    if (group->ours)
      continue;
    if (!group->threads || group->orphan)
      group->holders.count = 0;
    group->owners = group->holders;
  }
}

static int settle(struct rdt *rdt, struct census *census) {
  for (int pass = 1;; pass++) {
    forget_groups(rdt, false);
    adopt_foreign_groups(rdt);

    int status =
        rdt->max_rmids == 0 || *rdt->prefix ? 0 : groups_name_self(rdt);
    if (status == 0)
      status = arrange_groups(rdt, census);
    if (status <= 0 || pass == MAX_PASSES)
      return status < 0 ? status : 0;

    census_done(census);
    status = census_take(rdt, census);
    if (status < 0)
      return status;
  }
}

/* No rate, and no list of threads, may span an interval that was missed. */
static void drop_baselines(struct rdt *rdt) {
  struct mon_group *group;

  TAILQ_FOREACH (group, &rdt->groups, link)
    group->sampled = 0;
  thread_lists_done(&rdt->thread_lists);
}

static int update(struct rdt *rdt) {
  struct census census = {0};

  int status = domains_refresh(rdt);
  if (status == 0)
    status = census_take(rdt, &census);
  rdt->countable = groups_held(rdt) + rdt->fs.countable;
  if (status == 0)
    status = values_compute(rdt, &census);
  if (status == 0) {
    activity_measure(rdt, &census);
    status = settle(rdt, &census);
    values_drop_without_rmids(rdt);
    groups_take_baselines(rdt);
  } else {
    drop_baselines(rdt);
    clear_results(rdt);
  }
  census_done(&census);
  arrivals_done(&rdt->arrivals);
  return status;
}

static void complain(struct rdt *rdt, int status) {
  rdt->reads_locked_out =
      status == -EWOULDBLOCK ? rdt->reads_locked_out + 1 : 0;
  if (rdt->reads_locked_out >= LOCK_PATIENCE) {
    rdt->errors++;
    log_once(&rdt->said_locked, LOG_WARNING,
             "another program keeps %s locked, so new threads are not "
             "monitored; lslocks names it",
             rdt->fs.path);
  } else if (status < 0 && status != -EWOULDBLOCK) {
    rdt->errors++;
    log_once(&rdt->said_failure, LOG_WARNING, "cannot use %s (%s)%s",
             rdt->fs.path, strerror(-status),
             status == -EACCES || status == -EPERM || status == -EROFS
                 ? "; it must be writable, which takes CAP_DAC_OVERRIDE, and "
                   "only root may move the threads "
                   "of others"
                 : "; it is retried at each read");
  }
  if (rdt->short_of_rmids)
    log_once(&rdt->said_short, LOG_NOTICE,
             "there are too few RMIDs for all targets, so parents and busy "
             "targets come first and the rest count in rdt-withheld; see "
             "MaxRMIDs");
}

bool rdt_is_usable(struct rdt *rdt) {
  struct error error;

  if (resctrl_open(&rdt->fs, rdt->host, &error) < 0) {
    log_once(&rdt->said_absent, LOG_WARNING, "rdt is not collected: %s",
             error.text);
    drop_baselines(rdt);
    arrivals_done(&rdt->arrivals);
    return false;
  }
  if (rdt->said_absent)
    log_message(LOG_NOTICE, "resctrl is mounted now, so rdt is collected");
  rdt->said_absent = false;
  return true;
}

void rdt_update(struct rdt *rdt, bool idle_is_unchanged,
                struct rdt_status *ret) {
  rdt->idle_is_unchanged = idle_is_unchanged;
  clear_results(rdt);
  rdt->errors = 0;
  rdt->refused = false;
  int status = update(rdt);
  complain(rdt, status == 0 && rdt->refused ? -EPERM : status);
  resctrl_close(&rdt->fs);
  *ret = (struct rdt_status){.rmids = groups_held(rdt), .errors = rdt->errors};
}

struct sweep {
  const struct host *host;
  struct resctrl fs;
  strings_t orphans;
};

static int find_orphan(void *data, const char *path, const char *name,
                       uint64_t inode) {
  struct sweep *sweep = data;

  (void)inode;
  return name && group_name_is_orphan(sweep->host, name)
             ? strings_add(&sweep->orphans, path)
             : 0;
}

int rdt_remove_orphans(const struct host *host, struct error *error) {
  struct sweep sweep = {.host = host, .fs.root = -1};

  if (resctrl_open(&sweep.fs, host, error) < 0)
    return 0;
  resctrl_lock(&sweep.fs);
  int status = resctrl_walk(&sweep.fs, find_orphan, &sweep);
  ARRAY_FOREACH (path, &sweep.orphans)
    if (status == 0)
      status = resctrl_remove(&sweep.fs, *path);

  int removed = (int)sweep.orphans.count;
  strings_done(&sweep.orphans);
  resctrl_close(&sweep.fs);
  return status < 0 ? fail_errno(error, status) : removed;
}
