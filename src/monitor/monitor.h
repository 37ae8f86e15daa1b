// SPDX-License-Identifier: MIT
/*
 * From settings to values: what the plugin and the command both run. A monitor
 * starts no thread, and only one thread may be in it at a time.
 */
#ifndef CGPERF_MONITOR_MONITOR_H
#define CGPERF_MONITOR_MONITOR_H

#include "cgroup/roster.h"
#include "cgroup/tasks.h"
#include "contention/finding.h"
#include "metrics/snapshot.h"
#include "monitor/settings.h"

struct monitor;

/* Borrows the finished settings. Logs what this host cannot do. */
int monitor_new(const struct settings *settings, struct monitor **ret,
                struct error *error);

/*
 * The same for a command. It finishes the settings, has no limit on targets,
 * and leaves resctrl alone if the plugin runs.
 */
int monitor_new_for_command(struct settings *settings, const struct host *host,
                            struct monitor **ret, struct error *error);
void monitor_free(struct monitor *monitor);

/* Between reads, call monitor_follow() whenever this is readable. */
int monitor_fd(const struct monitor *monitor);
void monitor_follow(struct monitor *monitor);

/* Ends an interval. The first read has no values but those of _self. */
void monitor_read(struct monitor *monitor, struct snapshot *snapshot);

/* What the search for noisy neighbours found in the last read, if it is on. */
const struct finding *monitor_findings(const struct monitor *monitor,
                                       size_t *ret_count);

/* For one-shot commands: names the containers now, by id if need be. */
void monitor_settle_names(struct monitor *monitor);

/* Lists the targets within MaxTargets. Call roster_done() even if it fails. */
int monitor_roster(const struct monitor *monitor, struct roster *ret);

/* Returns a number that grows whenever that roster may have changed. */
uint64_t monitor_roster_version(const struct monitor *monitor);

/* Replaces `pids` by the processes of a target, or of _other. */
int monitor_processes(const struct monitor *monitor, const char *target,
                      tids_t *pids);

/* From now on each read keeps the roster in /run up to date. */
void monitor_publish(struct monitor *monitor);

/*
 * Tells the monitor that an earlier snapshot was never sent. It counts an
 * error, and reports idle targets again in the next read.
 */
void monitor_snapshot_lost(struct monitor *monitor);

/* What the reads so far have shown of the counters behind an event group. */
struct group_health {
  const struct variant *variant; /* NULL if the group has none here */
  bool contradicted;             /* it has given counts that cannot be true */

  /* Some of the variant's events, as bits. */
  unsigned in_hardware;
  unsigned still;    /* those of them that have never moved */
  unsigned filtered; /* those of them that should have */
};

/* `group` is a position in settings->groups. */
void monitor_group_health(const struct monitor *monitor, size_t group,
                          struct group_health *ret);

const char *monitor_engine(const struct monitor *monitor);

/* Why the group `sched` is not available, for a message. */
const char *monitor_why_no_waits(const struct monitor *monitor);

#endif
