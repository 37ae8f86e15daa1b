// SPDX-License-Identifier: MIT
#include "counters/cpus.h"

#include "base/fd.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define CPU_DIR "sys/devices/system/cpu"

/*
 * Going offline kills a CPU's events for good, and they do not say so. The
 * kernel also removes the CPU's topology folder; the next has another inode.
 */
static uint64_t generation_of(const struct cpus *cpus, int cpu) {
  char path[64];
  struct stat about;

  text_format(path, sizeof(path), "cpu%d/topology", cpu);
  return fstatat(cpus->folder, path, &about, 0) == 0 ? about.st_ino : 0;
}

static int assign_pmus_and_caches(struct cpus *cpus) {
  ARRAY_FOREACH (cpu, &cpus->online)
    cpu->cache = host_cache_of(cpus->host, cpu->id);
  for (size_t pmu = 1; pmu < cpus->nr_pmus; pmu++) {
    bool listed[CPUS_MAX];

    int status = pmu_cpus(cpus->host, &cpus->pmus[pmu], listed);
    if (status < 0)
      return status;
    ARRAY_FOREACH (cpu, &cpus->online)
      if (listed[cpu->id])
        cpu->pmu = pmu;
  }
  return 0;
}

static bool same_cpus(const struct cpus *a, const struct cpus *b) {
  if (a->online.count != b->online.count)
    return false;
  for (size_t i = 0; i < a->online.count; i++)
    if (a->online.items[i].id != b->online.items[i].id ||
        a->online.items[i].generation != b->online.items[i].generation)
      return false;
  return true;
}

int cpus_refresh(struct cpus *cpus) {
  struct cpus now = *cpus;
  bool online[CPUS_MAX];

  int status = file_read_cpus(cpus->folder, "online", online);
  memset(&now.online, 0, sizeof(now.online));
  for (const bool *at = online;
       status == 0 && (at = memchr(at, true, (size_t)(online + CPUS_MAX - at)));
       at++) {
    int id = (int)(at - online);
    if (cpus->ignored && cpus->ignored[id])
      continue;
    struct cpu cpu = {.id = id, .generation = generation_of(cpus, id)};
    status = array_push(&now.online, cpu);
  }
  if (status == 0 && now.online.count == 0)
    status = -ENODEV;
  if (status < 0 || same_cpus(cpus, &now) ||
      (status = assign_pmus_and_caches(&now)) < 0) {
    free(now.online.items);
    return status;
  }
  free(cpus->online.items);
  *cpus = now;
  return 1;
}

bool cpus_pmu_is_mediated(const struct cpus *cpus) {
  char path[64], value[8];

  text_format(path, sizeof(path),
              "sys/module/kvm_%s/parameters/enable_mediated_pmu",
              cpus->model.vendor == VENDOR_AMD ? "amd" : "intel");
  return cpus->nr_pmus &&
         file_read_short(cpus->host->root, path, value, sizeof(value)) == 0 &&
         strcmp(value, "Y") == 0;
}

static int survey(struct cpus *cpus) {
  int status = pmu_list(cpus->host, &cpus->devices);
  if (status < 0)
    return status;
  ARRAY_FOREACH (pmu, &cpus->devices)
    if (pmu->kind == PMU_CORE && cpus->nr_pmus < CPUS_MAX_PMUS)
      cpus->pmus[cpus->nr_pmus++] = *pmu;
  status = model_detect(cpus->host, &cpus->model);
  cpus->mediated = cpus_pmu_is_mediated(cpus);
  return status < 0 ? status : cpus_refresh(cpus);
}

int cpus_init(struct cpus *cpus, const struct host *host, const bool *ignored,
              struct error *error) {
  int folder = openat(host->root, CPU_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);

  *cpus = (struct cpus){
      .host = host, .ignored = ignored, .folder = fd_keep(folder)};
  for (int id = 0; ignored && id < CPUS_MAX; id++)
    cpus->ignored_caches |= ignored[id] ? host_cache_of(host, id) : 0;

  int status = cpus->folder < 0 ? cpus->folder : survey(cpus);
  if (status == -ENODEV && ignored)
    return fail(error, ENODEV,
                "every CPU is ignored, by IgnoreCPUs or --ignore-cpus");
  if (status < 0)
    return fail(error, -status, "cannot list the CPUs in %s/sys: %s",
                host->prefix, strerror(-status));
  return 0;
}

void cpus_done(struct cpus *cpus) {
  free(cpus->online.items);
  free(cpus->devices.items);
  fd_drop(&cpus->folder);
  *cpus = (struct cpus){.folder = -1};
}

int cpus_socket_of(const struct cpus *cpus, int cpu) {
  uint64_t socket;
  char path[64];

  text_format(path, sizeof(path), "cpu%d/topology/physical_package_id", cpu);
  int status = file_read_u64(cpus->folder, path, &socket);
  return status < 0 ? status : (int)(socket & INT_MAX);
}

bool cpus_same_family(const struct cpus *cpus, const struct pmu *pmu,
                      uint32_t type) {
  char family[PMU_NAME_SIZE];

  if (pmu->kind == PMU_CORE)
    return type == pmu->type || (type == PERF_TYPE_RAW && cpus->nr_pmus == 1);
  pmu_family(pmu, family);
  ARRAY_FOREACH (other, &cpus->devices)
    if (other->type == type)
      return pmu_answers_to(other, family);
  return false;
}

int cpus_fail_without_pmu(struct error *error) {
  return fail(error, ENODEV,
              "this host has no PMU; in a VM, the hypervisor must provide one");
}
