// SPDX-License-Identifier: MIT
#include "counters/accounts.h"

#include <string.h>
#include <strings.h>

enum account_kind account_named(const char *name) {
  if (strcasecmp(name, "cpu-time") == 0)
    return ACCOUNT_CPU_TIME;
  if (strcasecmp(name, "user-time") == 0 || strcmp(name, "user_time") == 0)
    return ACCOUNT_USER_TIME;
  if (strcasecmp(name, "system-time") == 0 || strcmp(name, "system_time") == 0)
    return ACCOUNT_SYSTEM_TIME;
  return ACCOUNT_NONE;
}

enum account_kind account_like(const struct perf_event_attr *attr) {
  if (attr->type != PERF_TYPE_SOFTWARE || attr->exclude_user ||
      attr->exclude_kernel)
    return ACCOUNT_NONE;
  switch (attr->config) {
  case PERF_COUNT_SW_CONTEXT_SWITCHES:
    return ACCOUNT_SWITCHES;
  case PERF_COUNT_SW_CPU_MIGRATIONS:
    return ACCOUNT_MIGRATIONS;
  case PERF_COUNT_SW_PAGE_FAULTS:
    return ACCOUNT_FAULTS;
  default:
    return ACCOUNT_NONE;
  }
}

void account_list(event_visitor *visit, void *data) {
  visit(data, "cpu-time", "scheduler", "ns on a CPU, as in cpu.stat");
  visit(data, "user-time", "scheduler", "the part of cpu-time in user mode");
  visit(data, "system-time", "scheduler", "the part of cpu-time in the kernel");
}
