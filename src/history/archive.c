// SPDX-License-Identifier: MIT
#include "history/archive.h"

#include "base/text.h"
#include "cgroup/name.h"
#include "profile/draft.h"
#include "profile/load.h"
#include "profile/merge.h"
#include "profile/pprof.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_MODE 0750
#define FOLDER_BYTES 4096
#define MAX_MERGED_BYTES ((size_t)24 << 20) /* in memory */

/* Windows older than `age` are merged into windows of `length`. */
static const struct tier {
  int64_t age, length;
  bool drops_pids; /* they would keep the stacks of short jobs from adding up */
} tiers[] = {
    {2 * DAY_MS, 6 * HOUR_MS, true},
    {6 * HOUR_MS, HOUR_MS, true},
    {HOUR_MS, 10 * MINUTE_MS, false},
    {15 * MINUTE_MS, MINUTE_MS, false},
};

/* The windows of one target, in order. */
struct stored_target {
  char target[NAME_SIZE];
  window_files_t windows;
};

struct archive {
  struct history_dir history;
  uint64_t max_bytes, bytes;
  int64_t serial;
  ARRAY(struct stored_target) targets; /* sorted by name */
  spans_t recorded;
  size_t next_to_tidy;
};

uint64_t archive_bytes(const struct archive *archive) {
  return archive->bytes + archive->targets.count * FOLDER_BYTES;
}

static int cannot(const struct archive *archive, const char *action,
                  const char *path, int status, struct error *error) {
  return fail(error, -status, "cannot %s %s/%s: %s", action,
              archive->history.path, path, strerror(-status));
}

/* Windows */

struct full_path {
  char text[PATH_MAX];
};

static struct full_path path_of(const struct archive *archive,
                                const struct stored_target *stored,
                                const struct window_file *window) {
  struct full_path path;

  text_format(path.text, sizeof(path.text), "%s/%s", archive->history.path,
              window_path(stored->target, window).text);
  return path;
}

static void charge(struct archive *archive, const struct stored_target *stored,
                   struct window_file *window) {
  struct stat about;

  if (stat(path_of(archive, stored, window).text, &about) == 0)
    window->bytes = (uint64_t)MAX(about.st_blocks * S_BLKSIZE, about.st_size);
  archive->bytes += window->bytes;
  archive->serial = MAX(archive->serial, window->serial);
}

/* Deletes the windows that are marked as merged. */
static void delete_merged(struct archive *archive,
                          struct stored_target *stored) {
  size_t kept = 0;

  ARRAY_FOREACH (window, &stored->windows) {
    if (window->is_merged) {
      unlink(path_of(archive, stored, window).text);
      archive->bytes -= window->bytes;
    } else {
      stored->windows.items[kept++] = *window;
    }
  }
  stored->windows.count = kept;
}

/*
 * A new window is not synced, which would cost more than all the rest. After a
 * power cut it may be empty, and then counts as a gap.
 */
static int store(struct archive *archive, struct stored_target *stored,
                 struct window_file window, const struct profile *profile,
                 bool syncs, struct error *error) {
  struct file_draft draft;

  if (array_reserve(&stored->windows, 1) < 0)
    return fail_errno(error, -ENOMEM);
  window.cpu_ms =
      profile_total(profile, profile->default_type) / (int64_t)NS_PER_MS;

  int status =
      draft_open(&draft, path_of(archive, stored, &window).text, error);
  if (status < 0)
    return status;
  draft.skips_sync = !syncs;
  status = draft_close(&draft, pprof_write(profile, draft.out), error);
  if (status < 0)
    return status;
  charge(archive, stored, &window);
  stored->windows.items[stored->windows.count++] = window;
  return 0;
}

static int compare_with_name(const void *name, const void *stored) {
  return strcmp(name, stored); /* its name comes first */
}

/* Finds or makes it. Returns NULL without memory. */
static struct stored_target *find_or_add_target(struct archive *archive,
                                                const char *target) {
  size_t count = archive->targets.count;
  struct stored_target *stored =
      count ? bsearch(target, archive->targets.items, count, sizeof(*stored),
                      compare_with_name)
            : NULL;

  if (stored || array_reserve(&archive->targets, 1) < 0)
    return stored;
  for (stored = archive->targets.items + archive->targets.count++;
       stored > archive->targets.items &&
       compare_with_name(target, stored - 1) < 0;
       stored--)
    stored[0] = stored[-1];
  *stored = (struct stored_target){0};
  text_format(stored->target, NAME_SIZE, "%s", target);
  return stored;
}

