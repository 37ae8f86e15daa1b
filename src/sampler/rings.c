// SPDX-License-Identifier: MIT
#include "sampler/rings.h"

#include "base/clock.h"
#include "base/fd.h"
#include "counters/perf.h"
#include "sampler/budget.h"

#include <stdalign.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_RING_BYTES ((size_t)8 << 20)
#define MIN_RING_BYTES ((size_t)128 << 10)

#define FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, from Linux 6.0 */

struct ring {
  struct perf_event_mmap_page *page;
  size_t size; /* of the data, a power of 2 */
  bool is_news;
  int fd;

  /* During a read. */
  uint64_t head, time;
};

struct rings {
  ARRAY(struct ring) all;
  ARRAY(struct pollfd) pollfds;
  ARRAY(struct ring *) waiting;
  ARRAY(int) sampling, news; /* the events */
  uint64_t fields;
  struct ring_totals told; /* by records */
  alignas(8) char unwrapped[UINT16_MAX + 1];
};

static size_t page_size(void) {
  return (size_t)sysconf(_SC_PAGESIZE);
}

void rings_close(struct rings *rings) {
  if (!rings)
    return;
  ARRAY_FOREACH (ring, &rings->all)
    munmap(ring->page, page_size() + ring->size);
  ARRAY_FOREACH (fd, &rings->sampling)
    fd_drop(fd);
  ARRAY_FOREACH (fd, &rings->news)
    fd_drop(fd);
  free(rings->all.items);
  free(rings->pollfds.items);
  free(rings->waiting.items);
  free(rings->sampling.items);
  free(rings->news.items);
  free(rings);
}

/* Without CAP_IPC_LOCK, it settles for what may be locked. */
static int map_ring(struct rings *rings, struct ring ring) {
  if (array_reserve(&rings->all, 1) < 0 ||
      array_reserve(&rings->waiting, rings->all.count + 1) < 0 ||
      array_push(&rings->pollfds,
                 (struct pollfd){.fd = ring.fd, .events = POLLIN}) < 0)
    return -ENOMEM;
  for (; ring.size >= MIN_RING_BYTES; ring.size /= 2) {
    ring.page = mmap(NULL, page_size() + ring.size, PROT_READ | PROT_WRITE,
                     MAP_SHARED, ring.fd, 0);
    if (ring.page != MAP_FAILED)
      return array_push(&rings->all, ring);
  }
  return errno == EPERM ? -ENOBUFS : -errno;
}

/* The first event of a kind on a CPU gets the ring, and the others share it. */
static int add_event(struct rings *rings, struct perf_event_attr attr, int cpu,
                     int cgroup, struct ring *ring) {
  attr.disabled = attr.sample_id_all = attr.use_clockid = attr.watermark = 1;
  attr.clockid = CLOCK_MONOTONIC;
  attr.wakeup_watermark = ring->is_news ? 1 : (uint32_t)ring->size / 4;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
                     PERF_FORMAT_TOTAL_TIME_RUNNING | FORMAT_LOST;

  int fd = perf_open(&attr, cpu, cgroup, -1);
  if (fd == -EINVAL) {
    attr.read_format &= ~FORMAT_LOST;
    fd = perf_open(&attr, cpu, cgroup, -1);
  }
  if (fd < 0)
    return fd;
  if ((ring->is_news ? array_push(&rings->news, fd)
                     : array_push(&rings->sampling, fd)) < 0) {
    fd_drop(&fd);
    return -ENOMEM;
  }
  if (ring->fd >= 0)
    return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ? -errno : 0;
  ring->fd = fd;
  return map_ring(rings, *ring);
}

static int unless_removed(const struct subject_cgroup *cgroup, int status) {
  return status == -ENOENT &&
                 faccessat(cgroup->dir, "cgroup.procs", F_OK, 0) < 0
             ? 0
             : status;
}

/* Without a subject, for all that runs on the CPU. */
static int add_ring(struct rings *rings, const struct subject *subject,
                    const struct perf_event_attr *attr, int cpu,
                    struct ring ring) {
  int status = 0;

  if (!subject)
    return add_event(rings, *attr, cpu, -1, &ring);
  ARRAY_FOREACH (cgroup, &subject->cgroups)
    if (status == 0 && cgroup->dir >= 0)
      status = unless_removed(cgroup,
                              add_event(rings, *attr, cpu, cgroup->dir, &ring));
  return status;
}

/* Samples from a cgroup that perf cannot tell apart would bear another's id. */
static int check_cgroups(const struct subject *subject, int cpu) {
  int status = 0;

  ARRAY_FOREACH (cgroup, &subject->cgroups) {
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = 1};

    if (status == 0 && cgroup->dir >= 0) {
      int fd = perf_open(&attr, cpu, cgroup->dir, -1);

      status = unless_removed(cgroup, MIN(fd, 0));
      fd_drop(&fd);
    }
  }
  return status;
}

static int start(const int *fds, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (ioctl(fds[i], PERF_EVENT_IOC_ENABLE, 0) < 0)
      return -errno;
  return 0;
}

static size_t news_size(size_t for_samples) {
  return MAX(for_samples / 16, MIN_RING_BYTES);
}

