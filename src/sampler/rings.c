// SPDX-License-Identifier: MIT
#include "sampler/rings.h"

#include "base/clock.h"
#include "base/fd.h"
#include "counters/perf.h"

#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* All CPUs share these amounts, within the limits for one. */
#define SAMPLE_BYTES ((size_t)64 << 20)
#define MAX_SAMPLE_BYTES ((size_t)8 << 20)
#define MIN_SAMPLE_BYTES ((size_t)512 << 10)
#define CHANGE_BYTES ((size_t)16 << 20)
#define MAX_CHANGE_BYTES ((size_t)1 << 20)
#define MIN_CHANGE_BYTES ((size_t)64 << 10)
/* Where no more may be locked, a ring shrinks as far as this. */
#define LEAST_RING_BYTES ((size_t)128 << 10)
#define MAX_STAGGER NS_PER_MS
#define FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, from Linux 6.0 */

/*
 * It belongs to an event that counts nothing, so that others can come and go.
 */
struct ring {
  struct perf_event_mmap_page *page;
  size_t size; /* of the data, a power of 2 */
  bool has_changes;
  int cpu, fd;

  /* During a read. */
  uint64_t head, time;
};

/* The sampling events of one cgroup, or of the host: one on each CPU. */
struct attachment {
  uint64_t cgroup; /* its id, or 0 */
  bool is_wanted;
  ARRAY(int) events;
};

struct rings {
  const struct cpus *cpus;
  const struct sampling_event *event;
  ARRAY(struct ring) all;
  ARRAY(struct pollfd) pollfds;
  ARRAY(struct ring *) waiting;
  ARRAY(struct attachment) attachments;
  bool has_checked_cgroups;
  struct ring_totals told;     /* by records */
  struct ring_totals detached; /* by events that have been closed */
  alignas(8) char unwrapped[UINT16_MAX + 1];
};

static size_t page_size(void) {
  return (size_t)sysconf(_SC_PAGESIZE);
}

static void add_reading(struct ring_totals *totals, int event) {
  struct {
    uint64_t events, enabled, running, lost;
  } reading = {0};

  if (read(event, &reading, sizeof(reading)) < 0)
    return;
  totals->events += reading.events;
  totals->enabled += reading.enabled;
  totals->running += reading.running;
  totals->lost_samples += reading.lost;
}

static void detach(struct rings *rings, struct attachment *attachment) {
  ARRAY_FOREACH (event, &attachment->events) {
    add_reading(&rings->detached, *event);
    fd_drop(event);
  }
  free(attachment->events.items);
}

void rings_close(struct rings *rings) {
  if (!rings)
    return;
  ARRAY_FOREACH (attachment, &rings->attachments)
    detach(rings, attachment);
  ARRAY_FOREACH (ring, &rings->all) {
    munmap(ring->page, page_size() + ring->size);
    fd_drop(&ring->fd);
  }
  free(rings->all.items);
  free(rings->pollfds.items);
  free(rings->waiting.items);
  free(rings->attachments.items);
  free(rings);
}

/* Opening */

static int open_event(struct perf_event_attr attr, int cpu, int cgroup) {
  attr.disabled = attr.sample_id_all = attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
                     PERF_FORMAT_TOTAL_TIME_RUNNING | FORMAT_LOST;

  int fd = perf_open(&attr, cpu, cgroup, -1);
  if (fd != -EINVAL)
    return fd;
  attr.read_format &= ~FORMAT_LOST;
  return perf_open(&attr, cpu, cgroup, -1);
}

/* Without CAP_IPC_LOCK, it settles for what may be locked. */
static int map_ring(struct ring *ring) {
  for (;; ring->size /= 2) {
    ring->page = mmap(NULL, page_size() + ring->size, PROT_READ | PROT_WRITE,
                      MAP_SHARED, ring->fd, 0);
    if (ring->page != MAP_FAILED)
      return 0;
    if (ring->size <= LEAST_RING_BYTES)
      return errno == EPERM ? -ENOBUFS : -errno;
  }
}

