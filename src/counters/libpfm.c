// SPDX-License-Identifier: MIT
#include "counters/libpfm.h"

#include "base/array.h"
#include "base/text.h"

#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdlib.h>
#include <string.h>

/*
 * libpfm 4.13 gives every TOPDOWN event the code 0, which is right only for
 * SLOTS, the fixed counter. The others would count slots, or nothing.
 */
static uint64_t correct(const char *canonical, uint64_t config) {
  const char *mask = strstr(canonical, "::TOPDOWN:");

  if (!mask || (config & 0xff) != 0)
    return config;
  mask += strlen("::TOPDOWN:");
  return text_after(mask, "SLOTS:") || strcmp(mask, "SLOTS") == 0
             ? config
             : config | 0xa4;
}

/*
 * Its other encodings that the kernel's tables contradict, and what they say.
 */
static const struct dispute {
  const char *pmus, *name;
  uint32_t code;
  const char *remedy;
} disputes[] = {
    {"spr", "::ARITH:IDIV_ACTIVE:", 0x08b0, "r10008b0"},
    {"spr", "::INT_MISC:UNKNOWN_BRANCH_CYCLES:", 0x07ad,
     "cpu/r40ad,frontend=7/"},
    {"hsw hsw_ep bdw bdw_ep", "::L2_RQSTS:CODE_RD_HIT:", 0x4424, "rc424"},
    {"hsw hsw_ep bdw bdw_ep", "::L2_RQSTS:DEMAND_DATA_RD_HIT:", 0x4124,
     "rc124"},
    {"hsw hsw_ep bdw bdw_ep", "::L2_RQSTS:DEMAND_RFO_HIT:", 0x4224, "rc224"},
    {"hsw hsw_ep bdw bdw_ep", "::L2_RQSTS:PF_HIT:", 0xd824, "rd024"},
    {"hsw hsw_ep bdw bdw_ep", "::L2_RQSTS:PF_MISS:", 0x3824, "r3024"},
    {"icl icx", "::MEM_LOAD_MISC_RETIRED:UC:", 0x04c4, "r04d4"},
    {"spr", "::MEM_TRANS_RETIRED:STORE_SAMPLE:", 0x03cd, "r02cd"},
    {"spr", "::UOPS_RETIRED:MS:", 0x08c2, "cpu/r04c2,frontend=8/"},
    {"skl skx clx", "::UOPS_RETIRED:ALL:", 0x18001c2, "r18002c2"},
    {"skl skx clx", "::UOPS_RETIRED:ALL:", 0xa8001c2, "r108002c2"},
    {"hsw hsw_ep bdw bdw_ep", "::UOPS_RETIRED:ALL:", 0xa8001c2, "r108001c2"},
};

static const char *remedy_for(const char *canonical, uint64_t config) {
  char pmu[8];

  text_format(pmu, sizeof(pmu), "%.*s", (int)strcspn(canonical, ":"),
              canonical);
  for (size_t i = 0; i < COUNT_OF(disputes); i++)
    if (text_has_word(disputes[i].pmus, " ", pmu) &&
        strstr(canonical, disputes[i].name) &&
        (uint32_t)config == disputes[i].code)
      return disputes[i].remedy;
  return NULL;
}

static int encode(const char *name, struct perf_event_attr *attr,
                  pfm_pmu_info_t *pmu, const char **ret_remedy) {
  char *canonical = NULL;
  pfm_perf_encode_arg_t encoded = {
      .size = sizeof(encoded), .attr = attr, .fstr = &canonical};
  pfm_event_info_t event = {.size = sizeof(event)};

  int result = pfm_initialize();
  if (result == PFM_SUCCESS)
    result = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3 | PFM_PLMH,
                                       PFM_OS_PERF_EVENT, &encoded);
  if (result != PFM_SUCCESS)
    return result;
  attr->config = correct(canonical, attr->config);
  *ret_remedy = remedy_for(canonical, attr->config);
  free(canonical);
  result = pfm_get_event_info(encoded.idx, PFM_OS_PERF_EVENT, &event);
  return result == PFM_SUCCESS ? pfm_get_pmu_info(event.pmu, pmu) : result;
}

int libpfm_resolve(const char *name, struct libpfm_event *ret,
                   struct error *error) {
  struct perf_event_attr attr = {.size = sizeof(attr)};
  pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
  const char *remedy = NULL;

  /* libpfm would take the first of a list and drop the rest. */
  if (strchr(name, ','))
    return fail(error, ENOENT, "\"%s\" is not the name of one event", name);
  int result = encode(name, &attr, &pmu, &remedy);
  if (result != PFM_SUCCESS)
    return fail(error, ENOENT,
                "our list for this CPU has no event \"%s\" (libpfm: %s); "
                "\"cgperf events\" prints that list, and EventFile or "
                "--event-file adds the names in perf's or Intel's tables",
                name, pfm_strerror(result));
  if (remedy)
    return fail(
        error, EOPNOTSUPP,
        "libpfm's code for \"%s\" is not the one that Intel lists; write %s",
        name, remedy);

  *ret =
      (struct libpfm_event){.type = attr.type,
                            .config = {attr.config, attr.config1, attr.config2},
                            .uncore = pmu.type == PFM_PMU_TYPE_UNCORE,
                            .for_one_model = pmu.type == PFM_PMU_TYPE_CORE &&
                                             attr.type >= PERF_TYPE_RAW};
  if (ret->uncore)
    return 0;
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
