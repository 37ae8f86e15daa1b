// SPDX-License-Identifier: MIT
#include "history/excerpt.h"

#include "base/file.h"
#include "base/text.h"
#include "profile/merge.h"
#include "profile/pprof.h"
#include "profile/words.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/*
 * A window ends a moment after the round time at which the next range begins.
 */
#define SLACK_MS 200
#define MAX_LISTINGS 8
#define MAX_GAPS_NAMED 5
#define MAX_BYTES ((size_t)256 << 20)

static void drop_windows_from(struct excerpt *excerpt, size_t first) {
  while (excerpt->windows.count > first)
    free(excerpt->windows.items[--excerpt->windows.count].bytes);
}

void excerpt_done(struct excerpt *excerpt) {
  drop_windows_from(excerpt, 0);
  free(excerpt->windows.items);
  free(excerpt->recorded.items);
  *excerpt = (struct excerpt){0};
}

/* Reading */

static bool reaches_into(struct span window, struct span wanted) {
  int64_t shorter = MIN(span_length(window), span_length(wanted));

  return span_length(span_common(window, wanted)) > MIN(SLACK_MS, shorter / 2);
}

static int read_window(struct excerpt *excerpt,
                       const struct history_dir *history, const char *target,
                       const struct window_file *file, struct error *error) {
  struct history_path path = window_path(target, file);
  struct excerpt_window window = {.span = file->span};

  if (array_reserve(&excerpt->windows, 1) < 0)
    return fail_errno(error, -ENOMEM);

  int status = file_read_bytes(history->dir, path.text, PPROF_MAX_BYTES,
                               &window.bytes, &window.size, error);
  if (status < 0)
    return fail_in(error, status, "%s/%s", history->path, path.text);
  excerpt->windows.items[excerpt->windows.count++] = window;
  return 0;
}

static int read_listed(struct excerpt *excerpt,
                       const struct history_dir *history, const char *target,
                       struct error *error) {
  window_files_t files = {0};
  size_t bytes = 0;

  excerpt->recorded.count = 0;

  int status = history_list_recorded(history, &excerpt->recorded);
  if (status == 0)
    status = history_list_windows(history, target, &files);
  if (status < 0)
    fail(error, -status, "cannot list %s: %s", history->path,
         strerror(-status));
  ARRAY_FOREACH (file, &files) {
    if (status < 0 || file->is_merged ||
        !reaches_into(file->span, excerpt->wanted))
      continue;
    status = read_window(excerpt, history, target, file, error);
    if (status == 0 &&
        (bytes += excerpt->windows.items[excerpt->windows.count - 1].size) >
            MAX_BYTES)
      status =
          fail(error, EFBIG,
               "the range has over %zu MiB of profiles; choose a shorter one",
               MAX_BYTES >> 20);
  }
  free(files.items);
  return status;
}

/* A window may be merged into another between the listing and the reading. */
int excerpt_read(struct excerpt *excerpt, const struct history_dir *history,
                 const char *target, struct error *error) {
  size_t before = excerpt->windows.count;
  int status = -ENOENT;

  for (int i = 0; status == -ENOENT && i < MAX_LISTINGS; i++) {
    drop_windows_from(excerpt, before);
    status = read_listed(excerpt, history, target, error);
  }
  return status == -ENOENT ? -EIO : status;
}

/* Merging */

static void widen(struct span *span, struct span to_hold) {
  if (span_length(to_hold) <= 0)
    return;
  if (span_length(*span) <= 0)
    *span = to_hold;
  span->from = MIN(span->from, to_hold.from);
  span->until = MAX(span->until, to_hold.until);
}

static int explain_emptiness(const struct excerpt *excerpt,
                             struct error *error) {
  struct span all = {0};

  ARRAY_FOREACH (span, &excerpt->recorded)
    widen(&all, *span);
  if (!excerpt->recorded.count)
    return fail(error, ENODATA, "the history has no finished window yet");
  return fail(error, ENODATA,
              "nothing was recorded %s %s; the history reaches from %s",
              excerpt->wanted.from ? "from" : "before",
              excerpt->wanted.from ? span_describe(excerpt->wanted).text
                                   : time_describe(excerpt->wanted.until).text,
              span_describe(all).text);
}

/* Lists the parts of a span that were not recorded. */
static int find_gaps(const spans_t *recorded, struct span span, spans_t *ret) {
  int status = 0;

  ARRAY_FOREACH (next, recorded) {
    struct span gap = {span.from, MIN(next->from, span.until)};

    if (status == 0 && span_length(gap) > SLACK_MS)
      status = array_push(ret, gap);
    span.from = MAX(span.from, next->until);
  }
  return status == 0 && span_length(span) > SLACK_MS ? array_push(ret, span)
                                                     : status;
}