static int add_ring(struct rings *rings, struct ring ring) {
  bool changes = ring.has_changes;
  const struct perf_event_attr attr = {
      .type = PERF_TYPE_SOFTWARE,
      .config = PERF_COUNT_SW_DUMMY,
      .sample_type = RECORD_ID_FIELDS,
      .mmap = changes,
      .mmap2 = changes,
      .comm = changes,
      .comm_exec = changes,
      .task = changes,
      .cgroup = changes,
      .ksymbol = changes,
      .watermark = 1,
      .wakeup_watermark =
          changes ? rings->event->changes_for_wakeup : (uint32_t)ring.size / 4};

  if (array_reserve(&rings->all, 1) < 0 ||
      array_reserve(&rings->waiting, rings->all.count + 1) < 0 ||
      array_reserve(&rings->pollfds, 1) < 0)
    return -ENOMEM;
  ring.fd = open_event(attr, ring.cpu, -1);

  int status = ring.fd < 0 ? ring.fd : map_ring(&ring);
  if (status < 0) {
    fd_drop(&ring.fd);
    return status;
  }
  rings->all.items[rings->all.count++] = ring;
  rings->pollfds.items[rings->pollfds.count++] =
      (struct pollfd){.fd = ring.fd, .events = POLLIN};
  return changes && ioctl(ring.fd, PERF_EVENT_IOC_ENABLE, 0) < 0 ? -errno : 0;
}

/* Sends its samples to the BPF program, or else to its CPU's ring. */
static int start_event(const struct rings *rings, int event, int cpu) {
  unsigned long request = PERF_EVENT_IOC_SET_BPF;
  int to = rings->event->program;

  ARRAY_FOREACH (ring, &rings->all) {
    if (!ring->has_changes && ring->cpu == cpu) {
      request = PERF_EVENT_IOC_SET_OUTPUT;
      to = ring->fd;
    }
  }
  return ioctl(event, request, to) < 0 ||
                 ioctl(event, PERF_EVENT_IOC_ENABLE, 0) < 0
             ? -errno
             : 0;
}

/*
 * Timers that start together fire together, and one CPU's sample then shows its
 * task waiting for a task that the other CPU's sample has just held up. That
 * can hide a third of a server's CPU time. So the starts are spread over one
 * period at most. A timer on a cgroup needs no such care, as it stands still
 * whenever its tasks wait.
 */
static void wait_for_turn(const struct rings *rings, uint64_t first_start,
                          size_t turn) {
  uint64_t stagger =
      MIN(rings->event->timer_period / rings->cpus->online.count, MAX_STAGGER);
  uint64_t due = first_start + turn * stagger, now = clock_now();

  if (now < due) {
    struct timespec pause = clock_timespec(due - now);

    nanosleep(&pause, NULL);
  }
}

/* With -1 for `dir`, for all that runs on the host. */
static int attach(struct rings *rings, int dir, uint64_t cgroup) {
  const struct sampling_event *event = rings->event;
  struct attachment made = {.cgroup = cgroup, .is_wanted = true};
  int status = array_reserve(&made.events, rings->cpus->online.count);
  uint64_t first_start = clock_now();

  ARRAY_FOREACH (cpu, &rings->cpus->online) {
    if (status < 0 || !(event->pmus & 1U << cpu->pmu))
      continue;

    wait_for_turn(rings, first_start, made.events.count);

    int fd = open_event(event->attrs[cpu->pmu], cpu->id, dir);
    if (fd >= 0)
      made.events.items[made.events.count++] = fd;
    status = fd < 0 ? fd : start_event(rings, fd, cpu->id);
  }
  if (status == 0)
    status = array_push(&rings->attachments, made);
  if (status < 0)
    detach(rings, &made);
  return status;
}

static size_t share_of(size_t bytes, size_t nr_cpus, size_t least,
                       size_t most) {
  while (most > least && most * nr_cpus > bytes)
    most /= 2;
  return most;
}

size_t rings_sample_bytes(size_t nr_cpus) {
  return share_of(SAMPLE_BYTES, nr_cpus, MIN_SAMPLE_BYTES, MAX_SAMPLE_BYTES);
}

