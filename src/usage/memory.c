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
  const char *usage, *limit, *inactive_file;
  const char *numa_rows; /* between spaces; they add up */
} names_in[] = {
    [1] = {"memory.usage_in_bytes", "memory.limit_in_bytes",
           "total_inactive_file", "hierarchical_total"},
    [2] = {"memory.current", "memory.max", "inactive_file", "anon file"},
};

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

static int read_files(int dir, int version, struct memory *memory) {
  const struct names *names = &names_in[version];
  uint64_t usage, limit, inactive;
  char *text;

  int status = file_read_u64(dir, names->usage, &usage);
  if (status < 0)
    return status;
  memory->of[MEMORY_USAGE] = (double)usage;
  if (file_read_u64(dir, names->limit, &limit) == 0 && limit < NO_LIMIT)
    memory->of[MEMORY_LIMIT] = (double)limit;

  status = file_read(dir, "memory.stat", MAX_FILE, &text);
  if (status < 0)
    return status;
  if (text_keyed(text, names->inactive_file, &inactive) == 0)
    memory->of[MEMORY_WORKING_SET] =
        usage > inactive ? (double)(usage - inactive) : 0;
  free(text);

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
