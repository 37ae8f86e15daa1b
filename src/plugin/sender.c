// SPDX-License-Identifier: MIT
#include "plugin/sender.h"

#include "base/clock.h"
#include "base/log.h"
#include "plugin/dispatcher.h"

#include <pthread.h>
#include <sys/queue.h>

/*
 * 2,500 values a second, or as many as it takes to be done in time. A batch is
 * as large as a default UDP buffer can take when the names are long.
 */
#define BATCH 400
#define SLOWEST_PAUSE (160 * NS_PER_MS)
#define SHARE_OF_INTERVAL 0.8

/* Reads wait while a writer stalls. This is room for two million values. */
#define MAX_WAITING_BYTES ((size_t)64 << 20)
#define READS_WORTH_A_WARNING 3

struct read {
  STAILQ_ENTRY(read) link;
  struct snapshot snapshot;
  cdtime_t time;
};

struct sender {
  uint64_t interval;
  struct dispatcher dispatcher;
  pthread_t thread;

  pthread_mutex_t lock;
  pthread_cond_t wake;
  STAILQ_HEAD(, read) waiting;
  size_t nr_waiting, waiting_bytes;
  struct read *spare; /* one that is sent, whose memory the next can use */
  bool stopping, said_behind;
};

static void free_read(struct read *read) {
  if (read)
    snapshot_done(&read->snapshot);
  free(read);
}

static size_t bytes_of(const struct read *read) {
  const struct snapshot *snapshot = &read->snapshot;

  return sizeof(*read) + snapshot->names.capacity +
         snapshot->values.capacity * sizeof(*snapshot->values.items) +
         snapshot->waits.capacity * sizeof(*snapshot->waits.items);
}

static struct read *take_oldest(struct sender *sender) {
  struct read *read = STAILQ_FIRST(&sender->waiting);

  STAILQ_REMOVE_HEAD(&sender->waiting, link);
  sender->nr_waiting--;
  sender->waiting_bytes -= bytes_of(read);
  return read;
}

/* Called with the lock held, and lets go of it while the writers work. */
static void send_value(struct sender *sender, const struct read *read,
                       const struct value *value) {
  _Static_assert(VALUE_LABEL_SIZE <= DATA_MAX_NAME_LEN, "labels must fit");
  value_list_t list = {.time = read->time,
                       .interval = plugin_get_interval(),
                       .plugin = PLUGIN_NAME};

  memccpy(list.plugin_instance, value_target(&read->snapshot, value), '\0',
          DATA_MAX_NAME_LEN - 1);
  memccpy(list.type, series_type_name(value->series->type), '\0',
          DATA_MAX_NAME_LEN - 1);
  value_label(value, list.type_instance);

  pthread_mutex_unlock(&sender->lock);
  dispatcher_write(&sender->dispatcher, list, value->number);
  pthread_mutex_lock(&sender->lock);
}

static void wait_until(struct sender *sender, uint64_t time) {
  struct timespec until = clock_timespec(time);

  while (!sender->stopping &&
         pthread_cond_clockwait(&sender->wake, &sender->lock, CLOCK_MONOTONIC,
                                &until) == 0)
    ;
}

/* After a stall it catches up at twice the pace, and not in a burst. */
static void send_paced(struct sender *sender, const struct read *read) {
  size_t count = read->snapshot.values.count;
  double fitting = SHARE_OF_INTERVAL * (double)sender->interval * BATCH /
                   (double)(count + BATCH);
  uint64_t pause = MIN((uint64_t)fitting, SLOWEST_PAUSE);
  uint64_t due = clock_now();

  for (size_t sent = 0; sent < count && !sender->stopping;) {
    uint64_t began = clock_now();
    size_t batch = MIN(BATCH, count - sent);

    for (size_t i = 0; i < batch && !sender->stopping; i++)
      send_value(sender, read, &read->snapshot.values.items[sent++]);

    bool behind = !STAILQ_EMPTY(&sender->waiting);
    uint64_t soonest = began + pause / 2 * batch / BATCH;
    due = behind ? soonest : MAX(due + pause, soonest);
    if (behind || sent < count)
      wait_until(sender, due);
  }
}

static void *run(void *data) {
  struct sender *sender = data;

  pthread_mutex_lock(&sender->lock);
  while (!sender->stopping) {
    if (STAILQ_EMPTY(&sender->waiting)) {
      pthread_cond_wait(&sender->wake, &sender->lock);
      continue;
    }
    struct read *read = take_oldest(sender);
    send_paced(sender, read);
    free_read(sender->spare);
    sender->spare = read;
  }
  pthread_mutex_unlock(&sender->lock);
  return NULL;
}

bool sender_submit(struct sender *sender, struct snapshot *snapshot,
                   uint64_t time) {
  pthread_mutex_lock(&sender->lock);
  struct read *read = sender->spare ? sender->spare : calloc(1, sizeof(*read));
  bool all_kept = read != NULL;

  sender->spare = NULL;
  for (; sender->waiting_bytes > MAX_WAITING_BYTES; all_kept = false)
    free_read(take_oldest(sender));
  if (read) {
    struct snapshot old = read->snapshot;

    *read = (struct read){.snapshot = *snapshot, .time = time};
    *snapshot = old;
    STAILQ_INSERT_TAIL(&sender->waiting, read, link);
    sender->nr_waiting++;
    sender->waiting_bytes += bytes_of(read);
    pthread_cond_signal(&sender->wake);
  }
  bool behind = sender->nr_waiting > READS_WORTH_A_WARNING;
  pthread_mutex_unlock(&sender->lock);

  if (behind)
    log_once(&sender->said_behind, LOG_WARNING,
             "a writer is slow or has stalled, so values are sent late; up to "
             "%zu MiB of them will wait",
             MAX_WAITING_BYTES >> 20);
  return all_kept;
}

int sender_new(uint64_t interval, struct sender **ret) {
  struct sender *sender = malloc(sizeof(*sender));
  if (!sender)
    return -ENOMEM;
  *sender = (struct sender){.interval = interval,
                            .dispatcher = dispatcher_of_collectd(),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .wake = PTHREAD_COND_INITIALIZER};
  STAILQ_INIT(&sender->waiting);

  int code = plugin_thread_create(&sender->thread, run, sender, "cgperf send");
  if (code != 0) {
    free(sender);
    return -code;
  }
  *ret = sender;
  return 0;
}

void sender_stop(struct sender *sender) {
  if (!sender)
    return;
  pthread_mutex_lock(&sender->lock);
  sender->stopping = true;
  pthread_cond_signal(&sender->wake);
  pthread_mutex_unlock(&sender->lock);
}

void sender_free(struct sender *sender) {
  if (!sender)
    return;
  sender_stop(sender);
  pthread_join(sender->thread, NULL);
  while (!STAILQ_EMPTY(&sender->waiting))
    free_read(take_oldest(sender));
  free_read(sender->spare);
  free(sender);
}
