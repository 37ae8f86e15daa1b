// SPDX-License-Identifier: MIT
/*
 * Makes, removes and fills our monitoring groups. This is the only code that
 * changes resctrl, and it writes only to the tasks of groups that are ours.
 */
#include "rdt/internal.h"

#include "base/text.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* By default a quarter of the RMIDs, and at least two, are left to others. */
#define RESERVE_SHARE 4
#define MIN_RESERVE 2

/*
 * AMD does not say how many RMIDs have counters at once. One that loses its
 * counter loses traffic, so by default few are used, those of others included.
 */
#define MAX_SHARING_RMIDS 32

static size_t less(size_t a, size_t b) {
  return a > b ? a - b : 0;
}

static size_t budget_of(const struct rdt *rdt, const struct census *census) {
  /* Under MPAM, all our groups may be in one class, which has its own RMIDs. */
  size_t others = rdt->fs.rmids_per_class ? 1 : census->classes.count;
  size_t capacity = resctrl_capacity(&rdt->fs, others);
  const struct mon_group *group;

  TAILQ_FOREACH (group, &rdt->groups, link)
    others += !group->ours;
  size_t room = less(capacity, others);
  if (rdt->max_rmids != RDT_DEFAULT_BUDGET)
    return MIN(MIN(room, rdt->countable), rdt->max_rmids);

  /* The reserve limits growth. Others may use most of it before we shrink. */
  size_t to_grow = less(room, capacity / RESERVE_SHARE);
  size_t to_keep = less(MIN(room, rdt->countable), MIN_RESERVE);
  if (rdt->fs.shares_counters)
    to_keep = MIN(to_keep, less(MAX_SHARING_RMIDS, others));
  return MIN(MAX(to_grow, groups_held(rdt)), to_keep);
}

/* Its threads go back to their class. */
static int remove_group(struct rdt *rdt, struct census *census,
                        struct mon_group *group) {
  int status = resctrl_lock(&rdt->fs);
  if (status == 0)
    status = resctrl_remove(&rdt->fs, group->path);
  if (status < 0)
    return status;

  ARRAY_FOREACH (thread, &census->threads)
    if (thread->group == group)
      thread->group = NULL;
  if (group->cell)
    group->cell->group = NULL;
  group_forget(rdt, group);
  return 0;
}

static int remove_where(struct rdt *rdt, struct census *census,
                        bool (*condition)(const struct mon_group *group)) {
  struct mon_group *next;
  int status = 0;

  for (struct mon_group *group = TAILQ_FIRST(&rdt->groups);
       group && status == 0; group = next) {
    next = TAILQ_NEXT(group, link);
    if (condition(group))
      status = remove_group(rdt, census, group);
  }
  return status;
}

static bool is_orphan(const struct mon_group *group) {
  return group->orphan;
}

static bool is_spare(const struct mon_group *group) {
  return group->ours && !group->cell;
}

static bool is_same(const struct mon_group *group, const struct cell *cell) {
  return group->owners.count == cell->subjects.count &&
         signature_within(&group->owners, &cell->subjects);
}

/* Reuse skips limbo, but a group must not bring the cache lines of others. */
static bool is_akin(const struct mon_group *group, const struct cell *cell) {
  return signature_within(&cell->subjects, &group->holders) ||
         (group->owners.count == 0 && group->threads == 0 && !group->sampled);
}

static void match(struct rdt *rdt, struct census *census,
                  bool (*fits)(const struct mon_group *group,
                               const struct cell *cell)) {
  ARRAY_FOREACH (cell, &census->cells) {
    struct mon_group *group;

    TAILQ_FOREACH (group, &rdt->groups, link) {
      if (!cell->group && is_spare(group) && group->class == cell->class &&
          fits(group, cell)) {
        cell->group = group;
        group->cell = cell;
      }
    }
  }
}

static int make_group(struct rdt *rdt, const struct census *census,
                      size_t class, struct mon_group **ret) {
  if (groups_held(rdt) >= MIN(rdt->max_rmids, rdt->countable))
    return -ENOSPC;
  int status = resctrl_lock(&rdt->fs);
  if (status == 0)
    status = group_make(rdt, census->classes.items[class], ret);
  if (status == 0)
    (*ret)->class = class;
  return status;
}

/* No RMID is free (ENOSPC), or those that are still wait in limbo (EBUSY). */
static bool is_shortage(int status) {
  return status == -ENOSPC || status == -EBUSY;
}

static void match_groups(struct rdt *rdt, struct census *census) {
  struct mon_group *group;

  TAILQ_FOREACH (group, &rdt->groups, link)
    group->cell = NULL;
  match(rdt, census, is_same);
  match(rdt, census, is_akin);
}

/* Spare groups are given up only when needed: their RMIDs may go to limbo. */
static int give_group(struct rdt *rdt, struct census *census,
                      struct cell *cell) {
  struct mon_group *spare;

  int status = make_group(rdt, census, cell->class, &cell->group);
  if (status == -ENOSPC) {
    TAILQ_FOREACH (spare, &rdt->groups, link)
      if (is_spare(spare))
        break;
    if (spare && (status = remove_group(rdt, census, spare)) == 0)
      status = make_group(rdt, census, cell->class, &cell->group);
  }
  if (status == 0)
    cell->group->cell = cell;
  return status;
}

/*
 * What can be had right now, and what subjects that had RMIDs still wait for. A
 * parent's group, which the plan would replace by its children's, stays unless
 * enough of those could be made.
 */
