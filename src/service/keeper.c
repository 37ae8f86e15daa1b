// SPDX-License-Identifier: MIT
#include "service/keeper.h"

#include "base/thread.h"
#include "history/archive.h"
#include "sampler/extract.h"
#include "service/complaints.h"

#include <malloc.h>

#define MAX_BATCHES 8
#define PATIENCE (5 * NS_PER_SECOND)
/* The date may drift so far from the sampler's clock and still be no gap. */
#define MAX_DRIFT_MS 100

struct keeper {
  const struct profile_settings *settings;
  struct complaints complaints;
  pthread_t thread;

  pthread_mutex_t lock;
  pthread_cond_t changed;
  struct batch batches[MAX_BATCHES];
  uint64_t added, stored; /* batches; the rest are waiting */
  bool is_stopping;

  /* The thread's own. */
  struct archive *archive; /* NULL while it cannot be opened */
  int64_t last_end;
  bool has_failed;
};

void batch_done(struct batch *batch) {
  ARRAY_FOREACH (window, &batch->windows)
    window_free(*window);
  free(batch->windows.items);
  roster_done(&batch->targets);
  *batch = (struct batch){0};
}

static struct span span_of(struct keeper *keeper, const struct batch *batch) {
  const struct profile *first = batch->windows.items[0]->places;
  int64_t end = first->time;

  ARRAY_FOREACH (window, &batch->windows)
    end += (*window)->places->duration;

  struct span span = {first->time / (int64_t)NS_PER_MS,
                      end / (int64_t)NS_PER_MS};
  if (llabs(span.from - keeper->last_end) <= MAX_DRIFT_MS)
    span.from = keeper->last_end;
  if (span.until <= span.from)
    span.until = span.from + 1;
  keeper->last_end = span.until;
  return span;
}

static int store_target(struct keeper *keeper, const struct batch *batch,
                        const char *name, const struct choice *choice,
                        struct span span, struct error *error) {
  struct extract extract = {0};
  struct profile *profile = NULL;
  bool has_samples = false;
  int status = 0;

  ARRAY_FOREACH (window, &batch->windows)
    has_samples |= window_has(*window, choice);
  if (!has_samples)
    return 0;
  ARRAY_FOREACH (window, &batch->windows)
    if (status == 0)
      status = extract_add(&extract, *window, choice);
  if (status == 0)
    status = extract_finish(&extract, false, &profile);
  status = status < 0
               ? fail_errno(error, status)
               : archive_add(keeper->archive, name, span, profile, error);
  extract_done(&extract);
  profile_free(profile);
  return status;
}

static int open_archive(struct keeper *keeper, struct error *error) {
  return keeper->archive ? 0
                         : archive_open(keeper->settings->directory,
                                        keeper->settings->max_history_mib * MIB,
                                        &keeper->archive, error);
}

static void note_result(struct keeper *keeper, int status,
                        const struct error *error) {
  if (status < 0 && complaints_allow(&keeper->complaints, status, NULL))
    log_message(LOG_WARNING, "the profile history has a gap: %s", error->text);
  if (status == 0 && keeper->has_failed)
    log_message(LOG_NOTICE, "the profile history is being written again");
  keeper->has_failed = status < 0;
}

static void store(struct keeper *keeper, const struct batch *batch) {
  struct span span = span_of(keeper, batch);
  struct error error;
  int status = open_archive(keeper, &error);

  if (status == 0)
    status = store_target(keeper, batch, NAME_SELF,
                          &(struct choice){.process = NAME_SELF}, span, &error);
  ARRAY_FOREACH (target, &batch->targets.entries)
    if (status == 0)
      status = store_target(
          keeper, batch, target->name,
          &(struct choice){.targets = target, .nr_targets = 1}, span, &error);
  if (status == 0)
    status = archive_mark_recorded(keeper->archive, span, &error);
  if (status < 0 && keeper->archive)
    archive_abandon(keeper->archive, span);
  /* Someone has removed the history, so the next batch begins a new one. */
  if (status == -ENOENT) {
    archive_close(keeper->archive);
    keeper->archive = NULL;
  }
  note_result(keeper, status, &error);
}