int rings_open(const struct cpus *cpus, const struct sampling_event *event,
               struct rings **ret) {
  struct rings *rings = calloc(1, sizeof(*rings));
  size_t count = cpus->online.count;
  int status = 0;

  if (!rings)
    return -ENOMEM;
  rings->cpus = cpus;
  rings->event = event;
  ARRAY_FOREACH (cpu, &cpus->online)
    if (status == 0)
      status =
          add_ring(rings, (struct ring){.cpu = cpu->id,
                                        .has_changes = true,
                                        .size = share_of(CHANGE_BYTES, count,
                                                         MIN_CHANGE_BYTES,
                                                         MAX_CHANGE_BYTES)});
  ARRAY_FOREACH (cpu, &cpus->online)
    if (status == 0 && event->pmus && event->program < 0)
      status =
          add_ring(rings, (struct ring){.cpu = cpu->id,
                                        .size = rings_sample_bytes(count)});
  if (status == 0 && event->host_wide)
    status = attach(rings, -1, 0);
  if (status < 0) {
    rings_close(rings);
    return status;
  }
  *ret = rings;
  return 0;
}

/* Following the cgroups */

/* Samples from a cgroup that perf cannot tell apart would bear another's id. */
static int check_cgroup(struct rings *rings, int dir) {
  int fd = open_event((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                               .config = PERF_COUNT_SW_DUMMY},
                      rings->cpus->online.items[0].id, dir);
  int status = MIN(fd, 0);

  rings->has_checked_cgroups = status == 0;
  fd_drop(&fd);
  return status;
}

static int keep_attached(struct rings *rings, int dir, uint64_t cgroup) {
  ARRAY_FOREACH (attachment, &rings->attachments) {
    if (attachment->cgroup == cgroup) {
      attachment->is_wanted = true;
      return 0;
    }
  }
  return attach(rings, dir, cgroup);
}

/* A cgroup that is absent, or goes meanwhile, is no error. */
static int follow_path(struct rings *rings, const struct subject *subject,
                       const char *path) {
  uint64_t id;
  int dir = subject_open(subject, path, &id);

  if (dir < 0)
    return dir == -ENOENT ? 0 : dir;

  int status = rings->event->host_wide ? check_cgroup(rings, dir)
                                       : keep_attached(rings, dir, id);
  if (status == -ENOENT && faccessat(dir, "cgroup.procs", F_OK, 0) < 0)
    status = 0;
  close(dir);
  return status;
}

int rings_follow(struct rings *rings, const struct subject *subject) {
  size_t kept = 0;
  int status = 0;

  ARRAY_FOREACH (attachment, &rings->attachments)
    attachment->is_wanted = rings->event->host_wide;
  ARRAY_FOREACH (path, &subject->paths)
    if (status == 0 && !rings->has_checked_cgroups)
      status = follow_path(rings, subject, *path);
  if (status < 0)
    return status;
  ARRAY_FOREACH (attachment, &rings->attachments) {
    if (attachment->is_wanted)
      rings->attachments.items[kept++] = *attachment;
    else
      detach(rings, attachment);
  }
  rings->attachments.count = kept;
  return 0;
}

/* Reading */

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

  int status =
      record_parse(bytes, size, rings->event->attrs[0].sample_type, &record);
  if (status < 0)
    return status;
  record.time = ring->time;
  if (record.type == PERF_RECORD_LOST)
    *(ring->has_changes ? &rings->told.lost_changes
                        : &rings->told.lost_samples) += record.lost;
  rings->told.throttled += record.type == PERF_RECORD_THROTTLE;
  if (ring->has_changes || record.type == PERF_RECORD_SAMPLE)
    status = visit(data, &record);
  __atomic_store_n(&ring->page->data_tail, ring->page->data_tail + size,
                   __ATOMIC_RELEASE);
  return status;
}

/*
 * `until` was read before the heads are. So whatever led to a record from
 * before then, such as the mapping of its code on another CPU, is already in
 * a ring.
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

/* A LOST record comes only with the next record, and there may be none. */
struct ring_totals rings_totals(const struct rings *rings) {
  struct ring_totals totals = rings->detached, changes = {0};

  ARRAY_FOREACH (attachment, &rings->attachments)
    ARRAY_FOREACH (event, &attachment->events)
      add_reading(&totals, *event);
  ARRAY_FOREACH (ring, &rings->all)
    if (ring->has_changes)
      add_reading(&changes, ring->fd);
  totals.lost_samples = MAX(totals.lost_samples, rings->told.lost_samples);
  totals.lost_changes = MAX(changes.lost_samples, rings->told.lost_changes);
  totals.throttled = rings->told.throttled;
  return totals;
}
