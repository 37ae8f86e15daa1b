// SPDX-License-Identifier: MIT
#include "counters/libpfm.h"

#include "base/text.h"

#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

static int encode(const char *name, struct perf_event_attr *attr,
                  pfm_pmu_info_t *pmu) {
  pfm_perf_encode_arg_t encoded = {.size = sizeof(encoded), .attr = attr};
  pfm_event_info_t event = {.size = sizeof(event)};

  int result = pfm_initialize();
  if (result == PFM_SUCCESS)
    result = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3 | PFM_PLMH,
                                       PFM_OS_PERF_EVENT, &encoded);
  if (result == PFM_SUCCESS)
    result = pfm_get_event_info(encoded.idx, PFM_OS_PERF_EVENT, &event);
  return result == PFM_SUCCESS ? pfm_get_pmu_info(event.pmu, pmu) : result;
}

int libpfm_resolve(const char *name, struct libpfm_event *ret,
                   struct error *error) {
  struct perf_event_attr attr = {.size = sizeof(attr)};
  pfm_pmu_info_t pmu = {.size = sizeof(pmu)};

  /* libpfm would take the first of a list and drop the rest. */
  if (strchr(name, ','))
    return fail(error, ENOENT, "\"%s\" is not the name of one event", name);
  int result = encode(name, &attr, &pmu);
  if (result != PFM_SUCCESS)
    return fail(error, ENOENT,
                "this CPU has no event \"%s\" (libpfm: %s); \"cgperf events\" "
                "lists those that it has",
                name, pfm_strerror(result));
  if (pmu.type == PFM_PMU_TYPE_UNCORE)
    return fail(error, EOPNOTSUPP,
                "\"%s\" is an uncore event, which belongs to no cgroup", name);

  *ret = (struct libpfm_event){
      .type = attr.type, .config = {attr.config, attr.config1, attr.config2}};
  if (attr.exclude_user || attr.exclude_kernel)
    text_append(ret->modifiers, sizeof(ret->modifiers), "%s%s%s",
                attr.exclude_user ? "" : "u", attr.exclude_kernel ? "" : "k",
                attr.exclude_hv ? "" : "h");
  /* By default libpfm excludes guests, which is all that a VM's cgroup runs. */
  if (strcasestr(name, ":mg") || strcasestr(name, ":mh"))
    text_append(ret->modifiers, sizeof(ret->modifiers), "%s%s",
                attr.exclude_guest ? "" : "G", attr.exclude_host ? "" : "H");
  return 0;
}

void libpfm_list(void (*visit)(void *data, const char *name, const char *origin,
                               const char *description),
                 void *data) {
  if (pfm_initialize() != PFM_SUCCESS)
    return;
  for (int id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
    pfm_pmu_info_t pmu = {.size = sizeof(pmu)};

    if (pfm_get_pmu_info((pfm_pmu_t)id, &pmu) != PFM_SUCCESS ||
        !pmu.is_present || pmu.type != PFM_PMU_TYPE_CORE)
      continue;
    for (int e = pmu.first_event; e != -1; e = pfm_get_event_next(e)) {
      pfm_event_info_t event = {.size = sizeof(event)};

      if (pfm_get_event_info(e, PFM_OS_NONE, &event) != PFM_SUCCESS)
        continue;
      visit(data, event.name, pmu.name, event.desc);
      for (int a = 0; a < event.nattrs; a++) {
        pfm_event_attr_info_t mask = {.size = sizeof(mask)};
        char name[256];

        if (pfm_get_event_attr_info(e, a, PFM_OS_NONE, &mask) == PFM_SUCCESS &&
            mask.type == PFM_ATTR_UMASK &&
            text_format(name, sizeof(name), "%s:%s", event.name, mask.name))
          visit(data, name, pmu.name, mask.desc);
      }
    }
  }
}