int rings_open(const struct subject *subject, const struct cpus *cpus,
               const struct trigger *trigger, struct rings **ret) {
  const struct perf_event_attr news = {
      .type = PERF_TYPE_SOFTWARE,
      .config = PERF_COUNT_SW_DUMMY,
      .sample_type = RECORD_ID_FIELDS,
      .mmap = 1,
      .mmap2 = 1,
      .comm = 1,
      .comm_exec = 1,
      .task = 1,
      .cgroup = !!(trigger->attrs[0].sample_type & PERF_SAMPLE_CGROUP)};
  struct rings *rings = calloc(1, sizeof(*rings));
  size_t size = MAX_RING_BYTES;
  int status = 0;

  if (!rings)
    return -ENOMEM;
  while (size > MIN_RING_BYTES &&
         (size + news_size(size)) * cpus->online.count > BUDGET_RINGS)
    size /= 2;
  rings->fields = trigger->attrs[0].sample_type;

  if (trigger->host_wide) {
    status = check_cgroups(subject, cpus->online.items[0].id);
    subject = NULL;
  }
  ARRAY_FOREACH (cpu, &cpus->online) {
    if (status == 0)
      status = add_ring(
          rings, subject, &news, cpu->id,
          (struct ring){.fd = -1, .is_news = true, .size = news_size(size)});
    if (status == 0 && trigger->pmus & 1U << cpu->pmu)
      status = add_ring(rings, subject, &trigger->attrs[cpu->pmu], cpu->id,
                        (struct ring){.fd = -1, .size = size});
  }
  if (status == 0)
    status = start(rings->news.items, rings->news.count);
  if (status == 0)
    status = start(rings->sampling.items, rings->sampling.count);
  if (status < 0) {
    rings_close(rings);
    return status;
  }
  *ret = rings;
  return 0;
}

size_t rings_bytes(const struct rings *rings) {
  size_t bytes = 0;

  ARRAY_FOREACH (ring, &rings->all)
    bytes += page_size() + ring->size;
  return bytes;
}

const struct pollfd *rings_pollfds(const struct rings *rings,
                                   size_t *ret_count) {
  *ret_count = rings->pollfds.count;
  return rings->pollfds.items;
}

/*
 * What lies so far past the tail. Records are aligned, so 8 bytes never wrap.
 */
static const void *ring_at(const struct ring *ring, size_t distance) {
  return (const char *)ring->page + ring->page->data_offset +
         ((ring->page->data_tail + distance) & (ring->size - 1));
}

/* Whether its next record is due; if so, sets its time. */
static bool ring_peek(struct ring *ring, uint64_t until) {
  if (ring->page->data_tail >= ring->head)
    return false;
  ring->time =
      *(const uint64_t *)ring_at(ring, record_time_offset(ring_at(ring, 0)));
  return ring->time < until;
}

static int ring_take(struct rings *rings, struct ring *ring,
                     record_visitor *visit, void *data) {
  const struct perf_event_header *header = ring_at(ring, 0);
  size_t size = header->size,
         before_end = ring->size - (ring->page->data_tail & (ring->size - 1));
  const void *bytes = header;
  struct record record;

  if (size > before_end) {
    bytes = memcpy(rings->unwrapped, header, before_end);
    memcpy(rings->unwrapped + before_end, ring_at(ring, before_end),
           size - before_end);
  }

  int status = record_parse(bytes, size, rings->fields, &record);
  if (status < 0)
    return status;
  if (record.type == PERF_RECORD_LOST)
    *(ring->is_news ? &rings->told.lost_news : &rings->told.lost_samples) +=
        record.lost;
  rings->told.throttled += record.type == PERF_RECORD_THROTTLE;
  if (ring->is_news || record.type == PERF_RECORD_SAMPLE)
    status = visit(data, &record);
  __atomic_store_n(&ring->page->data_tail, ring->page->data_tail + size,
                   __ATOMIC_RELEASE);
  return status;
}

/*
 * `until` was read before the heads are. So whatever led to a record from
 * before then, such as the mapping of its code on another CPU, is already in a
 * ring.
 */
int rings_read(struct rings *rings, uint64_t until, record_visitor *visit,
               void *data) {
  struct ring **waiting = rings->waiting.items;
  size_t count = 0;
  int status = 0;

  ARRAY_FOREACH (ring, &rings->all) {
    ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    if (ring_peek(ring, until))
      waiting[count++] = ring;
  }
  while (status == 0 && count) {
    size_t first = 0;

    for (size_t i = 1; i < count; i++)
      if (waiting[i]->time < waiting[first]->time)
        first = i;
    status = ring_take(rings, waiting[first], visit, data);
    if (!ring_peek(waiting[first], until))
      waiting[first] = waiting[--count];
  }
  return status;
}

static struct ring_totals read_events(const int *fds, size_t count) {
  struct ring_totals totals = {0};

  for (size_t i = 0; i < count; i++) {
    struct {
      uint64_t events, enabled, running, lost;
    } reading = {0};

    if (read(fds[i], &reading, sizeof(reading)) < 0)
      continue;
    totals.events += reading.events;
    totals.enabled += reading.enabled;
    totals.running += reading.running;
    totals.lost_samples += reading.lost;
  }
  return totals;
}

/* A LOST record comes only with the next sample, and there may be none. */
struct ring_totals rings_totals(const struct rings *rings) {
  struct ring_totals totals =
      read_events(rings->sampling.items, rings->sampling.count);
  uint64_t lost_news =
      read_events(rings->news.items, rings->news.count).lost_samples;

  totals.lost_samples = MAX(totals.lost_samples, rings->told.lost_samples);
  totals.lost_news = MAX(lost_news, rings->told.lost_news);
  totals.throttled = rings->told.throttled;
  return totals;
}
