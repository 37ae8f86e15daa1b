// SPDX-License-Identifier: MIT
/* What the parts of the counters source share. */
#ifndef CGPERF_MONITOR_COUNTERS_SOURCE_H
#define CGPERF_MONITOR_COUNTERS_SOURCE_H

#include "counters/uncore.h"
#include "monitor/monitor.h"
#include "monitor/source.h"

struct counted_group {
  struct layout layout;
  size_t first_set;              /* among the engine's, and a member's meters */
  double idle[GROUP_MAX_SERIES]; /* what every idle target sends this time */
  struct uncore uncore;
  struct series *by_cpu; /* with ReportByCPU: its series, with that suffix */

  /* See still_events.c. */
  unsigned still;    /* the events that have never moved, as bits */
  double watched_ns; /* for how long they could have */
  bool said_still;

  bool broke_check; /* ever, even in a run too short to be logged */
  bool said_starved, said_made_up, said_impossible, said_closed;
};

struct counters_source {
  struct source source;
  const struct settings *settings;
  struct cpus cpus;
  struct engine *engine;
  ARRAY(struct event_set) sets;
  double seconds;

  /*
   * From /proc/stat. It stands in for the root cgroup's cpu-clock, which
   * includes idle time, and under the fd engine for the whole host's accounts.
   */
  bool needs_busy_time;
  struct busy_time busy_before;
  double busy, busy_system; /* in this interval */
  double least_busy;        /* see host_usage_collect() */

  /* The last answer of probe_counts_nothing(). */
  bool counts_nothing;
  uint64_t probed;
  bool uses_core_pmu, said_turns;

  ARRAY(struct tally) by_cpu; /* room for one target's sum on each CPU */

  struct counted_group *groups; /* as in the settings */
};

/* A member's state is a meter for each event set, or NULL. */
static inline struct meter **meters_of(const struct counters_source *counters,
                                       const struct member *member) {
  return source_member_state(&counters->source, member);
}

/* See monitor_group_health(). */
void counters_health(const struct source *source, size_t group,
                     struct group_health *ret);

/* counts.c: adds up a target's meters, and sends what can be trusted. */
enum outcome counts_report(struct counters_source *counters,
                           const struct target *target, size_t group,
                           struct snapshot *snapshot);

/* Logs, once for the group, that counts have broken one of its checks. */
void counts_complain_of_check(struct counted_group *counted,
                              const struct group *group, const char *target,
                              const char *check);

/* The counts of a target that has not run, over this interval. */
void counts_of_idle(const struct counted_group *counted, double seconds,
                    struct counts *ret);

/*
 * counts_by_cpu.c: divides those of `numbers` that are counts among the CPUs.
 */
void counts_report_by_cpu(struct counters_source *counters,
                          const struct target *target, size_t group,
                          const double *numbers, struct snapshot *snapshot);

/*
 * still_events.c. The first notes which events have counted in this interval.
 * The second sets to NaN those that should have counted by now and never have,
 * and returns whether there are any.
 */
void still_events_update(struct counters_source *counters);
bool still_events_hide(const struct counted_group *counted,
                       struct counts *counts);

/* host_usage.c. The second sends `os` for `whom`, which is _host or _other. */
void host_usage_collect(struct counters_source *counters);
enum outcome host_usage_report(struct counters_source *counters, size_t group,
                               const char *whom, struct snapshot *snapshot);

/* host_counts.c: the uncore groups. */
void host_counts_collect(struct counters_source *counters, bool cpus_changed);
void host_counts_close(struct counters_source *counters);
enum outcome host_counts_report(struct source *source, size_t index,
                                uint64_t series, struct snapshot *snapshot);

#endif
