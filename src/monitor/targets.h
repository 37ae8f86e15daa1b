// SPDX-License-Identifier: MIT
/* Which cgroups carry which name, kept up to date as the tree changes. */
#ifndef CGPERF_MONITOR_TARGETS_H
#define CGPERF_MONITOR_TARGETS_H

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
  uint64_t groups; /* that are measured for it; none if it is covered */

  /* The sources' own. */
  struct pressure_state *pressure;
  uint64_t memory_usage;
  struct meter *meters[]; /* by event set */
};

struct target {
  /* A read of an idle target touches only these. */
  uint64_t groups;
  uint64_t zeros_sent; /* the groups whose last values were an idle target's */
  bool stirred;        /* a meter has something to say */
  uint8_t name_size;
  const char *name;

  struct rdt_subject *rdt;
  LIST_HEAD(, member) members;
  size_t first_block;
  bool placed;       /* it is within MaxTargets, and measured */
  bool delegated;    /* it comes last among those that wait for a place */
  bool changed;      /* it has lost a member */
  uint64_t series[]; /* by group, those that are sent */
};

struct targets_observer {
  /* Start and stop measuring, so that the member has exactly these groups.
   * False if memory ran out. */
  bool (*track)(void *data, struct member *member, uint64_t groups,
                bool newborn);
  void (*forget)(void *data, struct target *target);
  void *data;
};

struct targets {
  ARRAY(struct target *) all;
  size_t nr_placed;
  bool changed;    /* for the user to reset */
  bool incomplete; /* memory ran out, so any target may lack a part */
  struct tree *tree;
  size_t nr_meters; /* of each member */
  struct runtimes runtimes;

  /* The module's own. */
  const struct settings *settings;
  struct targets_observer observer;
  void *by_name;
  bool *block_used;
  bool lost_members, said_full, said_crowded, said_nameless;
  LIST_HEAD(, wait) waits;
  size_t nr_waits;
  uint64_t next_retry; /* no wait is due before this */
};

/*
 * Then make the tree with targets_tree_observer(), and set tree and nr_meters.
 */
int targets_init(struct targets *targets, const struct settings *settings,
                 const struct host *host, struct targets_observer observer);
struct tree_observer targets_tree_observer(struct targets *targets);

/* Free the tree first. */
void targets_done(struct targets *targets);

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

/* How many targets targets_settle() would give a place. */
size_t targets_due(const struct targets *targets);

/* Between intervals: makes up for what is incomplete, drops empty targets, and
 * gives out the free places. */
void targets_settle(struct targets *targets);

/* Logs each block that has not selected anything. */
void targets_mention_unused(const struct targets *targets);

#endif
