// SPDX-License-Identifier: MIT
/* perf events that count the scripted tasks. machine.h gives the rates. */
#include "replay/kernel/internal.h"

#include <math.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#define MAX_EVENTS 4096
#define CACHE_LINE 64
#define IMC_SATURATES_AT (UINT64_C(1) << 48) /* as AMD's counters do */

static struct event events[MAX_EVENTS];
static size_t nr_events; /* that have ever been opened */

void perf_boot(void) {
  nr_events = 0;
}

struct event *perf_next(struct event *event) {
  for (event = event ? event + 1 : events; event < events + nr_events; event++)
    if (event->object.users)
      return event;
  return NULL;
}

size_t perf_events_open(void) {
  size_t count = 0;

  FOR_EACH_EVENT (event)
    count++;
  return count;
}

struct event *event_of(int fd) {
  struct object *object = object_of(fd);

  return object && object->kind == OBJECT_EVENT ? (struct event *)object : NULL;
}

static bool is_software(const struct event *event, uint64_t config) {
  return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == config;
}

static bool needs_counter(const struct perf_event_attr *attr) {
  return attr->type != PERF_TYPE_SOFTWARE && attr->type != PMU_TYPE_IMC;
}

size_t perf_events_counting_guests(void) {
  size_t count = 0;

  FOR_EACH_EVENT (event)
    count += needs_counter(&event->attr) && !event->attr.exclude_guest;
  return count;
}

uint64_t perf_sampling_started(int cpu) {
  FOR_EACH_EVENT (event)
    if (event->cpu == cpu && event->attr.sample_period)
      return event->started;
  return 0;
}

static unsigned counters_needed(const struct event *leader) {
  unsigned count = 0;

  FOR_EACH_EVENT (event)
    count += event->leader == leader && needs_counter(&event->attr);
  return count;
}

bool event_sees(const struct event *event, int cpu,
                const struct kernel_cgroup *cgroup) {
  return event->cpu == cpu && event->leader->enabled && !event->dead &&
         (!event->cgroup || cgroup_is_within(cgroup, event->cgroup));
}

/* Counting */

static double hardware_rate(const struct event *event, double cpi) {
  double instructions = CYCLES_PER_NS / cpi;

  for (const struct event_rate *rate = machine.rates;
       rate && rate->type + rate->config; rate++)
    if (rate->type == event->attr.type && rate->config == event->attr.config)
      return rate->per_cycle * CYCLES_PER_NS;
  if (event->attr.type != PERF_TYPE_HARDWARE)
    return 0;

  switch (event->attr.config) {
  case PERF_COUNT_HW_CPU_CYCLES:
    return CYCLES_PER_NS;
  case PERF_COUNT_HW_INSTRUCTIONS:
    return instructions;
  case PERF_COUNT_HW_CACHE_REFERENCES:
    return 0.020 * instructions;
  case PERF_COUNT_HW_CACHE_MISSES:
    return 0.005 * instructions;
  default:
    return 0;
  }
}

static double memory_controller_rate(const struct event *event) {
  double share = event->attr.config == IMC_READS    ? 0.75
                 : event->attr.config == IMC_WRITES ? 0.25
                                                    : 0;
  double bytes = 0;

  for (int cpu = 0; cpu < NR_CPUS; cpu++)
    if (socket_of(cpu) == socket_of(event->cpu) && machine.running[cpu]->tid)
      bytes += BYTES_PER_NS;
  return share * bytes / CACHE_LINE;
}

/* What the event counts in one nanosecond. */
static double rate_of(const struct event *event, const struct task *task) {
  if (event->attr.type == PMU_TYPE_IMC)
    return memory_controller_rate(event);
  if (is_software(event, PERF_COUNT_SW_CPU_CLOCK))
    return 1;
  if (!task->tid)
    return 0;
  if (is_software(event, PERF_COUNT_SW_PAGE_FAULTS))
    return 1e-3;
  return machine.pmu_counts_nothing ? 0 : hardware_rate(event, task->cpi);
}

static void count(struct event *event, const struct task *task, uint64_t ns,
                  unsigned percent) {
  uint64_t running = ns * percent / 100;

  event->time_enabled += ns;
  event->time_running += running;
  event->count += (uint64_t)llround(rate_of(event, task) * (double)running);
  if (event->attr.type == PMU_TYPE_IMC)
    event->count = MIN(event->count, IMC_SATURATES_AT);
}