static size_t budget_in_shortage(const struct rdt *rdt,
                                 const struct census *census) {
  size_t kept = 0, fresh = 0, replaced = 0;
  const struct mon_group *group;

  ARRAY_FOREACH (cell, &census->cells) {
    bool promised = true;

    for (size_t i = 0; i < cell->subjects.count; i++)
      promised &= cell->subjects.subjects[i]->had_rmids;
    if (promised || (cell->group && cell->group->owners.count))
      kept++;
    else
      fresh += cell->group != NULL;
  }
  TAILQ_FOREACH (group, &rdt->groups, link)
    replaced += is_spare(group) && group->threads && group->owners.count &&
                signature_within(&group->owners, &group->holders);
  return kept + MAX(fresh, replaced);
}

/* In a shortage a cell may be left without a group, until the next read. */
static int plan_and_give(struct rdt *rdt, struct census *census) {
  struct rdt_subject *subject;
  int status = 0;

  TAILQ_FOREACH (subject, &rdt->subjects, link)
    subject->had_rmids = subject->gets_rmids;
  int without_rmids = plan_cells(rdt, census, budget_of(rdt, census), true);
  if (without_rmids < 0)
    return without_rmids;
  match_groups(rdt, census);
  ARRAY_FOREACH (cell, &census->cells)
    if (status == 0 && !cell->group)
      status = give_group(rdt, census, cell);

  rdt->short_of_rmids = without_rmids > 0 || is_shortage(status);
  if (is_shortage(status)) {
    status = plan_cells(rdt, census, budget_in_shortage(rdt, census), false);
    match_groups(rdt, census);
  }
  return status < 0 ? status : remove_where(rdt, census, is_spare);
}

static struct mon_group *destination(const struct census *census,
                                     const struct thread *thread) {
  size_t cell = thread->atom == SIZE_MAX
                    ? SIZE_MAX
                    : census->atoms.items[thread->atom].cell;

  return cell == SIZE_MAX ? NULL : census->cells.items[cell].group;
}

/* Others do not all take the lock, so look again just before the write. */
static bool may_take(const struct rdt *rdt, pid_t tid) {
  char name[NAME_MAX + 1];
  int status = resctrl_group_of(rdt->host, tid, name);

  return status == -ENOSYS ||
         (status == 0 && (!*name || text_after(name, rdt->prefix)));
}

static int move_thread(struct rdt *rdt, struct thread *thread,
                       struct mon_group *group, int *tasks) {
  int status = resctrl_lock(&rdt->fs);

  if (status == 0 && *tasks < 0)
    status = *tasks = resctrl_open_tasks(&rdt->fs, group->path);
  if (status >= 0 && !may_take(rdt, thread->tid))
    return 0;
  if (status >= 0)
    status = resctrl_move(*tasks, thread->tid);
  if (status == 0)
    thread->group = group;
  if (status == -EPERM) {
    rdt->refused = true; /* only root may move the threads of others */
    return 0;
  }
  /* The thread has ended or changed class, or the group has been removed. */
  if (status == -ESRCH || status == -EINVAL || status == -ENOENT ||
      status == -ENODEV)
    return 0;
  return status < 0 ? status : 1;
}

static bool is_unwanted(const struct census *census,
                        const struct thread *thread) {
  if (!thread->group || !thread->group->ours || destination(census, thread))
    return false;
  return thread->stray || thread->claimed ||
         (thread->within &&
          !signature_within(&thread->group->owners, thread->within));
}

/* Moves in the threads of its cell or, for a group with none, the unwanted. */
static int fill(struct rdt *rdt, struct census *census,
                struct mon_group *group) {
  int tasks = -1, moved = 0;

  ARRAY_FOREACH (thread, &census->threads) {
    if (thread->group == group || thread->class != group->class ||
        !(group->cell ? destination(census, thread) == group
                      : is_unwanted(census, thread)))
      continue;
    int status = move_thread(rdt, thread, group, &tasks);
    moved = status < 0 ? status : moved + status;
    if (status < 0)
      break;
  }
  if (tasks >= 0)
    close(tasks);
  return moved;
}

/*
 * The plain way out of a monitoring group is a write to the class's tasks,
 * which could undo a change of class made at that moment. So the unwanted go
 * into a group that is removed at once. With no RMID for that, their own is
 * removed, and made again in the next pass.
 */
static int evict(struct rdt *rdt, struct census *census,
                 const struct thread *thread) {
  struct mon_group *exit = NULL;

  int status = make_group(rdt, census, thread->class, &exit);
  if (is_shortage(status))
    return remove_group(rdt, census, thread->group);
  if (!exit)
    return status;

  int moved = fill(rdt, census, exit);
  status = remove_group(rdt, census, exit);
  return moved < 0 ? moved : status;
}

static void label(struct mon_group *group, const struct cell *cell) {
  if (!signature_within(&cell->subjects, &group->owners)) {
    group->warm = false;
    group->cold_reads = 0;
    group->last_occupancy = 0;
    group->sampled = 0;
  }
  group->owners = cell->subjects;
}

int arrange_groups(struct rdt *rdt, struct census *census) {
  int changes = 0;

  int status = remove_where(rdt, census, is_orphan);
  if (status < 0 || rdt->max_rmids == 0)
    return status;
  status = plan_and_give(rdt, census);
  ARRAY_FOREACH (cell, &census->cells) {
    if (!cell->group)
      continue;
    if (status >= 0)
      status = fill(rdt, census, cell->group);
    if (status >= 0)
      label(cell->group, cell);
    changes += status > 0 ? status : 0;
  }
  ARRAY_FOREACH (thread, &census->threads) {
    if (status >= 0 && is_unwanted(census, thread)) {
      status = evict(rdt, census, thread);
      changes++;
    }
  }

  struct mon_group *group;
  TAILQ_FOREACH (group, &rdt->groups, link)
    group->cell = NULL;
  return status < 0 ? status : changes;
}
