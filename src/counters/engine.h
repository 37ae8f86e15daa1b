// SPDX-License-Identifier: MIT
/*
 * An engine gives each interval's counts for (cgroup, event set), descendants
 * included, and keeps the cgroup tree up to date. It knows nothing of names.
 * The bpf engine also sees which cgroups were active, and how they waited.
 */
#ifndef CGPERF_COUNTERS_ENGINE_H
#define CGPERF_COUNTERS_ENGINE_H

#include "cgroup/cpu_time.h"
#include "counters/set.h"
#include "sched/waits.h"

/* Counts are withheld if more than this share of them is in doubt. */
#define MAX_DOUBTFUL 0.01

enum engine_kind { ENGINE_AUTO, ENGINE_FD, ENGINE_BPF };

int engine_kind_parse(const char *text, enum engine_kind *ret,
                      struct error *error);

/* One event set, counted for one cgroup. */
struct meter {
  /* These three describe the interval that engine_collect() ended. */
  bool active;  /* else the tallies are empty */
  bool partial; /* it missed a part: the tallies must not be used */
  int failure;  /* 0, or why it is not counting, as a negative errno */

  /*
   * With by_cpu, and if it is active: the same counts as `tallies`, for each of
   * cpus->online. Of a cgroup's times, only the bpf engine's cpu-time is there.
   */
  struct tally *by_cpu;

  struct cpu_time cpu_time; /* of an accounted set, in this interval */
  uint64_t doubtful; /* ns whose counts are missing, or may be another's */

  struct cgroup *cgroup;
  size_t set;

  /* The engine's own. */
  size_t users;
  void *backend;
  uint64_t caches;     /* under the fd engine: see engine_caches_used() */
  double system_share; /* of the CPU time; NaN if it cannot be known */
  struct meter *next_of_cgroup;
  TAILQ_ENTRY(meter) link;
  LIST_ENTRY(meter) noted_link;
  bool noted;

  struct tally tallies[]; /* one for each PMU */
};

struct engine {
  const char *name;         /* "fd" or "bpf" */
  int fd;                   /* readable when engine_follow() has work; or -1 */
  bool interval_is_partial; /* every meter has missed a part of it */
  uint64_t errors;          /* failures and losses, for the user to reset */
  uint64_t switches_missed; /* likewise */
  size_t nr_tallies;

  /* The meters that are active, partial or failed; the others were idle. */
  LIST_HEAD(, meter) noted;

  /*
   * With `sees_scheduler`, `active` lists the cgroups that ran or waited in the
   * interval, with their ancestors. With `times_waits`, `waits` has their waits
   * by cgroup id. With `missed_children`, both lack something that ran under a
   * cgroup whose children are unknown.
   */
  bool sees_scheduler, times_waits, missed_children;
  bool tasks_moved; /* perhaps without running, from one cgroup to another */
  bool waits_lost;  /* some are missing from `waits` */
  struct task_totals ran; /* by all tasks, in whatever cgroup */
  uint64_t uncharged;     /* ns of running that are missing from that */
  ARRAY(struct cgroup *) active;
  struct waits waits;

  /* For the backends. */
  bool wants_waits, by_cpu;
  pid_t observer;
  struct error why_not_bpf;
  const struct engine_ops *ops;
  void *backend;
  struct tree *tree;
  struct cpus *cpus;
  const struct event_set *sets;
  size_t nr_sets;
  TAILQ_HEAD(, meter) meters;
  struct map by_cgroup; /* id -> the first of its meters */

  uint64_t collected, deadline; /* see engine_is_late() */
  bool paused, pause_wanted;
  bool at_boundary, began_late;
  bool said_no_descriptors, said_no_controller, said_failure;
};

struct engine_request {
  enum engine_kind kind;
  const struct event_set *sets;
  size_t nr_sets;
  bool waits;     /* are wanted */
  bool activity;  /* would be of use */
  bool by_cpu;    /* each CPU's counts are wanted */
  pid_t observer; /* as in `struct settings` */
};

/*
 * Borrows the tree, the CPUs and the sets. Make it before the tree's first
 * scan. ENGINE_AUTO logs why, if it has to fall back.
 */
int engine_new(const struct engine_request *request, struct tree *tree,
               struct cpus *cpus, struct engine **ret, struct error *error);

/* Returns the reason why it does not time waits, for a message. */
const char *engine_why_no_waits(const struct engine *engine);

/*
 * The last-level caches under which the cgroup, or one below it, has run in
 * this interval. The fd engine knows that only for a cgroup that has a
 * meter, and otherwise gives CACHES_UNKNOWN. Those of ignored CPUs are
 * always included.
 */
uint64_t engine_caches_used(const struct engine *engine,
                            const struct cgroup *cgroup);

/* Every meter must have been released. */
void engine_free(struct engine *engine);

/*
 * Returns a reference to the meter for a cgroup and a set, or NULL if memory
 * runs out. Give it back with engine_release(). A new meter is partial unless
 * the cgroup is newborn or an interval is just beginning.
 */
struct meter *engine_acquire(struct engine *engine, struct cgroup *cgroup,
                             size_t set, bool newborn);
void engine_release(struct engine *engine, struct meter *meter);

/*
 * If `wanted`, releases every counter now. Otherwise the counters are taken
 * again when the next interval begins.
 */
void engine_pause(struct engine *engine, bool wanted);

/* Brings the tree up to date. Never waits. */
void engine_follow(struct engine *engine);

/*
 * An interval ends with engine_collect(). Then read the meters, and call
 * engine_reset(). What is acquired from then until engine_begin() counts as
 * whole in the next interval. engine_collect() returns whether CPUs have come
 * or gone.
 */
bool engine_collect(struct engine *engine);
void engine_reset(struct engine *engine);
void engine_begin(struct engine *engine);

#endif
