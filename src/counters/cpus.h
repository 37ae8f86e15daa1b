// SPDX-License-Identifier: MIT
/* The CPUs that are online, and the core PMU that each one has. */
#ifndef CGPERF_COUNTERS_CPUS_H
#define CGPERF_COUNTERS_CPUS_H

#include "base/model.h"
#include "counters/pmu.h"

#define CPUS_MAX_PMUS 4

struct cpu {
  int id;
  size_t pmu;          /* an index into pmus; 0 on a host without one */
  uint64_t generation; /* changes when the CPU goes offline and comes back */
  uint64_t cache;      /* its last-level cache: see host_cache_of() */
};

struct cpus {
  const struct host *host;
  const bool *ignored;      /* CPUS_MAX of them, or NULL */
  uint64_t ignored_caches;  /* the last-level caches of those CPUs */
  int folder;               /* in sysfs; each read looks into it */
  ARRAY(struct cpu) online; /* less the ignored ones */
  struct model model;
  pmus_t devices; /* every PMU */
  bool mediated;  /* see cpus_pmu_is_mediated() */

  /*
   * More names for events, or NULL. It is borrowed; set it after cpus_init().
   */
  const struct event_table *event_table;

  /* The core PMUs: none in most VMs, two or more on hybrid CPUs. */
  size_t nr_pmus;
  struct pmu pmus[CPUS_MAX_PMUS];
};

/* Borrows `host` and `ignored`. Call cpus_done() even if it fails. */
int cpus_init(struct cpus *cpus, const struct host *host, const bool *ignored,
              struct error *error);
void cpus_done(struct cpus *cpus);

/* Returns 1 if any CPU has come or gone since the last look, else 0. */
int cpus_refresh(struct cpus *cpus);

/*
 * Whether KVM hands the core PMU over to its guests. The kernel then allows
 * either such guests or events that count in guests, whichever come first.
 */
bool cpus_pmu_is_mediated(const struct cpus *cpus);

/* The socket's number, or a negative errno. */
int cpus_socket_of(const struct cpus *cpus, int cpu);

/* Whether an encoding that was made for the PMU of this type suits `pmu`. */
bool cpus_same_family(const struct cpus *cpus, const struct pmu *pmu,
                      uint32_t type);

/* Fills in the error that this host has no PMU, and returns -ENODEV. */
int cpus_fail_without_pmu(struct error *error);

#endif