int archive_add(struct archive *archive, const char *target, struct span span,
                const struct profile *profile, struct error *error) {
  struct stored_target *stored = find_or_add_target(archive, target);
  struct history_path folder = target_path(target);

  if (!stored)
    return fail_errno(error, -ENOMEM);
  if (mkdirat(archive->history.dir, folder.text, FOLDER_MODE) < 0 &&
      errno != EEXIST)
    return cannot(archive, "make", folder.text, -errno, error);

  int status =
      store(archive, stored,
            (struct window_file){.span = span, .serial = archive->serial + 1},
            profile, false, error);
  size_t count = stored->windows.count;
  /* The clock has been set back. */
  if (count > 1 && span.from < stored->windows.items[count - 2].span.from)
    array_sort(&stored->windows, compare_window_files);
  return status;
}

/* What has been recorded */

/* A rename is whole or not at all, and seldom needs room on the disk. */
static int rename_recorded(struct archive *archive, struct span *span,
                           struct span next) {
  int dir = archive->history.dir;

  if (renameat(dir, recorded_path(*span).text, dir, recorded_path(next).text) <
      0)
    return -errno;
  *span = next;
  return 0;
}

static int add_recorded(struct archive *archive, struct span span) {
  if (mknodat(archive->history.dir, recorded_path(span).text, S_IFREG | 0644,
              0) < 0)
    return -errno;
  return array_push(&archive->recorded, span);
}

int archive_mark_recorded(struct archive *archive, struct span span,
                          struct error *error) {
  ARRAY_FOREACH (before, &archive->recorded)
    if (before->until == span.from &&
        rename_recorded(archive, before,
                        (struct span){before->from, span.until}) == 0)
      return 0;

  int status = add_recorded(archive, span);
  return status < 0
             ? cannot(archive, "make", recorded_path(span).text, status, error)
             : 0;
}

/* Makes a gap of a span, for all targets. */
static void unmark_recorded(struct archive *archive, struct span gap) {
  size_t kept = 0;

  for (size_t i = 0, count = archive->recorded.count; i < count; i++) {
    struct span *span = &archive->recorded.items[i];
    struct span before = {span->from, gap.from},
                after = {gap.until, span->until};

    if (span_length(span_common(*span, gap)) <= 0)
      continue;
    if (span_length(before) > 0) {
      if (rename_recorded(archive, span, before) == 0 && span_length(after) > 0)
        add_recorded(archive, after);
    } else if (span_length(after) > 0) {
      rename_recorded(archive, span, after);
    } else {
      unlinkat(archive->history.dir, recorded_path(*span).text, 0);
      *span = (struct span){0};
    }
  }
  ARRAY_FOREACH (span, &archive->recorded)
    if (span_length(*span) > 0)
      archive->recorded.items[kept++] = *span;
  archive->recorded.count = kept;
}

/* Deleting */

/* The first time after the oldest window that is not inside any window. */
static int64_t end_of_oldest(const struct archive *archive) {
  int64_t end = INT64_MAX, before;

  ARRAY_FOREACH (stored, &archive->targets)
    if (stored->windows.count)
      end = MIN(end, stored->windows.items->span.until);
  do {
    before = end;
    ARRAY_FOREACH (stored, &archive->targets)
      for (size_t i = 0; i < stored->windows.count &&
                         stored->windows.items[i].span.from < end;
           i++)
        end = MAX(end, stored->windows.items[i].span.until);
  } while (end != before);
  return end;
}

/* The time becomes a gap first, so that no target seems to have been idle. */
static void delete_before(struct archive *archive, int64_t time) {
  size_t kept = 0;

  unmark_recorded(archive, (struct span){0, time});
  ARRAY_FOREACH (stored, &archive->targets) {
    ARRAY_FOREACH (window, &stored->windows)
      window->is_merged = window->span.until <= time;
    delete_merged(archive, stored);
    if (stored->windows.count) {
      archive->targets.items[kept++] = *stored;
      continue;
    }
    unlinkat(archive->history.dir, target_path(stored->target).text,
             AT_REMOVEDIR);
    free(stored->windows.items);
  }
  archive->targets.count = kept;
}

