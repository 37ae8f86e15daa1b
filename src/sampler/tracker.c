// SPDX-License-Identifier: MIT
#include "sampler/tracker.h"

#include "base/clock.h"
#include "base/thread.h"
#include "bpf/load.h"

#include "sampler/copier.skel.h"

#include <bpf/bpf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define ENTRIES_AT_ONCE 4096

int tracker_init(struct tracker *tracker, const struct tracker_kind *kind,
                 const struct sampler_bpf *loaded) {
  struct bpf_array control = {0};

  tracker->kind = kind;
  tracker->wake = eventfd(0, EFD_CLOEXEC);

  int status = tracker->wake < 0
                   ? -errno
                   : bpf_array_map(&control, loaded->maps.control);
  tracker->control = (void *)control.values;
  return status;
}

static void *run_tracker(void *data) {
  struct tracker *tracker = data;

  tracker->kind->run(tracker);
  return NULL;
}

int tracker_start_thread(struct tracker *tracker, struct error *error) {
  int status = thread_start("cgperf track", run_tracker, tracker,
                            &tracker->thread, error);

  tracker->has_thread = status == 0;
  return status;
}

bool tracker_pause(struct tracker *tracker, uint64_t ns) {
  struct pollfd woken = {.fd = tracker->wake, .events = POLLIN};
  struct timespec pause = clock_timespec(ns);

  if (!tracker->is_ending && ppoll(&woken, 1, &pause, NULL) > 0)
    eventfd_read(tracker->wake, &(eventfd_t){0});
  return !tracker->is_ending;
}

void tracker_free(struct tracker *tracker) {
  if (!tracker)
    return;
  if (tracker->kind->detach)
    tracker->kind->detach(tracker);
  if (tracker->has_thread) {
    struct timespec deadline = clock_timespec(
        clock_date() + tracker->kind->end_patience * NS_PER_SECOND);

    tracker->is_ending = true;
    eventfd_write(tracker->wake, 1);
    if (pthread_timedjoin_np(tracker->thread, NULL, &deadline) != 0) {
      pthread_detach(tracker->thread);
      return;
    }
  }
  bpf_array_unmap(&(struct bpf_array){(char *)tracker->control,
                                      sizeof(*tracker->control), 1});
  if (tracker->wake >= 0)
    close(tracker->wake);
  tracker->kind->destroy(tracker);
}

/* A batch has whole buckets, so no entry that stays is missed or seen twice. */
int tracker_visit(int map, size_t key_size, size_t value_size,
                  entry_visitor *visit, void *data) {
  char *keys = calloc(ENTRIES_AT_ONCE, key_size);
  char *values = calloc(ENTRIES_AT_ONCE, value_size);
  int status = keys && values ? 0 : -ENOMEM;
  uint32_t bucket = 0;

  for (void *from = NULL; status == 0; from = &bucket) {
    uint32_t count = ENTRIES_AT_ONCE;

    status =
        bpf_map_lookup_batch(map, from, &bucket, keys, values, &count, NULL);
    for (size_t i = 0; (status == 0 || status == -ENOENT) && i < count; i++)
      visit(data, keys + i * key_size, values + i * value_size);
  }
  free(keys);
  free(values);
  return status == -ENOENT ? 0 : status;
}
