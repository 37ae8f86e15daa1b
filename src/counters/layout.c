// SPDX-License-Identifier: MIT
#include "counters/layout.h"

#include "counters/trial.h"
#include "counters/uncore.h"

#include <string.h>

/*
 * perf's counts are scaled and the accounts are not, so they cannot be mixed.
 */
static int check_accounts(struct layout *layout, struct error *error) {
  const struct variant *variant = layout->variant;
  const char *having[NR_ACCOUNTS] = {NULL};

  for (size_t i = 0; i < variant->nr_events; i++)
    having[layout->events[i].account] = variant->events[i].event;
  const char *part = having[ACCOUNT_SYSTEM_TIME] ? having[ACCOUNT_SYSTEM_TIME]
                                                 : having[ACCOUNT_USER_TIME];
  if (!having[ACCOUNT_CPU_TIME])
    return part ? fail(error, EOPNOTSUPP,
                       "\"%s\" needs \"cpu-time\" in its group", part)
                : 0;
  if (having[ACCOUNT_NONE])
    return fail(error, EOPNOTSUPP,
                "\"cpu-time\" comes from the scheduler and \"%s\" from perf; "
                "give each a group of its own, or use \"cpu-clock\"",
                having[ACCOUNT_NONE]);
  layout->accounted = true;
  layout->sets[0] = (1U << variant->nr_events) - 1;
  layout->nr_sets = 1;
  return 0;
}

static bool is_witness(const struct variant_event *listed,
                       const struct perf_event_attr *attr) {
  bool basic = attr->type == PERF_TYPE_HARDWARE &&
               (attr->config == PERF_COUNT_HW_CPU_CYCLES ||
                attr->config == PERF_COUNT_HW_INSTRUCTIONS);

  return (listed->witness || basic) && !attr->exclude_user &&
         !attr->exclude_kernel && !attr->exclude_guest && !attr->exclude_host;
}

/*
 * We know how common the built-in groups' events are, and not a user's. Those
 * are doubted only in a VM, where the hypervisor may have filtered them. The
 * raw code 0 counts nothing on any CPU.
 */
static bool may_be_zero(const struct group *group, const struct cpus *cpus,
                        const struct variant_event *listed,
                        const struct event *event) {
  const struct perf_event_attr *attr = &event->attrs[0];

  return event->kind == PMU_KERNEL || listed->rare || attr->exclude_user ||
         attr->exclude_host || (attr->type == PERF_TYPE_RAW && !attr->config) ||
         (!group->built_in && !cpus->model.may_be_vm);
}

static int resolve_events(struct layout *layout, const struct group *group,
                          const struct variant *variant,
                          const struct cpus *cpus, struct error *error) {
  const char *uncore = NULL, *other = NULL;

  *layout = (struct layout){.variant = variant, .pmus = ~0U};
  for (size_t i = 0; i < variant->nr_events; i++) {
    const char *name = variant->events[i].event;
    struct event *event = &layout->events[i];

    int status = event_resolve(cpus, name, event, error);
    if (status < 0)
      return status;
    *(event->kind == PMU_UNCORE ? &uncore : &other) = name;
    layout->pmus &= event->pmus;
    if (is_witness(&variant->events[i], &event->attrs[0]))
      layout->witnesses |= 1U << i;
    if (may_be_zero(group, cpus, &variant->events[i], event))
      layout->may_be_zero |= 1U << i;
    if (event->kind != PMU_KERNEL)
      layout->kind = event->kind;
  }
  if (uncore && other)
    return fail(error, EOPNOTSUPP,
                "\"%s\" is an uncore event, which belongs to no cgroup, and "
                "\"%s\" is not; give each kind a group of its own",
                uncore, other);
  if (!layout->pmus)
    return fail(error, EOPNOTSUPP,
                "its events are for different kinds of core; give each kind a "
                "group of its own");
  return check_accounts(layout, error);
}

static int try(const struct layout *layout, const struct cpus *cpus,
               unsigned events, enum trial trial) {
  struct event_set set;
  int status = set_init(&set, cpus, layout->events, events, layout->pmus);

  return status < 0 ? status : probe_set(&set, cpus, trial);
}

/* In their order, as many to a set as fit beside the first event. */
static bool split(struct layout *layout, const struct cpus *cpus,
                  enum trial trial) {
  unsigned *set = layout->sets;

  *set = 1;
  for (size_t i = 1; i < layout->variant->nr_events; i++) {
    unsigned event = 1U << i;

    if (try(layout, cpus, *set | event, trial) < 0) {
      if (*set == 1 || ++set == layout->sets + LAYOUT_MAX_SETS ||
          try(layout, cpus, 1 | event, trial) < 0)
        return false;
      *set = 1;
    }
    *set |= event;
  }
  layout->nr_sets = (size_t)(set - layout->sets) + 1;
  return true;
}