void archive_abandon(struct archive *archive, struct span span) {
  ARRAY_FOREACH (stored, &archive->targets) {
    ARRAY_FOREACH (window, &stored->windows)
      window->is_merged =
          window->span.from == span.from && window->span.until == span.until;
    delete_merged(archive, stored);
  }
}

/* Merging */

/* Some adjacent windows of one target. */
struct run_of_windows {
  size_t first, count;
  const struct tier *tier;
};

static const struct tier *tier_of(const struct window_file *window,
                                  int64_t now) {
  for (const struct tier *tier = tiers; tier < tiers + COUNT_OF(tiers); tier++)
    if ((window->span.from / tier->length + 1) * tier->length + tier->age <=
        now)
      return tier;
  return NULL;
}

/* Finds windows that begin in the same stretch of their tier's length. */
static bool find_run(const struct stored_target *stored, int64_t now,
                     struct run_of_windows *ret) {
  const struct window_file *windows = stored->windows.items;

  for (size_t first = 0, end; first < stored->windows.count; first = end) {
    const struct tier *tier = tier_of(&windows[first], now);

    if (!tier)
      break;
    for (end = first + 1; end < stored->windows.count &&
                          windows[end].span.from / tier->length ==
                              windows[first].span.from / tier->length;)
      end++;
    *ret = (struct run_of_windows){first, end - first, tier};
    if (ret->count > 1)
      return true;
  }
  return false;
}

/* A part that is damaged or deleted becomes a gap. */
static int add_part(struct archive *archive, struct profile *merged,
                    const char *path, struct span span, bool drops_pids,
                    struct error *error) {
  struct profile *part = NULL;
  int status = profile_load(path, &part, error);

  if (status == 0 && (status = profile_merge(merged, part, drops_pids)) < 0)
    fail_errno(error, status);
  profile_free(part);
  if (status != -EINVAL && status != -ENOENT)
    return status;
  unmark_recorded(archive, span);
  return 0;
}

static int merge(struct archive *archive, struct stored_target *stored,
                 struct run_of_windows run, struct error *error) {
  struct window_file whole = {.span = stored->windows.items[run.first].span};
  struct profile *merged = profile_new();
  int status = 0;

  if (!merged)
    return fail_errno(error, -ENOMEM);
  merged->max_bytes = MAX_MERGED_BYTES;
  for (size_t i = run.first; status == 0 && i < run.first + run.count; i++) {
    const struct window_file *part = &stored->windows.items[i];

    status = add_part(archive, merged, path_of(archive, stored, part).text,
                      part->span, run.tier->drops_pids, error);
    whole.span.until = MAX(whole.span.until, part->span.until);
    whole.serial = MAX(whole.serial, part->serial);
  }
  if (status == 0 && profile_is_half_full(merged))
    profile_comment(merged, PROFILE_WHY_NO_PID);
  if (status == 0) {
    merged->time = whole.span.from * (int64_t)NS_PER_MS;
    merged->duration = span_length(whole.span) * (int64_t)NS_PER_MS;
    status = store(archive, stored, whole, merged, true, error);
  }
  profile_free(merged);
  if (status < 0)
    return status;

  /*
   * If the other parts were damaged, it may have replaced one of the same name.
   */
  const struct window_file *made =
      &stored->windows.items[stored->windows.count - 1];
  for (size_t i = run.first; i < run.first + run.count; i++) {
    struct window_file *part = &stored->windows.items[i];

    if (compare_window_files(part, made) == 0 && part->serial == made->serial)
      part->serial = -1;
    part->is_merged = true;
  }
  delete_merged(archive, stored);
  array_sort(&stored->windows, compare_window_files);
  return 0;
}

