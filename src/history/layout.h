// SPDX-License-Identifier: MIT
/*
 * The files of a history, in the folder "history" of the Directory:
 *
 *   format                                    the version: "1"
 *   recorded/FROM-UNTIL                       an empty file for each stretch of
 *                                             time that was sampled and stored
 *   targets/NAME/FROM-UNTIL-CPU-SERIAL.pb.gz  one window of a target, as pprof
 *
 * FROM and UNTIL are milliseconds since 1970, and CPU is the window's CPU time
 * in milliseconds. A target that did not run in a window has no file for it, so
 * only "recorded" tells idle time from a gap.
 *
 * SERIAL grows with each window. A merged window has the highest serial of its
 * parts. Those are deleted once it is on disk, and are ignored until then.
 */
#ifndef CGPERF_HISTORY_LAYOUT_H
#define CGPERF_HISTORY_LAYOUT_H

#include "history/span.h"

#include <limits.h>

#define HISTORY_FORMAT 1
#define HISTORY_FOLDER "history"
#define FORMAT_FILE "format"
#define RECORDED_FOLDER "recorded"
#define TARGETS_FOLDER "targets"

struct history_dir {
  int dir;
  char path[PATH_MAX];
};

/* Gives -ENOENT if the Directory has no history, and refuses a newer format. */
int history_open(struct history_dir *history, const char *directory,
                 struct error *error);
void history_close(struct history_dir *history);

struct window_file {
  struct span span;
  int64_t cpu_ms, serial;
  uint64_t bytes; /* on disk; history_list_windows() leaves it 0 */
  bool is_merged; /* into another, so it only awaits its deletion */
};

typedef ARRAY(struct window_file) window_files_t;

/* A path within the history. */
struct history_path {
  char text[256];
};
struct history_path target_path(const char *target);
struct history_path window_path(const char *target,
                                const struct window_file *window);
struct history_path recorded_path(struct span span);

/* These add to an empty list, in the order of time or of names. */
int history_list_targets(const struct history_dir *history, strings_t *ret);
int history_list_windows(const struct history_dir *history, const char *target,
                         window_files_t *ret);
int history_list_recorded(const struct history_dir *history, spans_t *ret);

/* Whether the history has a window of this target. */
bool history_has_target(const struct history_dir *history, const char *target);

/* Whether a span reaches past the last window that has been stored. */
bool history_lacks_end_of(const struct history_dir *history, struct span span);

/* For array_sort(): by their beginnings, and the longer one first. */
int compare_window_files(const void *left, const void *right);

#endif
