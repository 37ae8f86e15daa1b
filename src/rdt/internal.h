// SPDX-License-Identifier: MIT
/*
 * What the parts of the rdt module share.
 *
 * A thread can be in one monitoring group only, but in several subjects. So
 * threads that have the same subjects and the same class form a cell, each cell
 * gets a group, and a subject's value is the sum over its groups.
 */
#ifndef CGPERF_RDT_INTERNAL_H
#define CGPERF_RDT_INTERNAL_H

#include "cgroup/tasks.h"
#include "rdt/rdt.h"
#include "rdt/resctrl.h"

#define RDT_MAX_NESTING 16
#define RDT_MAX_DOMAINS 128

/* The subjects that something belongs to, the outermost first. */
struct signature {
  size_t count;
  struct rdt_subject *subjects[RDT_MAX_NESTING];
};

/* signature.c */
bool signature_has(const struct signature *s,
                   const struct rdt_subject *subject);

/* Whether `outer` has every subject of `inner`. */
bool signature_within(const struct signature *inner,
                      const struct signature *outer);
void signature_add(struct signature *s, struct rdt_subject *subject);
void signature_remove(struct signature *s, const struct rdt_subject *subject);
void signature_intersect(struct signature *s, const struct signature *other);

struct domain {
  unsigned id;
  uint64_t inode; /* 0 while it is offline */
  bool changed;   /* it came or went in this interval */
};

/* One group's counters in one domain. */
struct domain_sample {
  uint64_t bytes[NR_RESCTRL_EVENTS];
  bool valid[NR_RESCTRL_EVENTS];
  bool unused[NR_RESCTRL_EVENTS]; /* it has no counter, and has not run there */
};

/* A monitoring group, ours or not. It is known by its inode. */
struct mon_group {
  TAILQ_ENTRY(mon_group) link;
  char path[RESCTRL_PATH_SIZE];
  uint64_t inode;
  bool ours, orphan;
  bool unsampled; /* we have just made it, so it has counted nothing */

  struct signature owners;  /* whose it was when the interval began */
  struct signature holders; /* who has all of its threads now */
  size_t class, threads;
  bool seen;
  struct cell *cell;

  uint64_t sampled; /* when; 0 for never */
  struct domain_sample samples[RDT_MAX_DOMAINS];
  bool warm; /* its occupancy means something */
  unsigned cold_reads;
  double last_occupancy;
};

struct thread {
  pid_t tid;
  size_t class;
  struct mon_group *group;        /* or NULL */
  const struct signature *within; /* NULL: in no subject */
  bool stray;                     /* alive, in a group, and in no subject */
  bool claimed; /* another tool watches a CPU that it may run on */
  size_t atom;  /* SIZE_MAX: not ours to move */
};

/* Threads that are always placed together. */
struct atom {
  const struct signature *within;
  size_t class;
  size_t cell; /* SIZE_MAX if none of their subjects gets an RMID */
};

struct cell {
  struct signature subjects;
  size_t class;
  struct mon_group *group;
};

/* Where every thread of the host is, in resctrl and among the subjects. */
struct census {
  strings_t classes;
  ARRAY(struct thread) threads;
  ARRAY(struct atom) atoms;
  ARRAY(struct cell) cells;
  ARRAY(struct signature *) signatures;
  struct map by_tid; /* to 1 + the index of the thread */

  /*
   * From a cgroup to its signature. A removed cgroup is here only if it is one
   * of a subject's own.
   */
  struct map by_cgroup;
};

/* A thread that was seen to be new in a cgroup, between two reads. */
struct arrival {
  uint64_t cgroup;
  pid_t tid;
  uint64_t group; /* the inode of its monitoring group at that time, or 0 */
};

struct arrivals {
  ARRAY(struct arrival) all;
  struct map seen;
  bool lost; /* some are missing */
};

struct thread_lists {
  ARRAY(struct thread_list *) all;
  struct map by_cgroup;
  uint64_t census; /* how many have ended */
};

struct rdt {
  const struct host *host;
  const struct tree *tree;
  size_t max_rmids;
  struct resctrl fs;
  char prefix[64]; /* of the names of our groups */
  uint64_t serial;

