// SPDX-License-Identifier: MIT
#include "why/earlier.h"

#include "history/excerpt.h"
#include "why/places.h"

#include <string.h>

/* Windows are read until they hold this much CPU time, or span this long. */
#define ENOUGH_CPU_MS (3 * SECOND_MS)
#define LONGEST_MS (10 * MINUTE_MS)

/* How far back to look, the preferred first. The oldest window comes last. */
static const int64_t ages[MAX_EARLIER - 1] = {HOUR_MS, 10 * MINUTE_MS, DAY_MS};

/* The last window that began at least `age` ago, unless it is far older. */
static const struct window_file *window_of_age(const window_files_t *files,
                                               int64_t now, int64_t age) {
  const struct window_file *found = NULL;

  ARRAY_FOREACH (file, files)
    if (!file->is_merged && file->span.from <= now - age &&
        file->span.until > now - 2 * age)
      found = file;
  return found;
}

/* From that window on, with enough samples. It is empty if it is too recent. */
static struct span span_from(const window_files_t *files,
                             const struct window_file *first, int64_t now) {
  struct span span = {first->span.from, first->span.from};
  int64_t cpu_ms = 0;

  for (const struct window_file *file = first;
       file < files->items + files->count && cpu_ms < ENOUGH_CPU_MS &&
       span_length(span) < LONGEST_MS && file->span.until <= now;
       file++) {
    if (file->is_merged)
      continue;
    span.until = file->span.until;
    cpu_ms += file->cpu_ms;
  }
  return span;
}

static int add_past(struct evidence *evidence,
                    const struct history_dir *history, struct span span,
                    int64_t now, struct error *error) {
  struct earlier_profile *past = &evidence->earlier[evidence->nr_earlier];
  struct excerpt excerpt = {.wanted = span};
  struct profile *profile = NULL;
  int64_t recorded_ms = 0;

  int status = excerpt_read(&excerpt, history, evidence->target, error);
  if (status == 0)
    status = excerpt_merge(&excerpt, &profile, &recorded_ms, error);
  if (status == 0 &&
      places_weigh(profile, &evidence->activities[ACTIVITY_RUNNING],
                   past->shares) < 0)
    status = fail_errno(error, -ENOMEM);
  if (status == 0 && recorded_ms > 0) {
    past->seconds_ago =
        ((double)(now - span.from) - (double)span_length(span) / 2) / SECOND_MS;
    past->count = (double)profile_total(profile, 0);
    past->time = (double)profile_total(profile, profile->default_type) /
                 (double)NS_PER_MS / (double)recorded_ms;
    evidence->nr_earlier++;
  }
  profile_free(profile);
  excerpt_done(&excerpt);
  return status == -ENODATA ? 0 : status;
}

static int add_all_earlier(struct evidence *evidence,
                           const struct history_dir *history, int64_t now,
                           struct error *error) {
  const struct window_file *firsts[MAX_EARLIER];
  window_files_t files = {0};

  int status = history_list_windows(history, evidence->target, &files);
  if (status < 0)
    fail_errno(error, status);
  for (size_t i = 0; status == 0 && files.count && i < MAX_EARLIER; i++) {
    bool is_new = true;

    firsts[i] =
        i < COUNT_OF(ages) ? window_of_age(&files, now, ages[i]) : files.items;
    for (size_t j = 0; j < i; j++)
      is_new &= firsts[j] != firsts[i];

    struct span span = firsts[i] && is_new ? span_from(&files, firsts[i], now)
                                           : (struct span){0};
    if (span_length(span) > 0)
      status = add_past(evidence, history, span, now, error);
  }
  free(files.items);
  return status;
}

void earlier_look_up(struct evidence *evidence, const char *directory,
                     int64_t began) {
  struct history_dir history = {.dir = -1};
  struct error error;

  if (!directory) {
    evidence_note_unseen(evidence, "What has changed: that needs the history, "
                                   "which \"Continuous true\" keeps.");
    return;
  }

  int status = history_open(&history, directory, &error);
  if (status == 0 && history_has_target(&history, evidence->target))
    status = add_all_earlier(evidence, &history, began, &error);
  if (status < 0)
    evidence_note_unseen(evidence, "What has changed: %s.", error.text);
  else if (!evidence->nr_earlier)
    evidence_note_unseen(evidence,
                         "What has changed: the history has no earlier "
                         "samples of %s.",
                         evidence->target);
  history_close(&history);
}
