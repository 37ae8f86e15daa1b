// SPDX-License-Identifier: MIT
/*
 * Which cgroups carry which name, kept up to date as the tree changes.
 *
 * Most cgroups do nothing most of the time. A member is awake for the two reads
 * after it has run, waited, come or gone, and a target is awake if any member
 * is. Sources read no files for one that is asleep.
 */
#ifndef CGPERF_MONITOR_TARGETS_H
#define CGPERF_MONITOR_TARGETS_H

#include "cgroup/roster.h"
#include "cgroup/tasks.h"
#include "monitor/settings.h"

/*
 * A cgroup as one block selects it. cgroup->user is the first of its members.
 */
struct member {
  struct cgroup *cgroup;
  size_t block;
  struct target *target; /* NULL while the cgroup waits for its name */
  struct member *next_of_cgroup;
  LIST_ENTRY(member) link;
  uint64_t groups;   /* that are measured for it; none if it is covered */
  struct wait *wait; /* for the name, while it has no target */
  bool for_its_pod;  /* a container outside its pod, as a part of that pod */
  bool is_sandbox;   /* it runs the work of a whole pod */

  uint64_t awake_until; /* the number of a read */
  uint64_t states[];    /* the sources': see source.h */
};

/*
 * Points `each` at each member of the cgroup and of its ancestors, upwards.
 */
#define FOR_EACH_MEMBER_ABOVE(each, from)                                      \
  for (const struct cgroup *each##_at = (from); each##_at;                     \
       each##_at = each##_at->parent)                                          \
    for (const struct member *each = each##_at->user; each;                    \
         each = each->next_of_cgroup)

struct target {
  /* A read of an idle target touches only these. */
  uint64_t groups;
  uint64_t awake_until;
  uint64_t zeros_sent; /* the groups whose last values were an idle target's */
  uint64_t withheld;   /* the groups that its last report withheld */
  bool has_activity;   /* it has counts or an OOM kill in this read */
  bool skipped;        /* SkipIdle left out its last report */
  bool placed;         /* it is within MaxTargets, and measured */
  uint8_t name_size;
  const char *name;

  uint64_t *states; /* the sources': see source.h */
  LIST_HEAD(, member) members;
  size_t first_block;
  bool delegated;    /* it comes last when MaxTargets is reached */
  bool changed;      /* it has lost a member */
  uint64_t series[]; /* by group, those that are sent */
};

/* A cgroup that can be selected only once it has used some CPU time. */
struct dormant {
  uint64_t id;
  uint64_t needed; /* ns */
  bool may_have_run;
};

struct targets_observer {
  /*
   * Start and stop measuring, so that the member has exactly these groups.
   * False if memory ran out.
   */
  bool (*track)(void *data, struct member *member, uint64_t groups,
                bool newborn);
  void (*forget)(void *data, struct target *target);
  void *data;
};

struct targets {
  ARRAY(struct target *) all;
  ARRAY(struct target *) awake; /* in this read: see targets_list_awake() */
  struct target *other;         /* _other, which has no members; or NULL */
  size_t nr_placed;
  uint64_t version; /* it grows whenever the roster may have changed */
  bool incomplete;  /* memory ran out, so any target may lack a part */
  struct tree *tree;
  size_t member_states, target_states; /* in bytes; multiples of 8 */
  uint64_t read;  /* the number of the read in progress, or else of the next */
  bool all_awake; /* in this read, because it is not known who was active */
  struct runtimes runtimes;

  /* The module's own. */
  const struct settings *settings;
  struct targets_observer observer;
  void *by_name;
  bool *block_used;
  bool lost_members, said_full, said_crowded, said_nameless;
  LIST_HEAD(, wait) waits;
  size_t nr_waits;
  ARRAY(struct dormant) dormant;
  size_t next_refresh; /* an index into `all` */
  uint64_t next_retry; /* no wait is due before this */
};

/*
 * After this, make the tree with targets_tree_observer(), and set `tree` and
 * the sizes of the states.
 */
int targets_init(struct targets *targets, const struct settings *settings,
                 const struct host *host, struct targets_observer observer);
struct tree_observer targets_tree_observer(struct targets *targets);

/* Makes `other`, once the sizes of the states are known. */
int targets_add_other(struct targets *targets);

/* Free the tree first. */
void targets_done(struct targets *targets);

/* NULL if there is none with this name. */
struct target *targets_find(const struct targets *targets, const char *name);

/* Whether the cgroup is one of the target's, or lies under one. */
bool target_contains(const struct target *target, const struct cgroup *cgroup);

/* Whether some target contains the cgroup, and has one of these groups. */
bool targets_measure(const struct cgroup *cgroup, uint64_t groups);

/* Keeps the member awake for this read and the next. */
void targets_wake(const struct targets *targets, struct member *member);

/*
 * Fills in `awake`. It also wakes a few sleeping targets for this read alone,
 * in rotation, so that every target is read now and then.
 */
void targets_list_awake(struct targets *targets);

static inline bool member_is_awake(const struct targets *targets,
                                   const struct member *member) {
  return targets->all_awake || member->awake_until >= targets->read;
}

static inline bool target_is_awake(const struct targets *targets,
                                   const struct target *target) {
  return targets->all_awake || target->awake_until >= targets->read;
}

static inline bool member_may_have_run(const struct targets *targets,
                                       const struct member *member) {
  return targets->all_awake || member->cgroup->active;
}

enum retry {
  RETRY_DUE,
  RETRY_ALL,
  RETRY_LAST, /* all, and none keeps waiting */
};

/*
 * Looks again for names that cgroups wait for. Returns when more are due, or 0.
 */
uint64_t targets_retry_names(struct targets *targets, enum retry which);

/* How many cgroups with tasks lack this group's values for want of a name. */
size_t targets_nameless(const struct targets *targets, size_t group);

/* How many waiting targets targets_settle() would begin to measure. */
size_t targets_due(const struct targets *targets);

/*
 * Call it between intervals. It repairs what a lack of memory left
 * incomplete, drops empty targets, and begins to measure waiting ones as far
 * as MaxTargets allows.
 */
void targets_settle(struct targets *targets);

/* target_lists.c: see monitor_roster() and monitor_processes(). */
int targets_list_cgroups(const struct targets *targets, struct roster *ret);
int targets_list_processes(const struct targets *targets, const char *name,
                           tids_t *pids);

/* Logs each block that has not selected anything. */
void targets_mention_unused(const struct targets *targets);

#endif