  TAILQ_HEAD(, rdt_subject) subjects;
  TAILQ_HEAD(, mon_group) groups;
  size_t nr_domains;
  struct domain domains[RDT_MAX_DOMAINS];

  struct thread_lists thread_lists;
  bool idle_is_unchanged; /* see rdt_update() */
  struct arrivals arrivals;
  uint64_t *cache_of_cpu;        /* CPUS_MAX of them, or NULL; 0 until needed */
  bool moved[NR_RESCTRL_EVENTS]; /* in any group, ever */
  bool misses_restarts;          /* the kernel has taken one for an overflow */

  size_t countable; /* how many groups of ours can have counters */
  bool short_of_rmids, refused;
  uint64_t activity_time, errors;
  unsigned reads_locked_out;
  bool said_absent, said_short, said_locked, said_failure, said_word;
  bool said_cpus, said_owned, said_below_part, said_still, said_arrivals;
  bool said_launcher;
};

/*
 * groups.c: the list of monitoring groups, and whose each one is. The first
 * function sets `prefix` from our pid and start time.
 */
int groups_name_self(struct rdt *rdt);

/* Notes a group that a listing has shown. Returns NULL if memory runs out. */
struct mon_group *group_find_or_add(struct rdt *rdt, const char *path,
                                    const char *name, uint64_t inode);

/* Makes a monitoring group of our own in this class. */
int group_make(struct rdt *rdt, const char *class, struct mon_group **ret);

/* Frees the entry in the list, and leaves resctrl as it is. */
void group_forget(struct rdt *rdt, struct mon_group *group);

/* How many groups of our own exist. */
size_t groups_held(const struct rdt *rdt);

/* Whether it is the name of a group whose cgperf process has died. */
bool group_name_is_orphan(const struct host *host, const char *name);

/* census.c. A group that is gone stays in the list, not `seen`. */
int census_take(struct rdt *rdt, struct census *ret);
void census_done(struct census *census);
struct thread *census_find(const struct census *census, pid_t tid);

/*
 * arrivals.c: works out which subjects' counts were affected by the threads
 * that entered cgroups in this interval.
 */
void arrivals_judge(struct rdt *rdt, const struct census *census);
void arrivals_done(struct arrivals *arrivals);

/* caches.c: the caches under which the group may have run in this interval. */
uint64_t group_caches_used(struct rdt *rdt, const struct census *census,
                           const struct mon_group *group);

/*
 * thread_lists.c. A census gets the lists that it needs, which stay the
 * module's, and then sweeps away the rest. After done(), it starts afresh.
 */
int thread_lists_get(struct rdt *rdt, const struct cgroup *cgroup,
                     const tids_t **ret);
const tids_t *thread_lists_kept(const struct thread_lists *lists,
                                const struct cgroup *cgroup); /* or NULL */
void thread_lists_sweep(struct thread_lists *lists);
void thread_lists_done(struct thread_lists *lists);

/* samples.c. A sample has an entry for each domain. */
int domains_refresh(struct rdt *rdt);
void group_sample(struct rdt *rdt, const struct census *census,
                  struct mon_group *group, struct rdt_values *ret);
void groups_take_baselines(struct rdt *rdt);

/* values.c */
int values_compute(struct rdt *rdt, const struct census *census);
void values_drop_without_rmids(
    struct rdt *rdt); /* once the RMIDs are given out */
void values_clear(struct rdt_values *values, int domain);

/* activity.c: who is busy. It matters only while RMIDs are short. */
void activity_measure(struct rdt *rdt, const struct census *census);
bool activity_is_idle(const struct rdt_subject *subject);

/*
 * plan.c: forms at most `budget` cells, and sets `gets_rmids`. With `claims`,
 * busy subjects may take RMIDs from idle ones. Returns how many subjects get
 * none, or a negative errno. It makes no system calls.
 */
int plan_cells(struct rdt *rdt, struct census *census, size_t budget,
               bool claims);

/* arrange.c: returns how many threads it moved, or a negative errno. */
int arrange_groups(struct rdt *rdt, struct census *census);

#endif
