// SPDX-License-Identifier: MIT
#include "counters/perf.h"

#include "base/confinement.h"
#include "base/fd.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int perf_open(struct perf_event_attr *attr, int cpu, int cgroup, int leader) {
  unsigned long flags =
      PERF_FLAG_FD_CLOEXEC | (cgroup >= 0 ? PERF_FLAG_PID_CGROUP : 0);
  int pid = cpu == PERF_OWN_THREAD ? 0 : cgroup;

  attr->size = sizeof(*attr);
  return fd_keep(
      (int)syscall(SYS_perf_event_open, attr, pid, cpu, leader, flags));
}

void perf_close_group(int *fds, size_t size) {
  while (size > 0)
    fd_drop(&fds[--size]);
}

int perf_open_group(const struct perf_event_attr *attrs, size_t size, int cpu,
                    int cgroup, int *ret_fds) {
  int status = 0;

  for (size_t i = 0; i < size; i++)
    ret_fds[i] = -1;
  for (size_t i = 0; i < size && status >= 0; i++) {
    struct perf_event_attr attr = attrs[i];

    attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED |
                       PERF_FORMAT_TOTAL_TIME_RUNNING;
    /* Siblings that join a running cpu-clock leader would read 0 for ever. */
    attr.disabled = i == 0;
    status = ret_fds[i] = perf_open(&attr, cpu, cgroup, ret_fds[0]);
  }
  if (status >= 0)
    return 0;
  perf_close_group(ret_fds, size);
  return status;
}

int perf_start_group(int *fds, size_t size) {
  int status = ioctl(fds[0], PERF_EVENT_IOC_ENABLE, 0) < 0 ? -errno : 0;

  if (status < 0)
    perf_close_group(fds, size);
  return status;
}

int perf_read_group(const int *fds, size_t size, struct reading *last,
                    struct reading *ret) {
  struct {
    uint64_t size;
    struct reading now;
  } answer;
  const struct reading *now = &answer.now;

  ssize_t length = read(fds[0], &answer, sizeof(answer));
  if (length < 0)
    return -errno;
  /* A group is broken up when its CPU goes offline. */
  if (length == 0 || answer.size != size)
    return -ENODEV;

  bool fell = now->enabled < last->enabled || now->running < last->running;
  ret->enabled = now->enabled - last->enabled;
  ret->running = now->running - last->running;
  last->enabled = now->enabled;
  last->running = now->running;
  for (size_t i = 0; i < size; i++) {
    fell |= now->counts[i] < last->counts[i];
    ret->counts[i] = now->counts[i] - last->counts[i];
    last->counts[i] = now->counts[i];
  }
  return fell ? -ERANGE : 0;
}

int perf_explain(const struct host *host, int status, struct error *error) {
  bool refused = status == -EACCES || status == -EPERM;

  if (refused && confinement_explain(host, "count", error) < 0)
    return -EACCES;
  if (refused)
    return fail(error, EACCES,
                "not allowed to count; run as root, or with CAP_PERFMON "
                "(CAP_SYS_ADMIN where kernel.perf_event_paranoid is 3)");
  if (status == -EMFILE)
    return fail(error, EMFILE, "out of descriptors; raise LimitNOFILE");
  return 0;
}
