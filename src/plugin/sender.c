// SPDX-License-Identifier: MIT
#include "plugin/sender.h"

#include "base/clock.h"
#include "plugin/collectd.h"

#include <pthread.h>

/*
 * 2,500 values a second, or as many as it takes to be done in time. Each batch
 * wakes all of collectd's writers, so it is as large as a default UDP buffer
 * can take when the names are long.
 */
#define BATCH 400
#define SLOWEST_PAUSE (160 * NS_PER_MS)
#define SHARE_OF_INTERVAL 0.8

struct sender {
  uint64_t interval;
  pthread_t thread;
  struct snapshot sending; /* the thread's own */

  pthread_mutex_t lock;
  pthread_cond_t wake;
  struct snapshot next;
  cdtime_t next_time; /* 0: there is no next */
  bool stopping;
};

static void swap(struct snapshot *a, struct snapshot *b) {
  struct snapshot kept = *a;

  *a = *b;
  *b = kept;
}

static void dispatch(const struct snapshot *snapshot, size_t from, size_t to,
                     cdtime_t time) {
  _Static_assert(VALUE_LABEL_SIZE <= DATA_MAX_NAME_LEN, "labels must fit");
  value_t number;
  value_list_t list = {
      .values = &number, .values_len = 1, .time = time, .plugin = PLUGIN_NAME};

  for (size_t i = from; i < to; i++) {
    const struct value *value = &snapshot->values.items[i];
    const char *target = value_target(snapshot, value);
    const char *type = series_type_name(value->series->type);

    number.gauge = value->number;
    memccpy(list.plugin_instance, target, '\0', DATA_MAX_NAME_LEN - 1);
    memccpy(list.type, type, '\0', DATA_MAX_NAME_LEN - 1);
    value_label(value, list.type_instance);
    plugin_dispatch_values(&list);
  }
}

/* Called with the lock held, and lets go of it while it dispatches. */
static void send_paced(struct sender *sender, cdtime_t time) {
  size_t count = sender->sending.values.count;
  double fitting = SHARE_OF_INTERVAL * (double)sender->interval * BATCH /
                   (double)(count + BATCH);
  uint64_t pause = MIN((uint64_t)fitting, SLOWEST_PAUSE);
  uint64_t due = clock_now();

  for (size_t sent = 0; sent < count && !sender->stopping; sent += BATCH) {
    struct timespec until = clock_timespec(due);

    while (!sender->stopping &&
           pthread_cond_clockwait(&sender->wake, &sender->lock, CLOCK_MONOTONIC,
                                  &until) == 0)
      ;
    pthread_mutex_unlock(&sender->lock);
    dispatch(&sender->sending, sent, MIN(sent + BATCH, count), time);
    pthread_mutex_lock(&sender->lock);
    /* After a stall, catch up at twice the pace and not in a burst. */
    uint64_t soonest = clock_now() + pause / 2;
    due = MAX(due + pause, soonest);
  }
}

static void *run(void *data) {
  struct sender *sender = data;

  pthread_mutex_lock(&sender->lock);
  while (!sender->stopping) {
    cdtime_t time = sender->next_time;

    if (time) {
      swap(&sender->sending, &sender->next);
      sender->next_time = 0;
      send_paced(sender, time);
    } else {
      pthread_cond_wait(&sender->wake, &sender->lock);
    }
  }
  pthread_mutex_unlock(&sender->lock);
  return NULL;
}

bool sender_submit(struct sender *sender, struct snapshot *snapshot,
                   uint64_t time) {
  pthread_mutex_lock(&sender->lock);
  bool in_time = sender->next_time == 0;
  swap(&sender->next, snapshot);
  sender->next_time = time;
  pthread_cond_signal(&sender->wake);
  pthread_mutex_unlock(&sender->lock);
  return in_time;
}

int sender_new(uint64_t interval, struct sender **ret) {
  struct sender *sender = malloc(sizeof(*sender));
  if (!sender)
    return -ENOMEM;
  *sender = (struct sender){.interval = interval,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .wake = PTHREAD_COND_INITIALIZER};

  int code = plugin_thread_create(&sender->thread, run, sender, "cgperf send");
  if (code != 0) {
    free(sender);
    return -code;
  }
  *ret = sender;
  return 0;
}

void sender_free(struct sender *sender) {
  if (!sender)
    return;
  pthread_mutex_lock(&sender->lock);
  sender->stopping = true;
  pthread_cond_signal(&sender->wake);
  pthread_mutex_unlock(&sender->lock);
  pthread_join(sender->thread, NULL);

  snapshot_done(&sender->sending);
  snapshot_done(&sender->next);
  free(sender);
}
