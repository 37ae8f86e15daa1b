// SPDX-License-Identifier: MIT
/* The list of events that "cgperf events" prints. */
#include "counters/event.h"

#include "base/text.h"
#include "counters/event_table.h"
#include "counters/libpfm.h"

#include <string.h>

static void list_aliases(const struct host *host, const struct pmu *pmu,
                         const char *pmu_name, event_visitor *visit,
                         void *data) {
  strings_t names = {0};

  pmu_list_aliases(host, pmu, &names);
  ARRAY_FOREACH (name, &names) {
    char event[PMU_TEXT_SIZE];
    struct pmu_alias alias;

    if (pmu_find_alias(host, pmu, *name, &alias) < 0)
      continue;
    text_format(event, sizeof(event), "%s/%s/", pmu_name, *name);
    if (*alias.unit)
      text_append(alias.terms, sizeof(alias.terms), "; in %s", alias.unit);
    visit(data, event, pmu->kind == PMU_UNCORE ? "uncore" : "sysfs",
          alias.terms);
  }
  strings_done(&names);
}

void event_names_visit(const struct cpus *cpus, event_visitor *visit,
                       void *data) {
  char family[PMU_NAME_SIZE], listed[PMU_NAME_SIZE] = "";

  generic_list(visit, data);
  account_list(visit, data);
  visit(data, "duration_time", "clock", "ns that have passed");
  ARRAY_FOREACH (pmu, &cpus->devices) {
    pmu_family(pmu, family);
    if (strcmp(family, listed) != 0)
      list_aliases(cpus->host, pmu, family, visit, data);
    memcpy(listed, family, sizeof(listed));
  }
  if (cpus->event_table)
    ARRAY_FOREACH (entry, &cpus->event_table->entries)
      visit(data, entry->name, "file", entry->description);
  libpfm_list(visit, data);
}
