// SPDX-License-Identifier: MIT
#include "usage/memory.h"

#include "base/file.h"
#include "base/text.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define MAX_FILE ((size_t)1 << 20)

/* Cgroup v1 writes "no limit" as the largest number of whole pages. */
#define NO_LIMIT (UINT64_C(1) << 62)

static const struct names {
  const char *usage, *limit, *events;                   /* files */
  const char *anonymous, *inactive_file, *major_faults; /* in memory.stat */
  const char *dirty, *writeback;                        /* likewise */
  const char *numa_rows; /* between spaces; they add up */
} names_in[] = {
    [1] = {"memory.usage_in_bytes", "memory.limit_in_bytes",
           "memory.oom_control", "total_rss", "total_inactive_file",
           "total_pgmajfault", "total_dirty", "total_writeback",
           "hierarchical_total"},
    [2] = {"memory.current", "memory.max", "memory.events", "anon",
           "inactive_file", "pgmajfault", "file_dirty", "file_writeback",
           "anon file"},
};

static const struct names *names_for(const struct hierarchies *hierarchies) {
  return &names_in[hierarchies->of[FACET_MEMORY].version];
}

static void add(double *sum, double part) {
  *sum = isnan(*sum) ? part : *sum + part;
}

/* Rows are "anon N0=4096 N1=0", or on v1 "total=1 N0=1 N1=0" in pages. */
static void parse_nodes(char *text, const struct names *names, double unit,
                        struct memory *memory) {
  while (text) {
    char *cells = strsep(&text, "\n");

    if (!text_has_word(names->numa_rows, " ", strsep(&cells, " =")))
      continue;
    while (cells) {
      char *cell = strsep(&cells, " ");
      const char *name = text_after(strsep(&cell, "="), "N");
      uint64_t node, amount;

      if (!name || !cell || text_to_u64(name, &node) < 0 ||
          text_to_u64(cell, &amount) < 0)
        continue;
      add(&memory->of[MEMORY_RESIDENT], (double)amount * unit);
      if (node < MEMORY_MAX_NODES)
        add(&memory->resident_on[node], (double)amount * unit);
    }
  }
}

static double number_after(const char *text, const char *key) {
  uint64_t number;

  return text_keyed(text, key, &number) == 0 ? (double)number : NAN;
}

static double read_limit(int dir, const struct names *names) {
  char text[32];
  uint64_t limit;

  int status = file_read_short(dir, names->limit, text, sizeof(text));
  if (status < 0)
    return usage_is_absent(status) ? INFINITY : NAN;
  return text_to_u64(text, &limit) == 0 && limit < NO_LIMIT ? (double)limit
                                                            : INFINITY;
}

/*
 * memory.stat lags behind the usage, and can show more inactive cache than
 * there is memory in use. Anonymous memory is in the working set whatever
 * it shows.
 */
static double working_set(double usage, double inactive, double anonymous) {
  if (isnan(inactive) || (inactive > usage && isnan(anonymous)))
    return NAN;
  return fmin(usage, fmax(usage - inactive, anonymous));
}

static void parse_stat(const char *text, const struct names *names,
                       double *of) {
  double inherited = number_after(text, "hierarchical_memory_limit");

  of[MEMORY_WORKING_SET] =
      working_set(of[MEMORY_USAGE], number_after(text, names->inactive_file),
                  number_after(text, names->anonymous));
  of[MEMORY_MAJOR_FAULTS] = number_after(text, names->major_faults);

  /* Only cgroup v1 has these two. */
  of[MEMORY_SWAP] = number_after(text, "total_swap");
  if (inherited < (double)NO_LIMIT)
    of[MEMORY_LIMIT] = fmin(of[MEMORY_LIMIT], inherited);
}

static int read_files(int dir, int version, struct memory *memory) {
  const struct names *names = &names_in[version];
  uint64_t usage, swap;
  char *text;

  int status = file_read_u64(dir, names->usage, &usage);
  if (status < 0)
    return status;
  memory->of[MEMORY_USAGE] = (double)usage;
  memory->of[MEMORY_LIMIT] = read_limit(dir, names);

  status = file_read(dir, "memory.stat", MAX_FILE, &text);
  if (status < 0)
    return status;
  parse_stat(text, names, memory->of);
  free(text);
  if (version == 2 && file_read_u64(dir, "memory.swap.current", &swap) == 0)
    memory->of[MEMORY_SWAP] = (double)swap;

  status = file_read(dir, "memory.numa_stat", MAX_FILE, &text);
  if (status < 0)
    return usage_is_absent(status) ? 0 : status;
  parse_nodes(text, names, version == 1 ? (double)sysconf(_SC_PAGESIZE) : 1,
              memory);
  free(text);
  return 0;
}

int memory_read(const struct hierarchies *hierarchies,
                const struct cgroup *cgroup, struct memory *ret) {
  for (size_t i = 0; i < NR_MEMORY_SERIES; i++)
    ret->of[i] = NAN;
  for (size_t i = 0; i < MEMORY_MAX_NODES; i++)
    ret->resident_on[i] = NAN;

  int dir = hierarchies_open(hierarchies, FACET_MEMORY, cgroup);
  if (dir < 0)
    return dir;
  int status = read_files(dir, hierarchies->of[FACET_MEMORY].version, ret);
  close(dir);
  return status;
}

double memory_read_limit(const struct hierarchies *hierarchies,
                         const struct cgroup *cgroup) {
  int dir = hierarchies_open(hierarchies, FACET_MEMORY, cgroup);
  if (dir < 0)
    return usage_is_absent(dir) ? INFINITY : NAN;

  double limit = read_limit(dir, names_for(hierarchies));
  close(dir);
  return limit;
}

int memory_read_unwritten(const struct hierarchies *hierarchies,
                          const struct cgroup *cgroup, uint64_t *ret) {
  const struct names *names = names_for(hierarchies);
  uint64_t dirty, writeback;
  char *text;

  int dir = hierarchies_open(hierarchies, FACET_MEMORY, cgroup);
  if (dir < 0)
    return dir;
  int status = file_read(dir, "memory.stat", MAX_FILE, &text);
  close(dir);
  if (status < 0)
    return status;

  if ((status = text_keyed(text, names->dirty, &dirty)) == 0 &&
      (status = text_keyed(text, names->writeback, &writeback)) == 0)
    *ret = dirty + writeback;
  free(text);
  return status;
}

int memory_read_kills(const struct hierarchies *hierarchies,
                      const struct cgroup *cgroup, struct oom_counts *ret) {
  int dir = hierarchies_open(hierarchies, FACET_MEMORY, cgroup);
  if (dir < 0)
    return dir;

  *ret = (struct oom_counts){0};
  int status = file_read_keyed(dir, names_for(hierarchies)->events, "oom_kill",
                               &ret->all);
  if (status == 0 && ret->all) {
    status = file_read_keyed(dir, "memory.events.local", "oom_kill", &ret->own);
    status = usage_is_absent(status) ? 0 : status;
  }
  close(dir);
  return status;
}
