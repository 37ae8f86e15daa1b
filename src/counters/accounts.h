// SPDX-License-Identifier: MIT
/*
 * Events that the scheduler accounts by itself.
 *
 * perf's clocks miss much of the CPU time of a task that often sleeps. So the
 * events `cpu-time`, `user-time` and `system-time` stand for the kernel's own
 * accounts, the ones that cpu.stat shows. A set with `cpu-time` is "accounted":
 * the bpf engine counts all of it without perf events, and the fd engine
 * replaces its clock by the cgroup's figures.
 */
#ifndef CGPERF_COUNTERS_ACCOUNTS_H
#define CGPERF_COUNTERS_ACCOUNTS_H

#include "counters/generic.h"

enum account_kind {
  ACCOUNT_NONE, /* only perf can count it */
  ACCOUNT_CPU_TIME,
  ACCOUNT_USER_TIME,
  ACCOUNT_SYSTEM_TIME,
  ACCOUNT_SWITCHES,
  ACCOUNT_MIGRATIONS,
  ACCOUNT_FAULTS,
  NR_ACCOUNTS,
};

/* These two are not counted, but worked out from `cpu-time`. */
static inline bool account_is_part_of_time(enum account_kind account) {
  return account == ACCOUNT_USER_TIME || account == ACCOUNT_SYSTEM_TIME;
}

/* For the three times. Any other name gives ACCOUNT_NONE. */
enum account_kind account_named(const char *name);

/* The account that counts the same as this perf event. */
enum account_kind account_like(const struct perf_event_attr *attr);

void account_list(event_visitor *visit, void *data);

#endif
