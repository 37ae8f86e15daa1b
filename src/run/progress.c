// SPDX-License-Identifier: MIT
#include "run/progress.h"

#include "base/clock.h"

#include <string.h>
#include <sys/param.h>

double collection_seconds(const struct collection *collection) {
  uint64_t now = clock_now();

  return clock_seconds(now - MIN(collection->began, now));
}

int collection_save(struct collection *collection, struct error *error) {
  pthread_mutex_lock(&collection->lock);
  int status = run_save(&collection->run, error);
  pthread_mutex_unlock(&collection->lock);
  return status;
}

bool collection_is_open(struct collection *collection) {
  bool open = false;

  pthread_mutex_lock(&collection->lock);
  for (size_t i = 0; i < collection->run.nr_sources; i++)
    open |= collection->run.sources[i].state != SOURCE_GIVEN_UP;
  pthread_mutex_unlock(&collection->lock);
  return open;
}

struct run_path progress_path(struct progress *progress,
                              enum profile_kind kind) {
  uint64_t ms = (uint64_t)(1000 * collection_seconds(progress->collection));

  ms = MAX(ms, progress->next_ms[kind]);
  progress->next_ms[kind] = ms + 1;
  return run_profile(&progress->collection->run, progress->source, kind, ms);
}

void progress_deliver(struct progress *progress) {
  struct run_source *source = progress->source;

  progress->delivered = true;
  pthread_mutex_lock(&progress->collection->lock);
  source->state = SOURCE_UP;
  source->failures += progress->absences;
  progress->absences = 0;
  if (!source->failures)
    *source->problem.text = '\0';
  pthread_mutex_unlock(&progress->collection->lock);
}

/* Returns whether the problem differs from the one before. */
static bool note(struct progress *progress, const struct error *error,
                 unsigned failures) {
  struct run_source *source = progress->source;
  bool is_new = strcmp(source->problem.text, error->text) != 0;

  pthread_mutex_lock(&progress->collection->lock);
  source->problem = *error;
  source->failures += failures;
  pthread_mutex_unlock(&progress->collection->lock);
  return is_new;
}

void progress_fail(struct progress *progress, const struct error *error) {
  if (note(progress, error, 1))
    log_message(LOG_WARNING, "%s: %s", progress->source->label, error->text);
}

static void give_up(struct progress *progress, const char *reason) {
  log_message(LOG_WARNING, "gave up on %s: %s", progress->source->label,
              reason);
  pthread_mutex_lock(&progress->collection->lock);
  progress->source->state = SOURCE_GIVEN_UP;
  pthread_mutex_unlock(&progress->collection->lock);
}

bool progress_await(struct progress *progress, const struct error *error) {
  const struct collection *collection = progress->collection;

  if (progress->source->state != SOURCE_AWAITED) {
    progress->absences++;
    if (note(progress, error, 0))
      log_message(LOG_WARNING, "%s: %s", progress->source->label, error->text);
    return false;
  }
  if (note(progress, error, 0))
    log_message(LOG_NOTICE, "waiting for %s: %s", progress->source->label,
                error->text);
  if (clock_now() - collection->began > collection->plan.patience)
    give_up(progress, "it did not come up in time");
  return true;
}

void progress_end_round(struct progress *progress) {
  progress->failed_rounds =
      progress->delivered ? 0 : progress->failed_rounds + 1;
  progress->delivered = false;
  if (progress->failed_rounds == MAX_FAILED_ROUNDS)
    give_up(progress, "three failures in a row");
}

void progress_note_end(struct progress *progress) {
  pthread_mutex_lock(&progress->collection->lock);
  progress->source->ended = MAX(progress->last_seen, 0.001);
  pthread_mutex_unlock(&progress->collection->lock);
}
