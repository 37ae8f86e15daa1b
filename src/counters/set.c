// SPDX-License-Identifier: MIT
#include "counters/set.h"

#include "base/fd.h"
#include "counters/event.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int perf_open(struct perf_event_attr *attr, int cpu, int cgroup, int leader) {
  unsigned long flags =
      PERF_FLAG_FD_CLOEXEC | (cgroup >= 0 ? PERF_FLAG_PID_CGROUP : 0);

  attr->size = sizeof(*attr);
  return fd_keep(
      (int)syscall(SYS_perf_event_open, attr, cgroup, cpu, leader, flags));
}

void set_close(const struct event_set *set, int *fds) {
  for (size_t i = set->size; i-- > 0;)
    fd_drop(&fds[i]);
}

int set_open(const struct event_set *set, const struct cpus *cpus,
             const struct cpu *cpu, int cgroup, int *ret_fds) {
  int status = 0;

  for (size_t i = 0; i < set->size; i++)
    ret_fds[i] = -1;
  for (size_t i = 0; i < set->size && status >= 0; i++) {
    struct perf_event_attr attr = set->attrs[i];

    if (attr.type == PERF_TYPE_RAW && cpus->nr_pmus > 1)
      attr.type = cpus->pmus[cpu->pmu].type;
    attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED |
                       PERF_FORMAT_TOTAL_TIME_RUNNING;
    /* Siblings that join a running cpu-clock leader would read 0 for ever. */
    attr.disabled = i == 0;
    status = ret_fds[i] = perf_open(&attr, cpu->id, cgroup, ret_fds[0]);
  }
  if (status >= 0)
    status = ioctl(ret_fds[0], PERF_EVENT_IOC_ENABLE, 0) < 0 ? -errno : 0;
  if (status < 0)
    set_close(set, ret_fds);
  return status;
}

int set_read(const struct event_set *set, int leader, struct reading *ret) {
  struct {
    uint64_t size;
    struct reading reading;
  } answer;

  ssize_t length = read(leader, &answer, sizeof(answer));
  if (length < 0)
    return -errno;
  /* A group is broken up when its CPU goes offline. */
  if (length == 0 || answer.size != set->size)
    return -ENODEV;
  *ret = answer.reading;
  return 0;
}

static int try(const struct event_set *set, const struct cpus *cpus,
               const struct cpu *cpu) {
  int fds[GROUP_MAX_EVENTS];
  int status = set_open(set, cpus, cpu, -1, fds);

  set_close(set, fds);
  return status;
}

/* Finds out which event is at fault, or else that they do not fit together. */
static int explain(const struct event_set *set, const struct group *group,
                   const struct cpus *cpus, const struct cpu *cpu, int status,
                   struct error *error) {
  if (status == -EACCES || status == -EPERM)
    return fail(error, EACCES,
                "not allowed to count; run as root, or with CAP_PERFMON "
                "(CAP_SYS_ADMIN where kernel.perf_event_paranoid is 3)");
  if (status == -EMFILE)
    return fail(error, EMFILE, "out of descriptors; raise LimitNOFILE");

  for (size_t i = 0; i < set->size; i++) {
    struct event_set alone = {.size = 1, .attrs = {set->attrs[i]}};
    int refusal = try(&alone, cpus, cpu);

    if (refusal < 0)
      return fail(error, EOPNOTSUPP, "this CPU cannot count \"%s\" (%s)",
                  group->events[i].event, strerror(-refusal));
  }
  return fail(error, E2BIG,
              "its %zu events cannot be on the PMU together (%s); split it",
              set->size, strerror(-status));
}

static int fail_without_pmu(struct error *error) {
  return fail(error, ENODEV,
              "this host has no PMU; in a VM, the hypervisor must provide one");
}

int set_init(struct event_set *set, const struct group *group,
             const struct cpus *cpus, struct error *error) {
  bool tried[CPUS_MAX_PMUS] = {false};

  *set = (struct event_set){.size = group->nr_events, .software = true};
  for (size_t i = 0; i < set->size; i++) {
    int status = event_resolve(group->events[i].event, &set->attrs[i], error);
    if (status < 0)
      return status;
    if (status > 0 && cpus->nr_pmus > 1)
      return fail(error, EOPNOTSUPP,
                  "\"%s\" would count something else on this CPU's other kind "
                  "of core; use a generic name or a raw code",
                  group->events[i].event);
    set->software &= event_is_software(&set->attrs[i]);
  }
  if (!set->software && cpus->nr_pmus == 0)
    return fail_without_pmu(error);

  ARRAY_FOREACH (cpu, &cpus->online) {
    int status = tried[cpu->pmu] ? 0 : try(set, cpus, cpu);
    if (status < 0)
      return explain(set, group, cpus, cpu, status, error);
    tried[cpu->pmu] = true;
  }
  return 0;
}
