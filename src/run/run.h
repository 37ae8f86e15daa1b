// SPDX-License-Identifier: MIT
/*
 * A run: a folder of pprof files with a manifest. docs/runs.md has the format.
 */
#ifndef CGPERF_RUN_RUN_H
#define CGPERF_RUN_RUN_H

#include "run/readings.h"

#include <limits.h>

#define RUN_FORMAT 1
#define RUN_MANIFEST "manifest.json"
#define RUN_NAME_SIZE 128 /* for labels too */
#define RUN_MAX_SOURCES 32

enum profile_kind { KIND_CPU, KIND_HEAP, NR_KINDS };

/* "cpu" and "heap". */
extern const char *const kind_names[NR_KINDS];

enum source_state { SOURCE_AWAITED, SOURCE_UP, SOURCE_GIVEN_UP };

struct run_source {
  char label[RUN_NAME_SIZE];
  char origin[512]; /* for people, and without credentials */
  enum source_state state;
  uint64_t failures, lost_samples;
  struct error problem; /* the latest */
  readings_t readings;
};

/* A zeroed run is empty. */
struct run {
  char name[RUN_NAME_SIZE];
  char path[PATH_MAX];
  char started[32]; /* in UTC */
  double interval, seconds;
  bool finished; /* its collector came to an orderly end */
  size_t nr_sources;
  struct run_source sources[RUN_MAX_SOURCES];
};

/* Names and labels become file names and links. `what` is for the message. */
int run_check_name(const char *name, const char *what, struct error *error);

/* Makes a folder, and those above it. */
int run_make_folder(const char *path, struct error *error);

/* Claims DIR/NAME for a run that has its sources; -EEXIST if that is taken. */
int run_create(struct run *run, const char *dir, const char *name,
               struct error *error);

/* Undoes run_create(), for a run that never began. It deletes no profile. */
void run_discard(const struct run *run);

int run_save(const struct run *run, struct error *error);

/* Adds all but its counters to the object that is open. */
void run_put_source(const struct run_source *source, yajl_gen json);

/* For both, call run_done() even if they fail. -ENOENT: there is no run. */
int run_load(struct run *run, const char *path, struct error *error);
int run_parse(struct run *run, const char *manifest, struct error *error);
void run_done(struct run *run);

/* A path in the run's folder. The longest of them fits. */
struct run_path {
  char text[PATH_MAX + 4 * RUN_NAME_SIZE];
};

struct run_path run_file(const struct run *run, const char *name);

/* Of the profile that was taken so many milliseconds into the run. */
struct run_path run_profile(const struct run *run,
                            const struct run_source *source,
                            enum profile_kind kind, uint64_t ms);

typedef ARRAY(uint64_t) times_t;

/* Adds the times of the stored profiles, in order. */
int run_list(const struct run *run, const struct run_source *source,
             enum profile_kind kind, times_t *ret);

#endif
