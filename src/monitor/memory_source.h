// SPDX-License-Identifier: MIT
/* What the two parts of the memory source share. */
#ifndef CGPERF_MONITOR_MEMORY_SOURCE_H
#define CGPERF_MONITOR_MEMORY_SOURCE_H

#include "monitor/source.h"
#include "usage/memory.h"

struct cgroup_memory {
  /* As the ancestor of a member. */
  double limit;
  uint64_t limit_read; /* the number of the read that looked last */
  double room;         /* what the members so far have left of the limit */
  uint64_t room_for;   /* the number of the sum that this was for */

  /* oom_kills.c's own. */
  struct oom_counts seen;
  uint64_t counted_early;   /* kills that its children showed before it did */
  uint64_t lost_a_child_in; /* the number of a look */
  bool death_seen;
};

/* The kills in a target. They hold for one read, and then begin again at 0. */
struct target_kills {
  uint64_t read, count;
  uint64_t sure_of; /* the number of the last credit that it got */
  bool unsure;
};

struct memory_source {
  struct source source;
  struct hierarchies hierarchies;
  double seconds;
  uint64_t nr_sums;
  bool said_absent;

  /* oom_kills.c's own. */
  bool counts_kills;
  bool kills_add_up; /* a cgroup's count includes its descendants' */
  bool has_baseline, failed, said_unsure;
  uint64_t unknown_in; /* the number of a read that may lack some kills */
  uint64_t of_host;    /* the kills since boot */
  uint64_t nr_looks, nr_credits, looked_at;
  struct tree *own_tree; /* of the memory controller, if that is on cgroup v1 */
  ARRAY(const struct cgroup *) removed; /* since the last look */
};

/*
 * oom_kills.c. Call oom_kills_look() at each read, and whenever cgroups may
 * have been removed.
 */
int oom_kills_start(struct memory_source *memory, struct error *error);
void oom_kills_stop(struct memory_source *memory);
void oom_kills_look(struct memory_source *memory, bool ends_interval);

/* How many there were in this interval, or NaN if that is not known. */
double oom_kills_in(const struct memory_source *memory,
                    const struct target *target);

#endif