static struct amount length_of(int64_t ms) {
  return amount_of((double)ms * NS_PER_MS, "nanoseconds");
}

static uint64_t count_truncated(const struct profile *profile) {
  uint64_t count = 0;

  ARRAY_FOREACH (sample, &profile->samples) {
    if (!sample->depth)
      continue;

    const struct profile_location *root =
        &profile->locations.items[sample->stack[sample->depth - 1] - 1];
    if (strcmp(profile->functions.items[root->lines->function - 1].name,
               PROFILE_TRUNCATED) == 0)
      count += (uint64_t)sample->values[0];
  }
  return count;
}

static int comment_on_gaps(struct profile *profile, const spans_t *gaps) {
  int status = 0;

  for (size_t i = 0; status == 0 && i < MIN(gaps->count, MAX_GAPS_NAMED); i++)
    status = profile_comment(profile, "gap: nothing was recorded from %s (%s)",
                             span_describe(gaps->items[i]).text,
                             length_of(span_length(gaps->items[i])).text);
  if (status == 0 && gaps->count > MAX_GAPS_NAMED)
    status = profile_comment(profile, "there are %zu more gaps",
                             gaps->count - MAX_GAPS_NAMED);
  return status;
}

static int comment(struct profile *profile, struct span covered,
                   struct span wanted) {
  int64_t samples = profile_total(profile, 0);
  uint64_t truncated = count_truncated(profile);
  int status = 0;

  if (covered.from < wanted.from - SECOND_MS ||
      covered.until > wanted.until + SECOND_MS)
    status =
        profile_comment(profile, "this is more than was asked for, because "
                                 "the history keeps whole windows");
  if (status == 0 && !samples)
    status = profile_comment(profile, PROFILE_WHY_NO_CPU);
  if (status == 0)
    status = profile_comment(
        profile, "%" PRId64 " samples from %s, %" PRIu64 " truncated (%.1f%%)",
        samples, span_describe(covered).text, truncated,
        samples ? 100.0 * (double)truncated / (double)samples : 0);
  if (status == 0)
    profile_lead_with_comment(profile);
  return status;
}

/* A window that does not parse, as after a power cut, becomes a gap. */
static int add_window(struct profile *merged,
                      const struct excerpt_window *window, spans_t *gaps) {
  struct profile *part = NULL;
  int status =
      pprof_parse(window->bytes, window->size, &part, &(struct error){0});

  if (status == 0)
    status = profile_merge(merged, part, false);
  profile_free(part);
  return status == -EINVAL ? array_push(gaps, window->span) : status;
}

static int fill(struct profile *profile, const struct excerpt *excerpt,
                struct span covered, spans_t *gaps) {
  struct span looked_at = excerpt->wanted;

  if (!looked_at.from)
    looked_at.from = covered.from;
  widen(&looked_at, covered);

  int status = find_gaps(&excerpt->recorded, looked_at, gaps);
  ARRAY_FOREACH (window, &excerpt->windows)
    if (status == 0)
      status = add_window(profile, window, gaps);
  if (status == 0 && !profile->nr_types &&
      (profile_add_type(profile, "samples", "count") < 0 ||
       profile_add_type(profile, "cpu", "nanoseconds") < 0 ||
       profile_set_period_type(profile, "cpu", "nanoseconds") < 0))
    status = -ENOMEM;
  profile->time = covered.from * (int64_t)NS_PER_MS;
  profile->duration = span_length(covered) * (int64_t)NS_PER_MS;
  if (status == 0)
    status = comment_on_gaps(profile, gaps);
  return status < 0 ? status : comment(profile, covered, excerpt->wanted);
}

int excerpt_merge(const struct excerpt *excerpt, struct profile **ret,
                  int64_t *ret_recorded_ms, struct error *error) {
  struct span covered = {0};
  spans_t gaps = {0};

  ARRAY_FOREACH (span, &excerpt->recorded)
    widen(&covered, span_common(*span, excerpt->wanted));
  ARRAY_FOREACH (window, &excerpt->windows)
    widen(&covered, window->span);
  if (span_length(covered) <= 0)
    return explain_emptiness(excerpt, error);

  struct profile *profile = profile_new();
  int status = profile ? fill(profile, excerpt, covered, &gaps) : -ENOMEM;
  *ret_recorded_ms = span_length(covered);
  ARRAY_FOREACH (gap, &gaps)
    *ret_recorded_ms -= MAX(span_length(span_common(*gap, covered)), 0);
  free(gaps.items);
  if (status < 0) {
    profile_free(profile);
    return fail_errno(error, status);
  }
  *ret = profile;
  return 0;
}
