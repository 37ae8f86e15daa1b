// SPDX-License-Identifier: MIT
#include "counters/probe.h"

#include "base/clock.h"
#include "counters/set.h"

/* Long enough for many turns, if others' events take turns with ours. */
#define MAX_WAIT (200 * NS_PER_MS)

/* Returns 1 if the set ran, 0 if it did not, or why it did not open. */
static int runs(const struct event_set *set, const struct cpus *cpus,
                const struct cpu *cpu) {
  const struct timespec pause = clock_timespec(NS_PER_MS);
  uint64_t deadline = clock_now() + MAX_WAIT;
  struct reading reading = {0};
  int fds[GROUP_MAX_EVENTS];

  int status = set_open(set, cpus, cpu, -1, fds);
  while (status == 0 && !reading.running && clock_now() < deadline) {
    nanosleep(&pause, NULL);
    status = set_read(set, fds[0], &reading);
  }
  set_close(set, fds);
  return status < 0 ? status : reading.running > 0;
}

static int probe_with(uint64_t event, const struct cpus *cpus,
                      const struct cpu *cpu, struct probe *ret) {
  struct event_set set = {0};
  int status = 0;

  *ret = (struct probe){0};
  while (status >= 0 && set.size < GROUP_MAX_EVENTS) {
    set.attrs[set.size++] =
        (struct perf_event_attr){.type = PERF_TYPE_HARDWARE, .config = event};
    status = runs(&set, cpus, cpu);
    ret->present += status >= 0;
    ret->free += status > 0;
  }
  return ret->present ? 0 : status;
}

/* Mispredictions have no fixed counter, so they need a general one each. */
int probe_counters(const struct cpus *cpus, const struct cpu *cpu,
                   struct probe *ret) {
  int status = probe_with(PERF_COUNT_HW_BRANCH_MISSES, cpus, cpu, ret);

  return status == -ENOENT
             ? probe_with(PERF_COUNT_HW_INSTRUCTIONS, cpus, cpu, ret)
             : status;
}
