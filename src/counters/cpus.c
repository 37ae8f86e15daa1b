// SPDX-License-Identifier: MIT
#include "counters/cpus.h"

#include "base/fd.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define CPU_DIR "sys/devices/system/cpu"
#define PMU_DIR "sys/bus/event_source/devices"

static int read_pmu_cpus(const struct host *host, const char *pmu,
                         bool ret[CPUS_MAX]) {
  char path[PATH_MAX];

  text_format(path, sizeof(path), PMU_DIR "/%s/cpus", pmu);
  return file_read_cpus(host->root, path, ret);
}

/* A core PMU is called "cpu" or has a list of "cpus"; others have "cpumask". */
static int find_pmus(struct cpus *cpus, const struct host *host) {
  DIR *devices = dir_open(host->root, PMU_DIR);
  if (!devices)
    return errno == ENOENT ? 0 : -errno;

  for (const struct dirent *entry;
       cpus->nr_pmus < CPUS_MAX_PMUS && (entry = dir_next(devices));) {
    struct pmu *pmu = &cpus->pmus[cpus->nr_pmus];
    bool listed[CPUS_MAX];
    char path[PATH_MAX];
    uint64_t type;

    text_format(path, sizeof(path), "%s/type", entry->d_name);
    if ((strcmp(entry->d_name, "cpu") == 0 ||
         read_pmu_cpus(host, entry->d_name, listed) == 0) &&
        file_read_u64(dirfd(devices), path, &type) == 0 &&
        text_format(pmu->name, sizeof(pmu->name), "%s", entry->d_name)) {
      pmu->type = (uint32_t)type;
      cpus->nr_pmus++;
    }
  }
  closedir(devices);
  return 0;
}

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

static void assign_pmus(struct cpus *cpus, const struct host *host) {
  for (size_t pmu = 1; pmu < cpus->nr_pmus; pmu++) {
    bool listed[CPUS_MAX];

    if (read_pmu_cpus(host, cpus->pmus[pmu].name, listed) < 0)
      continue;
    ARRAY_FOREACH (cpu, &cpus->online)
      if (listed[cpu->id])
        cpu->pmu = pmu;
  }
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

int cpus_refresh(struct cpus *cpus, const struct host *host) {
  struct cpus now = *cpus;
  bool online[CPUS_MAX];

  int status = file_read_cpus(cpus->folder, "online", online);
  memset(&now.online, 0, sizeof(now.online));
  for (const bool *at = online;
       status == 0 && (at = memchr(at, true, (size_t)(online + CPUS_MAX - at)));
       at++) {
    int id = (int)(at - online);
    struct cpu cpu = {.id = id, .generation = generation_of(cpus, id)};
    status = array_push(&now.online, cpu);
  }
  if (status == 0 && now.online.count == 0)
    status = -ENODEV;
  if (status < 0 || same_cpus(cpus, &now)) {
    free(now.online.items);
    return status;
  }
  assign_pmus(&now, host);
  free(cpus->online.items);
  *cpus = now;
  return 1;
}

int cpus_init(struct cpus *cpus, const struct host *host) {
  *cpus = (struct cpus){.folder =
                            fd_keep(openat(host->root, CPU_DIR,
                                           O_PATH | O_DIRECTORY | O_CLOEXEC))};
  int status = cpus->folder < 0 ? cpus->folder : find_pmus(cpus, host);
  if (status == 0)
    status = cpus_refresh(cpus, host);
  return status < 0 ? status : 0;
}

void cpus_done(struct cpus *cpus) {
  free(cpus->online.items);
  fd_drop(&cpus->folder);
  *cpus = (struct cpus){.folder = -1};
}
