// SPDX-License-Identifier: MIT
#include "history/layout.h"

#include "base/file.h"
#include "base/text.h"
#include "cgroup/name.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define WINDOW_ENDING ".pb.gz"
#define MAX_DIGITS 15

int history_open(struct history_dir *history, const char *directory,
                 struct error *error) {
  uint64_t format = 0;
  int status = -ENAMETOOLONG;

  history->dir = -1;
  if (text_format(history->path, PATH_MAX - sizeof(struct history_path),
                  "%s/" HISTORY_FOLDER, directory)) {
    history->dir = open(history->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    status = history->dir < 0
                 ? -errno
                 : file_read_u64(history->dir, FORMAT_FILE, &format);
  }
  if (status == 0 && format == HISTORY_FORMAT)
    return 0;
  history_close(history);
  if (status == -ENOENT)
    return fail(error, ENOENT,
                "there is no history in %s; \"Continuous true\" keeps one",
                directory);
  if (status < 0)
    return fail(error, -status, "cannot read %s/" FORMAT_FILE ": %s%s",
                history->path, strerror(-status),
                status == -EACCES ? "; run as root" : "");
  return fail(error, EPROTO,
              "the history in %s has format %" PRIu64
              ", and this cgperf reads format %d; use a newer one",
              directory, format, HISTORY_FORMAT);
}

void history_close(struct history_dir *history) {
  if (history->dir >= 0)
    close(history->dir);
  history->dir = -1;
}

/* Names */

struct history_path target_path(const char *target) {
  struct history_path path;

  text_format(path.text, sizeof(path.text), TARGETS_FOLDER "/%s", target);
  return path;
}

struct history_path window_path(const char *target,
                                const struct window_file *window) {
  struct history_path path;

  text_format(path.text, sizeof(path.text),
              TARGETS_FOLDER "/%s/%" PRId64 "-%" PRId64 "-%" PRId64
                             "-%" PRId64 WINDOW_ENDING,
              target, window->span.from, window->span.until, window->cpu_ms,
              window->serial);
  return path;
}

struct history_path recorded_path(struct span span) {
  struct history_path path;

  text_format(path.text, sizeof(path.text),
              RECORDED_FOLDER "/%" PRId64 "-%" PRId64, span.from, span.until);
  return path;
}

/* Whether the name is so many numbers between dashes, and then the ending. */
static bool parse_name(const char *name, size_t count, const char *ending,
                       int64_t *ret) {
  for (size_t i = 0; i < count; i++) {
    if (i > 0 && *name++ != '-')
      return false;

    size_t digits = strspn(name, TEXT_DIGITS);
    if (!digits || digits > MAX_DIGITS || (*name == '0' && digits > 1))
      return false;
    ret[i] = strtoll(name, NULL, 10);
    name += digits;
  }
  return strcmp(name, ending) == 0 && ret[0] < ret[1];
}

/* Lists */

/* Gives each name to `take`. A folder that is absent is empty. */
static int list(const struct history_dir *history, const char *folder,
                int (*take)(const char *name, void *list), void *ret) {
  DIR *dir = dir_open(history->dir, folder);
  int status = 0;

  if (!dir)
    return errno == ENOENT ? 0 : -errno;
  while (status == 0) {
    errno = 0;

    const struct dirent *entry = readdir(dir);
    if (!entry) {
      status = -errno;
      break;
    }
    status = take(entry->d_name, ret);
  }
  closedir(dir);
  return status;
}

static int take_target(const char *name, void *targets) {
  return text_is_made_of(name, NAME_CHARACTERS) && strlen(name) < NAME_SIZE
             ? strings_add(targets, name)
             : 0;
}

int history_list_targets(const struct history_dir *history, strings_t *ret) {
  int status = list(history, TARGETS_FOLDER, take_target, ret);

  strings_sort(ret);
  return status;
}

bool history_has_target(const struct history_dir *history, const char *target) {

  return faccessat(history->dir, target_path(target).text, F_OK, 0) == 0;
}

static int take_window(const char *name, void *windows) {
  int64_t n[4];

  return parse_name(name, COUNT_OF(n), WINDOW_ENDING, n)
             ? array_push((window_files_t *)windows,
                          (struct window_file){.span = {n[0], n[1]},
                                               .cpu_ms = n[2],
                                               .serial = n[3]})
             : 0;
}

static int compare_spans(const void *left, const void *right) {
  const struct span *a = left, *b = right;

  return a->from != b->from ? ORDER(a->from, b->from)
                            : ORDER(b->until, a->until);
}

int compare_window_files(const void *left, const void *right) {
  const struct window_file *a = left, *b = right;
  int order = compare_spans(&a->span, &b->span);

  return order ? order : ORDER(b->cpu_ms, a->cpu_ms);
}

/*
 * A part lies within the window that it went into. So does a window from after
 * the clock was set back, but that has a higher serial.
 */
static void find_merged(window_files_t *windows) {
  const struct window_file *end = windows->items + windows->count;

  ARRAY_FOREACH (whole, windows)
    for (struct window_file *part = whole + 1;
         !whole->is_merged && part < end && part->span.from < whole->span.until;
         part++)
      part->is_merged |= part->span.until <= whole->span.until &&
                         part->serial <= whole->serial;
}

int history_list_windows(const struct history_dir *history, const char *target,
                         window_files_t *ret) {

  int status = list(history, target_path(target).text, take_window, ret);
  array_sort(ret, compare_window_files);
  if (ret->count)
    find_merged(ret);
  return status;
}

static int take_span(const char *name, void *spans) {
  int64_t n[2];

  return parse_name(name, COUNT_OF(n), "", n)
             ? array_push((spans_t *)spans, (struct span){n[0], n[1]})
             : 0;
}

int history_list_recorded(const struct history_dir *history, spans_t *ret) {
  int status = list(history, RECORDED_FOLDER, take_span, ret);

  array_sort(ret, compare_spans);
  return status;
}

bool history_lacks_end_of(const struct history_dir *history, struct span span) {
  spans_t recorded = {0};
  bool lacks = true;

  history_list_recorded(history, &recorded);
  ARRAY_FOREACH (each, &recorded)
    lacks &= each->until < span.until;
  free(recorded.items);
  return lacks;
}
