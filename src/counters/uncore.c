// SPDX-License-Identifier: MIT
#include "counters/uncore.h"

#include <math.h>
#include <string.h>

/* Those of the group's events that one PMU has, on one socket. */
struct uncore_box {
  size_t socket; /* an index into the sums */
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

static int open_boxes(struct uncore *uncore, const struct cpus *cpus,
                      const struct pmu *pmu, struct error *error) {
  const struct layout *layout = uncore->layout;
  struct perf_event_attr attrs[GROUP_MAX_EVENTS];
  struct uncore_box box = {0};
  bool readers[CPUS_MAX];

  for (size_t i = 0; i < layout->variant->nr_events; i++) {
    if (pmu_answers_to(pmu, layout->events[i].boxes)) {
      attrs[box.size] = layout->events[i].attrs[0];
      attrs[box.size++].type = pmu->type;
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
    status = array_reserve(&uncore->boxes, 1);
    if (status == 0)
      status = find_socket(uncore, cpus, cpu, &box.socket);
    if (status == 0)
      status = perf_open_group(attrs, box.size, cpu, -1, box.fds);
    if (status == 0)
      uncore->boxes.items[uncore->boxes.count++] = box;
  }

  int about_us = perf_explain(status, error);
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
