// SPDX-License-Identifier: MIT
/*
 * A run: a folder of pprof files with a manifest. docs/runs.md has the format.
 */
#ifndef CGPERF_RUN_RUN_H
#define CGPERF_RUN_RUN_H

#include "run/alerts.h"
#include "run/readings.h"

#include <limits.h>

#define RUN_FORMAT 1
#define RUN_MANIFEST "manifest.json"
#define RUN_CONTROL "control"
#define RUN_REPORT "report" /* and ".md" or ".html" */
#define RUN_COMPARISON_PREFIX "compare-"
#define RUN_LOG "collector.log"
#define RUN_NAME_SIZE 128 /* for labels too */
#define RUN_MAX_SOURCES 32

enum profile_kind { KIND_CPU, KIND_HEAP, KIND_OFFCPU, KIND_ALLOCS, NR_KINDS };

/*
 * The first two are taken at each interval, and runs are compared by them. Of
 * the others a source has one profile, which covers the whole run.
 */
#define NR_PERIODIC_KINDS KIND_OFFCPU

/* "cpu", "heap", "offcpu" and "allocs". */
extern const char *const kind_names[NR_KINDS];

enum source_state { SOURCE_AWAITED, SOURCE_UP, SOURCE_GIVEN_UP };

struct run_source {
  char label[RUN_NAME_SIZE];
  char origin[512]; /* for people, and without credentials */
  enum source_state state;
  uint64_t failures; /* profiles that could not be taken or stored */
  uint64_t lost_samples, restarts;
  double ended; /* when it was last seen, if it went before the end; else 0 */
  bool memory_is_slow; /* some snapshots were left out, as they cost too much */
  struct error problem; /* the latest */
  readings_t readings;
};

/* The command that `cgperf profile run` was given. */
struct run_command {
  bool is_on_record; /* false without a command, and in a run of cgperf 0.1.0 */
  bool is_source; /* it ran in a cgroup of its own, which is the one source */
  bool has_ended;
  int status;     /* then, as a shell gives it: 139 after SIGSEGV */
  double seconds; /* and for how long it ran after the delay */
};

/* The machine on which the run was collected. Times are of all its CPUs. */
struct run_host {
  bool is_known, may_be_vm;
  double busy, stolen; /* seconds */
};

/* A zeroed run is empty. */
struct run {
  char name[RUN_NAME_SIZE];
  char path[PATH_MAX];
  char started[32]; /* in UTC */
  double interval, seconds;
  bool finished; /* its collector came to an orderly end */
  struct run_command command;
  struct run_host host;
  struct alerts alerts;
  size_t nr_sources;
  struct run_source sources[RUN_MAX_SOURCES];
};

/* Names and labels become file names and links. `what` is for the message. */
int run_check_name(const char *name, const char *what, struct error *error);

int run_save(const struct run *run, struct error *error);

/*
 * Both add members to the open JSON object. The first adds the run's command,
 * host and alerts, and the second all of a source except its counters.
 */
void run_put_context(const struct run *run, yajl_gen json);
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

struct run_path run_folder(const struct run *run,
                           const struct run_source *source);

/* The path of the profile that was taken `ms` milliseconds into the run. */
struct run_path run_profile(const struct run *run,
                            const struct run_source *source,
                            enum profile_kind kind, uint64_t ms);

typedef ARRAY(uint64_t) times_t;

/* Adds the times of the stored profiles, in order. */
int run_list(const struct run *run, const struct run_source *source,
             enum profile_kind kind, times_t *ret);

#endif