static int fail_too_large(const struct layout *layout, const struct cpus *cpus,
                          enum trial trial, struct error *error) {
  struct probe fewest = {.free = SIZE_MAX}, probe;
  unsigned untried = trial == TRIAL_RUN ? layout->pmus : 0;

  ARRAY_FOREACH (cpu, &cpus->online) {
    if (untried >> cpu->pmu & 1 && probe_counters(cpu, &probe) == 0 &&
        probe.free < fewest.free)
      fewest = probe;
    untried &= ~(1U << cpu->pmu);
  }
  if (!fewest.present)
    return fail(error, E2BIG,
                "its %zu events cannot be on the PMU together; split it",
                layout->variant->nr_events);
  return fail(error, E2BIG,
              "its %zu events cannot be on the PMU together, where %zu of %zu "
              "general counters are free; split it",
              layout->variant->nr_events, fewest.free, fewest.present);
}

static int fit(struct layout *layout, const struct cpus *cpus, enum trial trial,
               struct error *error) {
  const struct variant *variant = layout->variant;
  unsigned all = (1U << variant->nr_events) - 1;

  if (layout->kind == PMU_UNCORE)
    return uncore_check(layout, cpus, error);
  if (layout->kind == PMU_CORE && cpus->nr_pmus == 0)
    return cpus_fail_without_pmu(error);
  if (layout->kind == PMU_KERNEL && try(layout, cpus, all, TRIAL_OPEN) == 0) {
    layout->sets[0] = all; /* tracepoints are slow to close, so once will do */
    layout->nr_sets = 1;
    return 0;
  }
  for (size_t i = 0; i < variant->nr_events; i++) {
    int status =
        try(layout, cpus, layout->accounted ? all : 1U << i, TRIAL_OPEN);
    int about_us = perf_explain(cpus->host, status, error);

    if (status < 0)
      return about_us < 0
                 ? about_us
                 : fail(error, EOPNOTSUPP, "this CPU cannot count \"%s\" (%s)",
                        variant->events[i].event, strerror(-status));
  }

  /* If others hold nearly every counter, they may yet let go. */
  if (variant->splits && !layout->accounted &&
      (split(layout, cpus, trial) || split(layout, cpus, TRIAL_OPEN)))
    return 0;
  layout->sets[0] = all;
  layout->nr_sets = 1;
  return try(layout, cpus, all, TRIAL_OPEN) < 0
             ? fail_too_large(layout, cpus, trial, error)
             : 0;
}

/*
 * If every variant fails, tells the host's own failure, or that of the variant
 * that got furthest. If the only ones that open give impossible counts, takes
 * the first of them: its values are withheld for as long as that lasts.
 */
static int choose(struct layout *layout, const struct group *group,
                  const struct cpus *cpus, const enum trial *trial,
                  struct error *error) {
  struct layout doubtful = {0};
  bool any_resolved = false;
  int result = 0;

  ARRAY_FOREACH (variant, &group->variants) {
    enum verdict verdict = COUNTS_POSSIBLE;
    struct error cause;

    if (!variant_suits(*variant, cpus->model.name, cpus->model.smt))
      continue;
    int status = resolve_events(layout, group, *variant, cpus, &cause);
    bool furthest = status == 0 && !any_resolved;
    any_resolved |= status == 0;
    if (status == 0 && trial)
      status = fit(layout, cpus, *trial, &cause);
    if (status == 0 && trial && *trial == TRIAL_RUN)
      verdict = trial_count(layout, cpus);
    if (verdict == SHARES_ARE_SLOTS)
      status = fail(&cause, EOPNOTSUPP,
                    "each topdown-* event reads the same as \"slots\", as in a "
                    "VM that has no PERF_METRICS register; count r01a4, r02a4 "
                    "and the like in their place");
    if (verdict == COUNTS_IMPOSSIBLE && !doubtful.variant)
      doubtful = *layout;
    if (status == 0 && verdict == COUNTS_POSSIBLE)
      return 0;
    if (status < 0 &&
        (result == 0 || furthest || status == -ENODEV || status == -EACCES)) {
      result = status;
      *error = cause;
    }
  }
  if (doubtful.variant) {
    *layout = doubtful;
    return 0;
  }
  if (result < 0)
    return result;
  if (cpus->nr_pmus == 0)
    return cpus_fail_without_pmu(error);
  return fail(error, EOPNOTSUPP,
              "it has no variant for this CPU (%s); a GroupFile can add one",
              cpus->model.name);
}

int layout_resolve(struct layout *layout, const struct group *group,
                   const struct cpus *cpus, struct error *error) {
  return choose(layout, group, cpus, NULL, error);
}

int layout_choose(struct layout *layout, const struct group *group,
                  const struct cpus *cpus, enum trial trial,
                  struct error *error) {
  return choose(layout, group, cpus, &trial, error);
}

void layout_exclude_guests(struct layout *layout) {
  for (size_t e = 0; e < GROUP_MAX_EVENTS; e++)
    for (size_t p = 0; layout->events[e].kind == PMU_CORE && p < CPUS_MAX_PMUS;
         p++)
      layout->events[e].attrs[p].exclude_guest = true;
  layout->witnesses = 0; /* a VM's cgroup may now count next to nothing */
}

void layout_set(const struct layout *layout, const struct cpus *cpus,
                size_t index, struct event_set *ret) {
  set_init(ret, cpus, layout->events, layout->sets[index], layout->pmus);
}
