// SPDX-License-Identifier: MIT
/* The CPUs that are online, and the core PMU that each one has. */
#ifndef CGPERF_COUNTERS_CPUS_H
#define CGPERF_COUNTERS_CPUS_H

#include "base/array.h"
#include "base/file.h"
#include "base/host.h"

#define CPUS_MAX_PMUS 4

struct cpu {
  int id;
  size_t pmu;          /* an index into pmus; 0 on a host without one */
  uint64_t generation; /* changes when the CPU goes offline and comes back */
};

struct pmu {
  char name[64];
  uint32_t type;
};

struct cpus {
  int folder; /* in sysfs; each read looks into it */
  ARRAY(struct cpu) online;
  size_t nr_pmus; /* 0 in most VMs, 2 or more on hybrid CPUs */
  struct pmu pmus[CPUS_MAX_PMUS];
};

/* Call cpus_done() even if it fails. */
int cpus_init(struct cpus *cpus, const struct host *host);
void cpus_done(struct cpus *cpus);

/* Returns 1 if any CPU has come or gone since the last look, else 0. */
int cpus_refresh(struct cpus *cpus, const struct host *host);

#endif
