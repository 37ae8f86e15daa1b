// SPDX-License-Identifier: MIT
#include "counters/pmu.h"

#include "base/text.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#define DEVICES "sys/bus/event_source/devices"

/* What keeps a name from the user inside its folder. */
#define FILE_LETTERS TEXT_ALPHANUMERIC "_-"

static int read_text(const struct host *host, const struct pmu *pmu,
                     const char *folder, const char *name, const char *suffix,
                     char *ret, size_t size) {
  char path[PATH_MAX];

  if (!text_is_made_of(name, FILE_LETTERS))
    return -ENOENT;
  text_format(path, sizeof(path), DEVICES "/%s/%s%s%s", pmu->name, folder, name,
              suffix);
  return file_read_short(host->root, path, ret, size);
}

/* Gives -ENOENT if it has none. */
static int find_file(int devices, const char *pmu, const char *file) {
  char path[PATH_MAX];

  text_format(path, sizeof(path), "%s/%s", pmu, file);
  return faccessat(devices, path, F_OK, 0) < 0 ? -errno : 0;
}

static int add_pmu(int devices, const char *name, pmus_t *pmus) {
  struct pmu pmu = {.kind = PMU_CORE};
  char path[PATH_MAX];
  uint64_t type;

  if (!text_format(pmu.name, sizeof(pmu.name), "%s", name))
    return 0;
  text_format(path, sizeof(path), "%s/type", name);
  int status = file_read_u64(devices, path, &type);
  if (status < 0)
    return status == -ENOENT ? 0 : status;
  pmu.type = (uint32_t)type;

  if (strcmp(name, "cpu") != 0 &&
      (status = find_file(devices, name, "cpus")) == -ENOENT) {
    status = find_file(devices, name, "cpumask");
    pmu.kind = status == 0 ? PMU_UNCORE : PMU_KERNEL;
  }
  return status < 0 && status != -ENOENT ? status : array_push(pmus, pmu);
}

static int compare_pmus(const void *a, const void *b) {
  const struct pmu *x = a, *y = b;

  return strverscmp(x->name, y->name);
}

int pmu_list(const struct host *host, pmus_t *ret) {
  int status = 0;

  DIR *devices = dir_open(host->root, DEVICES);
  if (!devices)
    return errno == ENOENT ? 0 : -errno;
  for (const struct dirent *entry; status == 0 && (entry = dir_next(devices));)
    status = add_pmu(dirfd(devices), entry->d_name, ret);
  if (status == 0)
    status = -errno;
  closedir(devices);
  array_sort(ret, compare_pmus);
  return status;
}

int pmu_cpus(const struct host *host, const struct pmu *pmu,
             bool ret[CPUS_MAX]) {
  char path[PATH_MAX];

  text_format(path, sizeof(path), DEVICES "/%s/%s", pmu->name,
              pmu->kind == PMU_CORE ? "cpus" : "cpumask");
  return file_read_cpus(host->root, path, ret);
}

void pmu_family(const struct pmu *pmu, char ret[PMU_NAME_SIZE]) {
  memcpy(ret, pmu->name, PMU_NAME_SIZE);

  /* Some boxes are numbered by address, in hex; "amd_df" is not. */
  char *last = strrchr(ret, '_');
  if (last && text_is_made_of(last + 1, TEXT_HEX) &&
      strpbrk(last + 1, TEXT_DIGITS))
    *last = '\0';
}

bool pmu_answers_to(const struct pmu *pmu, const char *name) {
  char family[PMU_NAME_SIZE];

  pmu_family(pmu, family);
  const char *const names[] = {pmu->name, family,
                               text_after(pmu->name, "uncore_"),
                               text_after(family, "uncore_")};
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (names[i] && fnmatch(name, names[i], 0) == 0)
      return true;
  return false;
}

static __u64 *word_named(struct perf_event_attr *attr, const char *name) {
  if (strcmp(name, "config") == 0)
    return &attr->config;
  if (strcmp(name, "config1") == 0)
    return &attr->config1;
  return strcmp(name, "config2") == 0 ? &attr->config2 : NULL;
}

/* A format is a word and the bits that take the value: "config:0-7,32-35". */
int pmu_set_field(const struct host *host, const struct pmu *pmu,
                  const char *field, uint64_t value,
                  struct perf_event_attr *attr) {
  char format[PMU_TEXT_SIZE], *list = format;
  bool bits[64] = {false};

  __u64 *word = word_named(attr, field);
  if (word) {
    *word = value;
    return 0;
  }
  int status =
      read_text(host, pmu, "format/", field, "", format, sizeof(format));
  if (status < 0)
    return status;
  word = word_named(attr, strsep(&list, ":"));
  if (!word || !list || text_mark_list(list, bits, COUNT_OF(bits)) < 0)
    return -EOPNOTSUPP;
  for (size_t i = 0; i < COUNT_OF(bits); i++) {
    if (bits[i]) {
      *word = (*word & ~(UINT64_C(1) << i)) | (value & 1) << i;
      value >>= 1;
    }
  }
  return value ? -ERANGE : 0;
}

int pmu_find_alias(const struct host *host, const struct pmu *pmu,
                   const char *name, struct pmu_alias *ret) {
  char scale[64], lower[NAME_MAX + 1];
  const char *end;

  *ret = (struct pmu_alias){.scale = 1};
  int status =
      read_text(host, pmu, "events/", name, "", ret->terms, sizeof(ret->terms));
  if (status == -ENOENT) {
    text_format(lower, sizeof(lower), "%s", name);
    name = text_lower(lower);
    status = read_text(host, pmu, "events/", name, "", ret->terms,
                       sizeof(ret->terms));
  }
  if (status < 0)
    return status;
  if (read_text(host, pmu, "events/", name, ".unit", ret->unit,
                sizeof(ret->unit)) < 0)
    *ret->unit = '\0';
  status =
      read_text(host, pmu, "events/", name, ".scale", scale, sizeof(scale));
  if (status < 0)
    return status == -ENOENT ? 0 : status;
  status = text_to_double(scale, &end, &ret->scale);
  return status == 0 && *end ? -EINVAL : status;
}

int pmu_list_aliases(const struct host *host, const struct pmu *pmu,
                     strings_t *ret) {
  char path[PATH_MAX];
  int status = 0;

  text_format(path, sizeof(path), DEVICES "/%s/events", pmu->name);
  DIR *events = dir_open(host->root, path);
  if (!events)
    return errno == ENOENT ? 0 : -errno;
  for (const struct dirent *entry; status == 0 && (entry = readdir(events));)
    if (text_is_made_of(entry->d_name, FILE_LETTERS))
      status = strings_add(ret, entry->d_name);
  closedir(events);
  strings_sort(ret);
  return status;
}
