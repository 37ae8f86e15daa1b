// SPDX-License-Identifier: MIT
/* A run, or some plain files, read once and made ready for a report. */
#ifndef CGPERF_REPORT_DIGEST_H
#define CGPERF_REPORT_DIGEST_H

#include "report/summary.h"
#include "run/run.h"

/* One file. */
struct stored_window {
  char *path;
  double at;      /* seconds into the run */
  double seconds; /* of sampling; 0 for a snapshot, or if it is not known */
  double total;
};

/* The profiles of one kind from one source. They all have one type. */
struct track {
  char type[PROFILE_MAX_STRING], unit[PROFILE_MAX_STRING];
  ARRAY(struct stored_window) windows;
  size_t nr_refused;

  /* What one sample stands for, on average; 0 if the values are exact. */
  double grain;

  /* Over all windows, for any kind but KIND_HEAP. */
  struct profile *summary;
  double total, seconds, samples;
  /*
   * The samples times their period, whether the total was scaled or not;
   * or NaN.
   */
  double sampled;
  double truncated; /* the part of the total whose stacks were cut */

  strings_t comments; /* of a profile of the whole run */
};

struct digest {
  struct run run; /* plain files make one source, and have no path */
  struct track tracks[RUN_MAX_SOURCES][NR_KINDS];
  strings_t refused; /* why, for each file that could not be used */
};

/*
 * Both read the profiles into a digest; free it with digest_free(). A file that
 * is corrupt or too large is logged and left out. They return -ENODATA if that
 * leaves none.
 */
int digest_run(const char *path, struct digest **ret, struct error *error);
int digest_files(char *const *paths, size_t count, struct digest **ret,
                 struct error *error);
void digest_free(struct digest *digest);

/* Adds the run's name, its length and its faults to the object that is open. */
void digest_put_json(const struct digest *digest, yajl_gen json);

/* "CPU", "Heap in use", "Resident memory (PSS)": what the type measures. */
const char *track_title(const struct track *track);

/* The largest of the snapshots up to so many seconds after the first. */
const struct stored_window *track_peak(const struct track *track, double span);

/*
 * Reads a window's file again, and adds it to the summary. Returns -ENOENT if
 * the file lacks the type.
 */
int stored_window_add(const struct stored_window *window, const char *type,
                      struct profile *summary, struct addition how,
                      struct error *error);

#endif
