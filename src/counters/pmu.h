// SPDX-License-Identifier: MIT
/* PMUs as sysfs describes them: their types, fields and named events. */
#ifndef CGPERF_COUNTERS_PMU_H
#define CGPERF_COUNTERS_PMU_H

#include "base/array.h"
#include "base/file.h"
#include "base/host.h"

#include <linux/perf_event.h>

#define PMU_NAME_SIZE 64
#define PMU_TEXT_SIZE 256

enum pmu_kind {
  PMU_KERNEL, /* counts for any task and needs no counter: software, msr */
  PMU_CORE,
  PMU_UNCORE, /* a unit of a socket, which cannot count by task */
};

struct pmu {
  char name[PMU_NAME_SIZE];
  uint32_t type;
  enum pmu_kind kind;
};

typedef ARRAY(struct pmu) pmus_t;

/* Lists all PMUs of this host, sorted by name. */
int pmu_list(const struct host *host, pmus_t *ret);

/* The CPUs that a core PMU is on, or that stand for an uncore PMU's sockets. */
int pmu_cpus(const struct host *host, const struct pmu *pmu,
             bool ret[CPUS_MAX]);

/* As in perf, "imc", "uncore_imc" and "uncore_imc_*" mean each uncore_imc_N. */
bool pmu_answers_to(const struct pmu *pmu, const char *name);

/* Gives its name without the number of the box. */
void pmu_family(const struct pmu *pmu, char ret[PMU_NAME_SIZE]);

/*
 * Sets a field of the PMU's format, such as "umask", in `attr`. Returns -ENOENT
 * if there is no such field, and -ERANGE if the value is too big.
 */
int pmu_set_field(const struct host *host, const struct pmu *pmu,
                  const char *field, uint64_t value,
                  struct perf_event_attr *attr);

struct pmu_alias {
  char terms[PMU_TEXT_SIZE]; /* "event=0x04,umask=0x03" */
  char unit[32];
  double scale;
};

int pmu_find_alias(const struct host *host, const struct pmu *pmu,
                   const char *name, struct pmu_alias *ret);

/* The names of its aliases, sorted. Call strings_done() either way. */
int pmu_list_aliases(const struct host *host, const struct pmu *pmu,
                     strings_t *ret);

#endif
