// SPDX-License-Identifier: MIT
/* Reads a target's CPU limits, its allowed CPUs, and whether it has threads. */
#ifndef CGPERF_WHY_CGROUPS_H
#define CGPERF_WHY_CGROUPS_H

#include "usage/pressure.h"
#include "why/evidence.h"

/* A CPU limit on one of the target's cgroups, or above them. */
struct cpu_limit {
  uint64_t cgroup; /* its id */
  bool is_above;
  double cpus;
  struct pressure before;
};

struct target_cgroups {
  const strings_t *paths;
  struct tree *tree;
  struct hierarchies hierarchies;
  ARRAY(struct cpu_limit) limits;
  double allowed_cpus;
};

/* Borrows the paths. Call target_cgroups_close() even if it fails. */
int target_cgroups_open(struct target_cgroups *cgroups, const struct host *host,
                        const strings_t *paths, struct error *error);
void target_cgroups_close(struct target_cgroups *cgroups);

enum presence { TARGET_REMOVED, TARGET_EMPTY, TARGET_HAS_THREADS };
enum presence target_cgroups_presence(struct target_cgroups *cgroups);

/* Writes the allowed CPUs, and the limit that has held it back the most. */
void target_cgroups_report(const struct target_cgroups *cgroups,
                           struct evidence *evidence);

#endif
