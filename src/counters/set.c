// SPDX-License-Identifier: MIT
#include "counters/set.h"

#include "metrics/variant.h"

#include <math.h>
#include <string.h>

static const struct perf_event_attr dummy = {.type = PERF_TYPE_SOFTWARE,
                                             .config = PERF_COUNT_SW_DUMMY};

/* Intel's top-down shares have event 0 and a umask from 0x80. */
static bool is_share_of_slots(const struct perf_event_attr *attr,
                              const struct perf_event_attr *slots) {
  return attr->type == slots->type && (attr->config & 0xf0ff) == 0x8000;
}

static void put_first(struct event_set *set, size_t position) {
  int event = set->events[position];

  memmove(set->events + 1, set->events, position * sizeof(event));
  set->events[0] = event;
  for (size_t p = 0; p < CPUS_MAX_PMUS; p++) {
    struct perf_event_attr attr = set->attrs[p][position];

    memmove(set->attrs[p] + 1, set->attrs[p], position * sizeof(attr));
    set->attrs[p][0] = attr;
  }
}

/* The kernel refuses those shares unless `slots` leads, so see that it does. */
static int lead_with_slots(struct event_set *set, const struct cpus *cpus,
                           size_t pmu) {
  const struct perf_event_attr slots = {.type = cpus->pmus[pmu].type,
                                        .config = 0x400};
  const struct perf_event_attr *attrs = set->attrs[pmu];
  size_t position = set->size;
  struct pmu_alias alias;
  bool needed = false;

  for (size_t i = 0; i < set->size; i++) {
    needed |= is_share_of_slots(&attrs[i], &slots);
    if (attrs[i].type == slots.type && attrs[i].config == slots.config)
      position = i;
  }
  if (!needed ||
      pmu_find_alias(cpus->host, &cpus->pmus[pmu], "slots", &alias) < 0)
    return 0;
  if (position == GROUP_MAX_EVENTS)
    return -E2BIG;
  if (position == set->size) {
    /* The shares count in the modes that their leader does. */
    struct perf_event_attr leader = attrs[0];

    for (size_t i = set->size; i-- > 0;)
      if (is_share_of_slots(&attrs[i], &slots))
        leader = attrs[i];
    leader.config = slots.config;
    for (size_t p = 0; p < CPUS_MAX_PMUS; p++)
      set->attrs[p][position] = p == pmu ? leader : dummy;
    set->events[set->size++] = SET_LEADER_ONLY;
  }
  put_first(set, position);

  /* On a hybrid CPU the small cores add to the shares, and have no `slots`. */
  for (size_t i = 0; cpus->nr_pmus == 1 && i < set->size; i++)
    set->shares |= (unsigned)is_share_of_slots(&attrs[i], &slots) << i;
  return 0;
}

static void add_event(struct event_set *set, const struct event *events,
                      int e) {
  for (size_t p = 0; p < CPUS_MAX_PMUS; p++)
    set->attrs[p][set->size] = set->pmus >> p & 1 ? events[e].attrs[p] : dummy;
  set->software &= events[e].kind == PMU_KERNEL;
  set->accounted |= events[e].account == ACCOUNT_CPU_TIME;
  set->accounts[set->size] = events[e].account;
  set->events[set->size++] = e;
}

int set_init(struct event_set *set, const struct cpus *cpus,
             const struct event *events, unsigned chosen, unsigned pmus) {
  unsigned derived = 0;
  int status = 0;

  *set = (struct event_set){.software = true, .pmus = pmus};
  for (; chosen; chosen &= chosen - 1) {
    int e = __builtin_ctz(chosen);

    if (account_is_part_of_time(events[e].account))
      derived |= 1U << e;
    else
      add_event(set, events, e);
  }
  for (size_t p = 0; p < cpus->nr_pmus && status == 0; p++)
    status = lead_with_slots(set, cpus, p);
  set->nr_opened = set->size;
  for (; derived; derived &= derived - 1)
    add_event(set, events, __builtin_ctz(derived));
  return status;
}

void share_sum_add(struct share_sum *sum, const struct event_set *set,
                   const double *counts) {
  for (size_t i = 0; i < set->size; i++) {
    /*
     * The umasks 0x80 to 0x83 are level 1, and later ones are parts of those.
     */
    unsigned share = 1U << (set->attrs[0][i].config >> 8 & 0xf);

    if (set->shares >> i & 1 && share & 0xf & ~sum->seen) {
      sum->seen |= share;
      sum->shares += counts[i];
      sum->slots = counts[0];
    }
  }
}

bool share_sum_is_wrong(const struct share_sum *sum) {
  return sum->seen == 0xf &&
         fabs(sum->shares - sum->slots) > CHECK_TOLERANCE * sum->slots;
}

int set_open_with_clock(const struct event_set *set, const struct cpu *cpu,
                        int *ret_fds) {
  struct perf_event_attr attrs[GROUP_MAX_EVENTS + 1];

  memcpy(attrs, set->attrs[cpu->pmu], set->nr_opened * sizeof(*attrs));
  attrs[set->nr_opened] = (struct perf_event_attr){
      .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};

  int status = perf_open_group(attrs, set->nr_opened + 1, cpu->id, -1, ret_fds);
  return status < 0 ? status : perf_start_group(ret_fds, set->nr_opened + 1);
}

int set_open(const struct event_set *set, const struct cpu *cpu, int cgroup,
             int *ret_fds) {
  int status = perf_open_group(set->attrs[cpu->pmu], set->nr_opened, cpu->id,
                               cgroup, ret_fds);

  return status < 0 ? status : perf_start_group(ret_fds, set->nr_opened);
}