int archive_tidy(struct archive *archive, int64_t now, struct error *error) {
  struct run_of_windows run;

  if (archive_bytes(archive) > archive->max_bytes) {
    delete_before(archive, end_of_oldest(archive));
    return 1;
  }
  for (; archive->next_to_tidy < archive->targets.count;
       archive->next_to_tidy++) {
    struct stored_target *stored =
        &archive->targets.items[archive->next_to_tidy];

    if (find_run(stored, now, &run)) {
      int status = merge(archive, stored, run, error);

      archive->next_to_tidy += status < 0;
      return status < 0 ? status : 1;
    }
  }
  archive->next_to_tidy = 0;
  return 0;
}

/* Opening */

static int make_folder(const char *path, struct error *error) {
  return mkdir(path, FOLDER_MODE) < 0 && errno != EEXIST
             ? fail(error, errno, "cannot make %s: %s", path, strerror(errno))
             : 0;
}

static int create(const char *directory, struct error *error) {
  static const char *const folders[] = {"", HISTORY_FOLDER,
                                        HISTORY_FOLDER "/" RECORDED_FOLDER,
                                        HISTORY_FOLDER "/" TARGETS_FOLDER};
  char path[PATH_MAX], format[16];
  int status = 0;

  for (size_t i = 0; status == 0 && i < COUNT_OF(folders); i++) {
    text_format(path, sizeof(path), "%s/%s", directory, folders[i]);
    status = make_folder(path, error);
  }
  text_format(path, sizeof(path), "%s/" HISTORY_FOLDER "/" FORMAT_FILE,
              directory);
  text_format(format, sizeof(format), "%d\n", HISTORY_FORMAT);
  return status < 0 || access(path, F_OK) == 0
             ? status
             : draft_save(path, format, strlen(format), error);
}

/* It also finishes a merge that was cut short. */
static int take_stock(struct archive *archive) {
  strings_t targets = {0};
  int status = history_list_targets(&archive->history, &targets);

  ARRAY_FOREACH (target, &targets) {
    struct stored_target *stored =
        status == 0 ? find_or_add_target(archive, *target) : NULL;

    if (!stored) {
      status = status ? status : -ENOMEM;
      break;
    }
    status = history_list_windows(&archive->history, *target, &stored->windows);
    ARRAY_FOREACH (window, &stored->windows)
      charge(archive, stored, window);
    delete_merged(archive, stored);
  }
  strings_done(&targets);
  return status < 0
             ? status
             : history_list_recorded(&archive->history, &archive->recorded);
}

/* The writer may have been killed among the targets of its last window. */
static void abandon_unfinished(struct archive *archive) {
  struct span last = {0};

  ARRAY_FOREACH (stored, &archive->targets)
    ARRAY_FOREACH (window, &stored->windows)
      if (window->serial == archive->serial)
        last = window->span;
  ARRAY_FOREACH (span, &archive->recorded)
    if (span_length(span_common(*span, last)) > 0)
      return;
  archive_abandon(archive, last);
}

static int set_up(struct archive *archive, const char *directory,
                  struct error *error) {
  int status = create(directory, error);

  if (status == 0)
    status = history_open(&archive->history, directory, error);
  if (status < 0)
    return status;
  if (flock(archive->history.dir, LOCK_EX | LOCK_NB) < 0 &&
      errno == EWOULDBLOCK)
    return fail(error, EBUSY, "another cgperf writes the history in %s",
                directory);
  status = take_stock(archive);
  if (status < 0)
    return cannot(archive, "list", TARGETS_FOLDER, status, error);
  abandon_unfinished(archive);
  return 0;
}

int archive_open(const char *directory, uint64_t max_bytes,
                 struct archive **ret, struct error *error) {
  struct archive *archive = malloc(sizeof(*archive));

  if (!archive)
    return fail_errno(error, -ENOMEM);
  *archive = (struct archive){.history.dir = -1, .max_bytes = max_bytes};

  int status = set_up(archive, directory, error);
  if (status < 0) {
    archive_close(archive);
    return status;
  }
  *ret = archive;
  return 0;
}

void archive_close(struct archive *archive) {
  if (!archive)
    return;
  ARRAY_FOREACH (stored, &archive->targets)
    free(stored->windows.items);
  free(archive->targets.items);
  free(archive->recorded.items);
  history_close(&archive->history);
  free(archive);
}