/* Returns whether there is more to do. */
static bool tidy(struct keeper *keeper) {
  struct error error;
  int status =
      keeper->archive ? archive_tidy(keeper->archive, date_ms(), &error) : 0;

  if (status < 0 && complaints_allow(&keeper->complaints, status, "merge"))
    log_message(LOG_WARNING, "cannot merge old windows of the history: %s",
                error.text);
  if (status <= 0)
    malloc_trim(0);
  return status > 0;
}

/* New batches go before the tidying. */
static void *keep(void *data) {
  struct keeper *keeper = data;
  bool is_untidy = false;

  pthread_mutex_lock(&keeper->lock);
  while (keeper->stored < keeper->added || !keeper->is_stopping) {
    struct batch *batch = keeper->stored < keeper->added
                              ? &keeper->batches[keeper->stored % MAX_BATCHES]
                              : NULL;

    if (!batch && !is_untidy) {
      pthread_cond_wait(&keeper->changed, &keeper->lock);
      continue;
    }
    pthread_mutex_unlock(&keeper->lock);
    if (batch) {
      store(keeper, batch);
      batch_done(batch);
    }
    is_untidy = batch || tidy(keeper);
    pthread_mutex_lock(&keeper->lock);
    keeper->stored += batch != NULL;
    pthread_cond_broadcast(&keeper->changed);
  }
  pthread_mutex_unlock(&keeper->lock);
  return NULL;
}

int keeper_new(const struct profile_settings *settings, struct keeper **ret,
               struct error *error) {
  struct keeper *keeper = malloc(sizeof(*keeper));

  if (!keeper)
    return fail_errno(error, -ENOMEM);
  *keeper = (struct keeper){.settings = settings,
                            .complaints = COMPLAINTS_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
  /* It is tried again with each batch, but a mistake should show at once. */
  note_result(keeper, open_archive(keeper, error), error);

  int status =
      thread_start("cgperf history", keep, keeper, &keeper->thread, error);
  if (status < 0) {
    archive_close(keeper->archive);
    free(keeper);
    return status;
  }
  *ret = keeper;
  return 0;
}

void keeper_free(struct keeper *keeper) {
  if (!keeper)
    return;
  pthread_mutex_lock(&keeper->lock);
  keeper->is_stopping = true;
  pthread_cond_broadcast(&keeper->changed);
  pthread_mutex_unlock(&keeper->lock);

  /* A thread that is stuck on the disk keeps what it needs. */
  struct timespec deadline = clock_timespec(clock_date() + PATIENCE);
  if (pthread_timedjoin_np(keeper->thread, NULL, &deadline) != 0)
    return;
  archive_close(keeper->archive);
  free(keeper);
}

void keeper_add(struct keeper *keeper, struct batch *batch) {
  pthread_mutex_lock(&keeper->lock);

  bool has_room = keeper->added - keeper->stored < MAX_BATCHES;
  if (has_room && batch->windows.count) {
    keeper->batches[keeper->added++ % MAX_BATCHES] = *batch;
    *batch = (struct batch){0};
    pthread_cond_broadcast(&keeper->changed);
  }
  pthread_mutex_unlock(&keeper->lock);
  batch_done(batch);
  if (!has_room && complaints_allow(&keeper->complaints, -EBUSY, "slow"))
    log_message(LOG_WARNING, "the profile history has a gap: %s is too slow",
                keeper->settings->directory);
}

bool keeper_wait(struct keeper *keeper) {
  struct timespec deadline = clock_timespec(clock_now() + PATIENCE);
  int status = 0;

  pthread_mutex_lock(&keeper->lock);
  for (uint64_t wanted = keeper->added; status == 0 && keeper->stored < wanted;)
    status = pthread_cond_clockwait(&keeper->changed, &keeper->lock,
                                    CLOCK_MONOTONIC, &deadline);
  pthread_mutex_unlock(&keeper->lock);
  return status == 0;
}
