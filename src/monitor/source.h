// SPDX-License-Identifier: MIT
/* Where the values of a group come from: counters, resctrl or cgroup files. */
#ifndef CGPERF_MONITOR_SOURCE_H
#define CGPERF_MONITOR_SOURCE_H

#include "monitor/snapshot.h"
#include "monitor/targets.h"

enum outcome {
  OUTCOME_NOTHING, /* there was nothing to measure */
  OUTCOME_IDLE,    /* measured, and it did not run */
  OUTCOME_BUSY,
  OUTCOME_UNSURE,   /* measured, with no sign of whether it ran */
  OUTCOME_WITHHELD, /* it should have values, and has none */
  OUTCOME_NO_ROOM,  /* the whole target is left out */
};

/* Each source embeds this as its first member. */
struct source {
  const struct source_ops *ops;
  uint64_t groups;    /* the selected groups that are its own */
  uint64_t available; /* those of them that this host can measure */
  uint64_t of_host;   /* those of them that belong to no cgroup */
  uint64_t errors;    /* for the user to reset */
  size_t rmids;
};

/* Only `report` and `free` are always there. */
struct source_ops {
  /* member->groups still has the old groups. False if memory ran out. */
  bool (*track)(struct source *source, struct member *member, uint64_t groups,
                bool newborn);
  void (*forget)(struct source *source, struct target *target);
  void (*pause)(struct source *source, bool wanted);

  /* Ends an interval of this length; 0 for the first read. */
  void (*collect)(struct source *source, struct targets *targets,
                  double seconds);

  /* Adds the target's values of one available group. */
  enum outcome (*report)(struct source *source, const struct target *target,
                         size_t group, struct snapshot *snapshot);
  enum outcome (*report_host)(struct source *source, size_t group,
                              uint64_t series, struct snapshot *snapshot);
  void (*free)(struct source *source);
};

/* Logs what this host cannot count. It makes the engine, which it owns. */
int counters_source_new(const struct settings *settings,
                        const struct host *host, struct tree *tree,
                        struct source **ret, struct engine **ret_engine,
                        struct error *error);

/* The others. If one fails and has set *ret, that is still to be freed. */
typedef int source_maker(const struct settings *settings,
                         const struct host *host, const struct tree *tree,
                         struct source **ret);
source_maker rdt_source_new, pressure_source_new, memory_source_new;

/* Adds those of `numbers` that are in the set `series`. */
static inline void source_emit(struct snapshot *snapshot,
                               const struct group *group, uint64_t series,
                               int domain, const double *numbers) {
  for (; series; series &= series - 1) {
    int i = __builtin_ctzll(series);
    snapshot_add(snapshot, &group->series[i], domain, numbers[i]);
  }
}

#endif
