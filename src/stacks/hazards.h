// SPDX-License-Identifier: MIT
/*
 * A workload's files can crash or hang the helpers that read them. So before
 * each such step a helper notes what it is about to do, in memory that it
 * shares with the sampler. If it fails, the sampler bars that step and starts
 * new helpers, which leave it out.
 */
#ifndef CGPERF_STACKS_HAZARDS_H
#define CGPERF_STACKS_HAZARDS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_BARRED 256
#define DEBUGINFOD_URLS_SIZE 1024

enum hazard_kind {
  HAZARD_NONE,
  HAZARD_PROCESS,    /* reading /proc about a process; the key is its pid */
  HAZARD_PERF_MAP,   /* likewise */
  HAZARD_FILE,       /* opening or parsing a file; the key is its inode */
  HAZARD_DEBUG_FILE, /* finding and parsing that file's debug file */
  HAZARD_DEMANGLING, /* demangling one of that file's names */
  HAZARD_FILESYSTEM, /* only barred: every step with this device */
  HAZARD_DOWNLOAD,   /* never barred: it has a time limit of its own */
};

struct hazard {
  uint64_t kind;
  uint64_t key;
  uint64_t device; /* of the file, or 0 */
};

/* What one helper is doing. */
struct helper_activity {
  struct hazard hazard;
  uint64_t steps; /* it grows whenever a step begins or ends */
};

enum helper_id { HELPER_OPENER, HELPER_STACKS, NR_HELPERS };

struct debuginfod_settings {
  char urls[DEBUGINFOD_URLS_SIZE]; /* with spaces between them; or "" */
  char cache[PATH_MAX];
  char proxies[3][DEBUGINFOD_URLS_SIZE]; /* as variables of the environment */
  uint64_t patience;                     /* with one download, in ns */
};

/* What the sampler has decided for its helpers. */
struct helper_settings {
  uint64_t table_bytes; /* for all tables of symbols and unwinding rules */
  uint64_t dwarf_bytes; /* for what gives lines and inlined functions */
  uint64_t max_memory;  /* the limit on the stacks helper's address space */
  bool wants_allocators;
  struct debuginfod_settings debuginfod;
};

/* The memory that the sampler fills in, and shares with its helpers. */
struct helper_page {
  struct helper_activity activities[NR_HELPERS];
  struct hazard barred[MAX_BARRED];
  struct helper_settings settings;
};

/*
 * Maps the page, closes its descriptor, and from now on reports as this
 * helper. Returns NULL if it fails. A process that never calls it is barred
 * from nothing.
 */
const struct helper_page *hazards_attach(int fd, enum helper_id helper);

/*
 * Notes that a step begins, and returns false if it is barred. Either way, call
 * hazard_end() afterwards with what this has put into `ret_outer`.
 */
bool hazard_begin(struct hazard hazard, struct hazard *ret_outer);
void hazard_end(struct hazard outer);

#endif
