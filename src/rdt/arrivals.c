// SPDX-License-Identifier: MIT
/*
 * A new thread has the RMID of its parent. So a job that is started in
 * another cgroup is counted for its launcher, until a read moves it. If it
 * has ended by then, no census sees it. Threads are therefore noted as they
 * arrive: the job's target can then say that it missed them, and the
 * launcher's is withheld.
 */
#include "rdt/internal.h"

#include <string.h>

#define MAX_ARRIVALS 8192 /* in one interval */

/* Gives -ESRCH if the thread has gone already. */
static int find_group(const struct rdt *rdt, struct arrival *arrival) {
  const struct mon_group *group;
  char name[NAME_MAX + 1];

  int status = resctrl_group_of(rdt->host, arrival->tid, name);
  TAILQ_FOREACH (group, &rdt->groups, link)
    if (status == 0 && strcmp(strrchr(group->path, '/') + 1, name) == 0)
      arrival->group = group->inode;
  return status;
}

static int remember(struct arrivals *arrivals, const struct cgroup *cgroup,
                    pid_t tid) {
  return map_put(&arrivals->seen, cgroup->id << 32 | (uint32_t)tid, arrivals);
}

static bool is_remembered(const struct arrivals *arrivals,
                          const struct cgroup *cgroup, pid_t tid) {
  return map_get(&arrivals->seen, cgroup->id << 32 | (uint32_t)tid);
}

/* No thread has the id 0, so it marks a cgroup for which this has been done. */
static int remember_old_threads(struct rdt *rdt, const struct cgroup *cgroup) {
  const tids_t *old = thread_lists_kept(&rdt->thread_lists, cgroup);

  if (!old || is_remembered(&rdt->arrivals, cgroup, 0))
    return 0;
  ARRAY_FOREACH (tid, old)
    if (remember(&rdt->arrivals, cgroup, *tid) < 0)
      return -ENOMEM;
  return remember(&rdt->arrivals, cgroup, 0);
}

void rdt_note_arrivals(struct rdt *rdt, const struct cgroup *cgroup) {
  struct arrivals *arrivals = &rdt->arrivals;
  bool is_unknown = !thread_lists_kept(&rdt->thread_lists, cgroup);
  size_t ungrouped = 0;
  tids_t tids = {0};

  if (arrivals->lost)
    return;
  int status = cgroup_list_threads(rdt->tree, cgroup, &tids);
  arrivals->lost = status == -ENOMEM || remember_old_threads(rdt, cgroup) < 0;
  ARRAY_FOREACH (tid, &tids) {
    struct arrival arrival = {.cgroup = cgroup->id, .tid = *tid};

    if (arrivals->lost || is_remembered(arrivals, cgroup, *tid) ||
        find_group(rdt, &arrival) == -ESRCH)
      continue;

    /*
     * In a cgroup that is no target, every thread looks new. Of those that are
     * in no group, one says as much as all.
     */
    bool repeats = is_unknown && !arrival.group && ungrouped++;
    arrivals->lost = remember(arrivals, cgroup, *tid) < 0 ||
                     (!repeats && (arrivals->all.count == MAX_ARRIVALS ||
                                   array_push(&arrivals->all, arrival) < 0));
  }
  free(tids.items);
}

static void find_subjects(const struct rdt *rdt, const struct census *census,
                          uint64_t cgroup, struct signature *ret) {
  *ret = (struct signature){0};
  for (const struct cgroup *at = tree_find(rdt->tree, cgroup); at;
       at = at->parent) {
    const struct signature *its = map_get(&census->by_cgroup, at->id);

    for (size_t i = 0; its && i < its->count; i++)
      signature_add(ret, its->subjects[i]);
  }
}

static void judge(struct rdt *rdt, const struct census *census,
                  const struct arrival *arrival) {
  const struct thread *thread = census_find(census, arrival->tid);
  struct signature entered, counted_for = {0};
  const struct mon_group *group;

  find_subjects(rdt, census, arrival->cgroup, &entered);
  TAILQ_FOREACH (group, &rdt->groups, link)
    if (group->inode == arrival->group)
      counted_for = group->owners;

  for (size_t i = 0; i < counted_for.count; i++) {
    struct rdt_subject *launcher = counted_for.subjects[i];

    if (signature_has(&entered, launcher))
      continue;
    launcher->miscounted = true;
    log_once(&rdt->said_launcher, LOG_NOTICE,
             "\"%s\" has started a job in another cgroup, and the hardware "
             "counts the job's traffic as its own; rdt is withheld for any "
             "target in the intervals in which it does that",
             launcher->cgroups.count ? launcher->cgroups.items[0]->name : "");
  }
  for (size_t i = 0; i < entered.count; i++) {
    struct rdt_subject *subject = entered.subjects[i];

    if (signature_has(&counted_for, subject))
      continue;
    subject->joined = true;
    /* The census counts one that is still there. */
    subject->threads +=
        !thread || !thread->within || !signature_has(thread->within, subject);
  }
}

void arrivals_judge(struct rdt *rdt, const struct census *census) {
  struct rdt_subject *subject;

  ARRAY_FOREACH (arrival, &rdt->arrivals.all)
    judge(rdt, census, arrival);
  if (!rdt->arrivals.lost)
    return;
  TAILQ_FOREACH (subject, &rdt->subjects, link)
    subject->unlisted = true;
  rdt->errors++;
  log_once(&rdt->said_arrivals, LOG_WARNING,
           "rdt is withheld for intervals in which more than %d threads enter "
           "cgroups, or memory runs out; try a shorter Interval",
           MAX_ARRIVALS);
}

void arrivals_done(struct arrivals *arrivals) {
  free(arrivals->all.items);
  map_done(&arrivals->seen);
  *arrivals = (struct arrivals){0};
}