void perf_pass(uint64_t ns) {
  FOR_EACH_EVENT (event) {
    int cpu = event->cpu;

    if (cpu >= 0 && event_sees(event, cpu, machine.running[cpu]->cgroup))
      count(event, machine.running[cpu], ns,
            event->leader->uses_pmu ? machine.pmu_percent[cpu] : 100);
  }
}

uint64_t perf_caller_spins(void) {
  uint64_t spun = 0;

  FOR_EACH_EVENT (event) {
    if (event->cpu < 0 && event->leader->enabled) {
      count(event, &(struct task){.tid = 1, .cpi = 1}, NS_PER_MS, 100);
      spun = event->time_enabled;
    }
  }
  return spun;
}

/* A switch counts for the task that leaves, and a migration for the next. */
void perf_switch(int cpu, const struct task *next) {
  FOR_EACH_EVENT (event) {
    if (is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES))
      event->count += event_sees(event, cpu, machine.running[cpu]->cgroup);
    if (is_software(event, PERF_COUNT_SW_CPU_MIGRATIONS) && next->migrated)
      event->count += event_sees(event, cpu, next->cgroup);
  }
}

void perf_kill_events(int cpu) {
  FOR_EACH_EVENT (event)
    event->dead |= event->cpu == cpu;
}

/* The system calls */

static int check_event(const struct perf_event_attr *attr, int cpu,
                       const struct event *leader) {
  if (machine.perf_errno)
    return -machine.perf_errno;
  if (cpu >= NR_CPUS || (cpu >= 0 && machine.offline[cpu]))
    return -ENODEV;
  if (!needs_counter(attr))
    return 0;
  if (machine.has.no_pmu ||
      (attr->type == PERF_TYPE_HARDWARE &&
       attr->config == PERF_COUNT_HW_STALLED_CYCLES_FRONTEND))
    return -ENOENT;
  if (machine.guest_owns_pmu && !attr->exclude_guest)
    return -EOPNOTSUPP;
  return leader && counters_needed(leader) >= machine.has.counters ? -EINVAL
                                                                   : 0;
}

static struct kernel_cgroup *cgroup_of(int dir) {
  struct stat about;

  assert_int_equal(fstat(dir, &about), 0);
  return cgroup_with_id(about.st_ino);
}

int perf_event_open(const struct perf_event_attr *attr, int cgroup, int cpu,
                    int leader, unsigned long flags) {
  struct event *group = event_of(leader);
  int status = check_event(attr, cpu, group);
  if (status < 0)
    return status;

  /* cgperf must never keep a counter from another tool, or leak one. */
  assert_false(attr->pinned || attr->exclusive);
  assert_true(flags & PERF_FLAG_FD_CLOEXEC);
  assert_true(nr_events < MAX_EVENTS);

  struct event *event = &events[nr_events++];
  *event = (struct event){
      .object.kind = OBJECT_EVENT,
      .attr = *attr,
      .cpu = cpu,
      .cgroup = flags & PERF_FLAG_PID_CGROUP ? cgroup_of(cgroup) : NULL,
      .leader = group ? group : event,
      .output = event,
      .enabled = !attr->disabled};
  event->leader->uses_pmu |= needs_counter(attr);
  return object_attach(&event->object, memfd_create("event", MFD_CLOEXEC));
}

/* A CPU that goes offline breaks up its groups. */
ssize_t perf_read(const struct event *event, uint64_t *ret, size_t size) {
  uint64_t format = event->attr.read_format, words[64];
  bool whole_group = format & PERF_FORMAT_GROUP;
  size_t length = 1;

  words[0] = whole_group ? 0 : event->count;
  if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
    words[length++] = event->time_enabled;
  if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
    words[length++] = event->time_running;
  if (format & PERF_FORMAT_LOST)
    words[length++] = event->lost;
  FOR_EACH_EVENT (member) {
    if (whole_group && member->leader == event &&
        (member == event || !member->dead)) {
      words[length++] = member->count;
      words[0]++;
    }
  }
  if (size < length * sizeof(*words))
    return -ENOSPC;
  memcpy(ret, words, length * sizeof(*words));
  return (ssize_t)(length * sizeof(*words));
}

int perf_ioctl(struct event *event, unsigned long request, int argument) {
  if (request == PERF_EVENT_IOC_ENABLE) {
    event->enabled = true;
    event->started = machine.now;
  } else if (request == PERF_EVENT_IOC_SET_OUTPUT && event_of(argument)) {
    event->output = event_of(argument);
  } else {
    return -EINVAL;
  }
  return 0;
}
