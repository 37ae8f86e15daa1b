// SPDX-License-Identifier: MIT
/*
 * A source gives the values of some groups: from counters, the scheduler,
 * resctrl or a cgroup's files. The monitor treats them all alike.
 */
#ifndef CGPERF_MONITOR_SOURCE_H
#define CGPERF_MONITOR_SOURCE_H

#include "metrics/snapshot.h"
#include "monitor/targets.h"

enum outcome {
  OUTCOME_NOTHING, /* there was nothing to measure */
  OUTCOME_IDLE,    /* measured, and it did not run */
  OUTCOME_BUSY,
  OUTCOME_UNSURE,   /* measured, with no sign of whether it ran */
  OUTCOME_WITHHELD, /* it should have values, and has none */
  OUTCOME_NO_ROOM,  /* the whole target is left out */
};

/* What all sources work with. */
struct source_context {
  const struct settings *settings;
  const struct host *host;
  struct tree *tree;
  struct targets *targets;
  struct engine *engine; /* made by the counters source, which starts first */
  uint64_t with_caveat;  /* from the same: groups whose variant here has one */
};

/* Each source's own structure begins with this. */
struct source {
  const struct source_ops *ops;
  struct source_context *context;
  uint64_t groups;    /* the selected groups that are its own */
  uint64_t available; /* those of them that this host can measure */
  uint64_t of_host;   /* those of them that belong to no cgroup */
  uint64_t errors;    /* for the monitor to reset */
  size_t rmids;

  /*
   * start() says how many bytes it needs in each cgroup, member and target.
   * They begin as zeros, and no other source sees them.
   */
  size_t cgroup_size, member_size, target_size;
  size_t cgroup_offset, member_offset, target_offset;
};

/* Any function but start, stop and report may be NULL. */
struct source_ops {
  size_t size; /* of the source's own structure */

  /* Its values cannot change while a target is asleep: see targets.h. */
  bool follows_activity;

  /* Logs what this host cannot do. stop is called even if it fails. */
  int (*start)(struct source *source, struct error *error);
  void (*stop)(struct source *source);

  /* member->groups still has the old groups. False if memory ran out. */
  bool (*track)(struct source *source, struct member *member, uint64_t groups,
                bool newborn);
  void (*forget)(struct source *source, struct target *target);
  void (*pause)(struct source *source, bool wanted);

  /* Between reads, after the tree has been brought up to date. */
  void (*follow)(struct source *source);

  /* Ends an interval of this length; 0 for the first read. */
  void (*collect)(struct source *source, double seconds);

  /* Adds the target's values of one available group. */
  enum outcome (*report)(struct source *source, const struct target *target,
                         size_t group, struct snapshot *snapshot);
  enum outcome (*report_host)(struct source *source, size_t group,
                              uint64_t series, struct snapshot *snapshot);
};

extern const struct source_ops counters_source_ops, sched_source_ops,
    rdt_source_ops, pressure_source_ops, memory_source_ops, io_source_ops,
    referenced_source_ops;

static inline void *source_cgroup_state(const struct source *source,
                                        const struct cgroup *cgroup) {
  return (char *)cgroup->states + source->cgroup_offset;
}

static inline void *source_member_state(const struct source *source,
                                        const struct member *member) {
  return (char *)member->states + source->member_offset;
}

static inline void *source_target_state(const struct source *source,
                                        const struct target *target) {
  return (char *)target->states + source->target_offset;
}

/* Whether the source has to read the member's files in this read. */
static inline bool member_needs_reading(const struct source *source,
                                        const struct member *member) {
  return (member->groups & source->groups) && !member->cgroup->died &&
         member_is_awake(source->context->targets, member);
}

/* The series of its groups that some block sends, as bits. */
static inline uint64_t source_series_sent(const struct source *source) {
  uint64_t series = 0;

  for (uint64_t rest = source->groups; rest; rest &= rest - 1)
    series |= settings_series_of(source->context->settings,
                                 (size_t)__builtin_ctzll(rest));
  return series;
}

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
