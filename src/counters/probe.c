// SPDX-License-Identifier: MIT
#include "counters/probe.h"

#include "base/clock.h"

/* Long enough for many turns, if others' events take turns with ours. */
#define MAX_WAIT (200 * NS_PER_MS)
#define SPIN (200 * NS_PER_US)
#define SEVERAL_TURNS (25 * NS_PER_MS)

/* A probe must not keep a KVM guest from getting the PMU: see cpus.h. */
static struct perf_event_attr generic_event(uint64_t config) {
  return (struct perf_event_attr){
      .type = PERF_TYPE_HARDWARE, .config = config, .exclude_guest = true};
}

static int try_group(const struct perf_event_attr *attrs, size_t size,
                     const struct cpu *cpu, enum trial trial) {
  const struct timespec pause = clock_timespec(NS_PER_MS);
  struct reading total = {0}, gained;
  int fds[GROUP_MAX_EVENTS];

  int status = perf_open_group(attrs, size, cpu->id, -1, fds);
  if (status == 0 && trial == TRIAL_RUN)
    status = perf_start_group(fds, size);

  uint64_t deadline = clock_now() + MAX_WAIT;
  while (status == 0 && trial == TRIAL_RUN) {
    bool late = clock_now() > deadline;

    status = perf_read_group(fds, size, &total, &gained);
    if (status < 0 || total.running > 0)
      break;
    status = late ? -EBUSY : 0;
    nanosleep(&pause, NULL);
  }
  perf_close_group(fds, size);
  return status;
}

int probe_set(const struct event_set *set, const struct cpus *cpus,
              enum trial trial) {
  unsigned untried = set->pmus;
  int status = 0;

  ARRAY_FOREACH (cpu, &cpus->online) {
    if (status == 0 && untried >> cpu->pmu & 1)
      status = try_group(set->attrs[cpu->pmu], set->nr_opened, cpu, trial);
    untried &= ~(1U << cpu->pmu);
  }
  return status;
}

bool probe_fit_together(const struct event_set *sets, size_t count,
                        const struct cpu *cpu) {
  const struct timespec pause = clock_timespec(SEVERAL_TURNS);
  struct reading total = {0}, gained;
  int fds[GROUP_MAX_EVENTS];

  /* Each call holds one set open while the next call tries the rest. */
  if (count == 0)
    return nanosleep(&pause, NULL) == 0;
  if (set_open(sets, cpu, -1, fds) < 0)
    return false;

  bool fit =
      probe_fit_together(sets + 1, count - 1, cpu) &&
      perf_read_group(fds, sets->nr_opened, &total, &gained) == 0 &&
      (double)total.running >= TALLY_ALWAYS_RUNNING * (double)total.enabled;
  perf_close_group(fds, sets->nr_opened);
  return fit;
}

static int probe_with(uint64_t event, const struct cpu *cpu,
                      struct probe *ret) {
  struct perf_event_attr attrs[GROUP_MAX_EVENTS];
  int status = 0;

  *ret = (struct probe){0};
  while (ret->present < GROUP_MAX_EVENTS) {
    bool all_ran = ret->free == ret->present;

    attrs[ret->present] = generic_event(event);
    status = try_group(attrs, ret->present + 1, cpu,
                       all_ran ? TRIAL_RUN : TRIAL_OPEN);
    if (status < 0 && status != -EBUSY)
      break;
    ret->present++;
    ret->free += all_ran && status == 0;
  }
  return ret->present ? 0 : status;
}

/* Mispredictions have no fixed counter, so they need a general one each. */
int probe_counters(const struct cpu *cpu, struct probe *ret) {
  int status = probe_with(PERF_COUNT_HW_BRANCH_MISSES, cpu, ret);

  return status == -ENOENT ? probe_with(PERF_COUNT_HW_INSTRUCTIONS, cpu, ret)
                           : status;
}

/* Spins until the events have run for `wanted` ns, or `patience` has passed. */
static int count_own_spin(const struct perf_event_attr *attrs, size_t size,
                          uint64_t wanted, uint64_t patience,
                          struct reading *ret) {
  int fds[GROUP_MAX_EVENTS];
  struct reading gained;

  *ret = (struct reading){0};
  int status = perf_open_group(attrs, size, PERF_OWN_THREAD, -1, fds);
  if (status == 0)
    status = perf_start_group(fds, size);
  for (uint64_t began = clock_now(); status == 0 && ret->running < wanted;) {
    uint64_t now = clock_now(), end = now + SPIN;

    while (now < end)
      now = clock_now();
    status = perf_read_group(fds, size, ret, &gained);
    if (status == 0 && ret->running < wanted && now - began >= patience)
      status = -EBUSY;
  }
  perf_close_group(fds, size);
  return status;
}

int probe_own_thread(const struct event_set *set, struct reading *ret) {
  return count_own_spin(set->attrs[__builtin_ctz(set->pmus)], set->nr_opened,
                        NS_PER_MS, SEVERAL_TURNS, ret);
}

bool probe_counts_nothing(void) {
  const struct perf_event_attr attr = generic_event(PERF_COUNT_HW_INSTRUCTIONS);
  struct reading total;

  return count_own_spin(&attr, 1, SPIN / 2, 0, &total) == 0 &&
         !probe_is_plausible((double)total.counts[0], (double)total.running);
}
