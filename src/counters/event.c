// SPDX-License-Identifier: MIT
#include "counters/event.h"

#include "base/array.h"
#include "base/text.h"
#include "counters/libpfm.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct generic {
  const char *name, *alias;
  uint32_t type;
  uint64_t config;
} generics[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS)},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES)},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES)},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES)},
    {"stalled-cycles-frontend", "idle-cycles-frontend",
     HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", "idle-cycles-backend",
     HARDWARE(STALLED_CYCLES_BACKEND)},
    /* For a cgroup on a CPU, the two clocks are the same thing. */
    {"cpu-clock", "task-clock", SOFTWARE(CPU_CLOCK)},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS)},
};

static bool resolve_generic(const char *name, struct perf_event_attr *attr) {
  for (size_t i = 0; i < COUNT_OF(generics); i++) {
    const struct generic *generic = &generics[i];

    if (strcasecmp(name, generic->name) == 0 ||
        (generic->alias && strcasecmp(name, generic->alias) == 0)) {
      attr->type = generic->type;
      attr->config = generic->config;
      return true;
    }
  }
  return false;
}

static bool resolve_raw(const char *name, struct perf_event_attr *attr) {
  const char *digits = text_after(name, "r0x");

  if (!digits)
    digits = text_after(name, "r");
  if (!digits || !text_is_made_of(digits, TEXT_HEX "ABCDEF") ||
      strlen(digits) > 16)
    return false;
  attr->type = PERF_TYPE_RAW;
  attr->config = strtoull(digits, NULL, 16);
  return true;
}

/* As in perf: to name one of a kind is to exclude the others of that kind. */
static void apply_modifiers(const char *letters, struct perf_event_attr *attr) {
  if (strpbrk(letters, "ukh")) {
    attr->exclude_user = !strchr(letters, 'u');
    attr->exclude_kernel = !strchr(letters, 'k');
    attr->exclude_hv = !strchr(letters, 'h');
  }
  if (strpbrk(letters, "GH")) {
    attr->exclude_guest = !strchr(letters, 'G');
    attr->exclude_host = !strchr(letters, 'H');
  }
}

static bool resolve_perf(const char *name, struct perf_event_attr *attr) {
  char copy[64], *modifiers = copy;

  if (!text_format(copy, sizeof(copy), "%s", name))
    return false;
  const char *base = strsep(&modifiers, ":");
  if ((modifiers && !text_is_made_of(modifiers, "ukhGH")) ||
      !(resolve_generic(base, attr) || resolve_raw(base, attr)))
    return false;
  if (modifiers)
    apply_modifiers(modifiers, attr);
  return true;
}

int event_resolve(const char *name, struct perf_event_attr *ret,
                  struct error *error) {
  struct perf_event_attr attr = {.size = sizeof(attr)};
  struct libpfm_event found;

  bool generic = resolve_perf(name, &attr);
  if (!generic) {
    int status = libpfm_resolve(name, &found, error);
    if (status < 0)
      return status;
    attr.type = found.type;
    attr.config = found.config[0];
    attr.config1 = found.config[1];
    attr.config2 = found.config[2];
    apply_modifiers(found.modifiers, &attr);
  }
  *ret = attr;
  return !generic && attr.type == PERF_TYPE_RAW;
}

void event_list(event_visitor *visit, void *data) {
  for (size_t i = 0; i < COUNT_OF(generics); i++) {
    const struct generic *generic = &generics[i];
    char description[64] = "";

    if (generic->alias)
      text_format(description, sizeof(description), "also %s", generic->alias);
    visit(data, generic->name,
          generic->type == PERF_TYPE_SOFTWARE ? "software" : "hardware",
          description);
  }
  libpfm_list(visit, data);
}
