// SPDX-License-Identifier: MIT
#include "counters/uncore.h"

#include <math.h>
#include <string.h>

/*
 * AMD's memory controllers stop at 2^48 and do not wrap, which some kernels do
 * not allow for. Opening an event sets its counter back to 0.
 */
#define REOPEN_AT (UINT64_C(1) << 46)

/* Those of the group's events that one PMU has, on one socket. */
struct uncore_box {
  size_t socket; /* an index into the sums */
  uint32_t type;
  int cpu;
  unsigned events;
  size_t size;
  int fds[GROUP_MAX_EVENTS];
  struct reading last;
};

void uncore_close(struct uncore *uncore) {
  ARRAY_FOREACH (box, &uncore->boxes)
    perf_close_group(box->fds, box->size);
  free(uncore->boxes.items);
  free(uncore->sockets.items);
  *uncore = (struct uncore){.layout = uncore->layout};
}

static int find_socket(struct uncore *uncore, const struct cpus *cpus, int cpu,
                       size_t *ret) {
  int socket = cpus_socket_of(cpus, cpu);

  for (*ret = 0; *ret < uncore->sockets.count; ++*ret)
    if (uncore->sockets.items[*ret].socket == socket)
      return 0;
  return socket < 0 ? socket
                    : array_push(&uncore->sockets,
                                 (struct uncore_sum){.socket = socket});
}

static int open_box(const struct layout *layout, struct uncore_box *box) {
  struct perf_event_attr attrs[GROUP_MAX_EVENTS], *attr = attrs;

  for (unsigned events = box->events; events; events &= events - 1, attr++) {
    *attr = layout->events[__builtin_ctz(events)].attrs[0];
    attr->type = box->type;
  }
  box->last = (struct reading){0};
  return perf_open_group(attrs, box->size, box->cpu, -1, box->fds);
}

static int open_boxes(struct uncore *uncore, const struct cpus *cpus,
                      const struct pmu *pmu, struct error *error) {
  const struct layout *layout = uncore->layout;
  struct uncore_box box = {.type = pmu->type};
  bool readers[CPUS_MAX];

  for (size_t i = 0; i < layout->variant->nr_events; i++) {
    if (pmu_answers_to(pmu, layout->events[i].boxes)) {
      box.size++;
      box.events |= 1U << i;
    }
  }
  if (box.size == 0)
    return 0;

  int status = pmu_cpus(cpus->host, pmu, readers);
  for (int cpu = 0; status == 0 && cpu < CPUS_MAX; cpu++) {
    if (!readers[cpu])
      continue;
    if (cpus->ignored && cpus->ignored[cpu])
      return fail(error, EOPNOTSUPP,
                  "the kernel reads %s on CPU %d, which is in IgnoreCPUs",
                  pmu->name, cpu);
    box.cpu = cpu;
    status = array_reserve(&uncore->boxes, 1);
    if (status == 0)
      status = find_socket(uncore, cpus, cpu, &box.socket);
    if (status == 0)
      status = open_box(layout, &box);
    if (status == 0)
      uncore->boxes.items[uncore->boxes.count++] = box;
  }

  int about_us = perf_explain(cpus->host, status, error);
  if (status == 0 || about_us < 0)
    return about_us;
  return fail(error, EOPNOTSUPP, "%s cannot count its %zu events together (%s)",
              pmu->name, box.size, strerror(-status));
}

static int open_stopped(struct uncore *uncore, const struct cpus *cpus,
                        struct error *error) {
  int status = 0;

  ARRAY_FOREACH (pmu, &cpus->devices)
    if (status == 0 && pmu->kind == PMU_UNCORE)
      status = open_boxes(uncore, cpus, pmu, error);
  if (status == 0 && uncore->boxes.count == 0)
    return fail(error, EOPNOTSUPP, "its PMU is on no CPU that is online");
  return status;
}

int uncore_check(const struct layout *layout, const struct cpus *cpus,
                 struct error *error) {
  struct uncore uncore = {.layout = layout};
  int status = open_stopped(&uncore, cpus, error);

  uncore_close(&uncore);
  return status;
}

int uncore_open(struct uncore *uncore, const struct cpus *cpus,
                struct error *error) {
  int status = open_stopped(uncore, cpus, error);

  ARRAY_FOREACH (box, &uncore->boxes)
    if (status == 0 && (status = perf_start_group(box->fds, box->size)) < 0)
      fail_errno(error, status);
  if (status < 0)
    uncore_close(uncore);
  return status;
}

static void add_box(struct uncore_sum *sum, const struct layout *layout,
                    const struct uncore_box *box,
                    const struct estimate *estimate) {
  const double *count = estimate->counts;

  /* It was opened or read a little after the interval's ends. */
  double stretch =
      estimate->idle ? 0 : 1e9 * sum->counts.seconds / estimate->enabled;

  sum->whole &= estimate->usable && !estimate->idle;
  if (isnan(estimate->running) || estimate->running < sum->running)
    sum->running = estimate->running;
  sum->counts.units += box->events & 1;
  for (unsigned events = box->events; events; events &= events - 1) {
    int e = __builtin_ctz(events);

    sum->counts.of[e] += *count++ * stretch * layout->events[e].scale;
    sum->counts.aligned[e] = sum->counts.of[e];
  }
}

static void clear(struct uncore_sum *sum, double seconds) {
  *sum = (struct uncore_sum){.socket = sum->socket,
                             .whole = true,
                             .running = 1,
                             .counts.seconds = seconds};
}

static int reopen_if_full(const struct layout *layout, struct uncore_box *box) {
  bool full = box->fds[0] < 0; /* the last attempt has failed */

  for (size_t i = 0; i < box->size; i++)
    full |= box->last.counts[i] >= REOPEN_AT;
  if (!full)
    return 0;
  perf_close_group(box->fds, box->size);

  int status = open_box(layout, box);
  return status < 0 ? status : perf_start_group(box->fds, box->size);
}

int uncore_read(struct uncore *uncore, double seconds) {
  int result = 0;

  clear(&uncore->total, seconds);
  ARRAY_FOREACH (sum, &uncore->sockets)
    clear(sum, seconds);
  ARRAY_FOREACH (box, &uncore->boxes) {
    struct tally tally = {0};
    struct estimate estimate;
    struct reading gained;

    int status = perf_read_group(box->fds, box->size, &box->last, &gained);
    int reopened = reopen_if_full(uncore->layout, box);
    status = status < 0 ? status : reopened;
    if (status < 0)
      result = status;
    else
      tally_add(&tally, &gained, box->size);
    tally_estimate(&tally, 1, box->size, &estimate);
    add_box(&uncore->total, uncore->layout, box, &estimate);
    add_box(&uncore->sockets.items[box->socket], uncore->layout, box,
            &estimate);
  }
  return result;
}
