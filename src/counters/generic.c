// SPDX-License-Identifier: MIT
#include "counters/generic.h"

#include "base/array.h"
#include "base/text.h"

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
    /* perf's names for Intel's fixed counters, which libpfm lacks. */
    {"inst_retired.any", NULL, HARDWARE(INSTRUCTIONS)},
    {"cpu_clk_unhalted.thread", NULL, HARDWARE(CPU_CYCLES)},
    {"cpu_clk_unhalted.ref_tsc", NULL, HARDWARE(REF_CPU_CYCLES)},
    /* For a cgroup on a CPU, the two clocks are the same thing. */
    {"cpu-clock", "task-clock", SOFTWARE(CPU_CLOCK)},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS)},
    {"cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES)},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS)},
};

/* In the order of the kernel's constants. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                     "iTLB",      "branch",    "node"};
static const char *const accesses[][2] = {{"loads", "load-misses"},
                                          {"stores", "store-misses"},
                                          {"prefetches", "prefetch-misses"}};

#define NR_CACHE_EVENTS (COUNT_OF(caches) * COUNT_OF(accesses) * 2)

/* Names one of them, and returns its config. */
static uint64_t cache_event(size_t index, char *name, size_t size) {
  size_t miss = index % 2, access = index / 2 % COUNT_OF(accesses);
  size_t cache = index / 2 / COUNT_OF(accesses);

  text_format(name, size, "%s-%s", caches[cache], accesses[access][miss]);
  return cache | access << 8 | miss << 16;
}

static bool resolve_cache(const char *name, struct perf_event_attr *attr) {
  for (size_t i = 0; i < NR_CACHE_EVENTS; i++) {
    char known[32];
    uint64_t config = cache_event(i, known, sizeof(known));

    if (strcasecmp(name, known) == 0) {
      attr->type = PERF_TYPE_HW_CACHE;
      attr->config = config;
      return true;
    }
  }
  return false;
}

static bool resolve_named(const char *name, struct perf_event_attr *attr) {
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

bool generic_resolve(const char *name, struct perf_event_attr *attr) {
  return resolve_named(name, attr) || resolve_cache(name, attr) ||
         resolve_raw(name, attr);
}

void generic_list(event_visitor *visit, void *data) {
  for (size_t i = 0; i < COUNT_OF(generics); i++) {
    const struct generic *generic = &generics[i];
    char description[64] = "";

    if (generic->alias)
      text_format(description, sizeof(description), "also %s", generic->alias);
    visit(data, generic->name,
          generic->type == PERF_TYPE_SOFTWARE ? "software" : "hardware",
          description);
  }
  for (size_t i = 0; i < NR_CACHE_EVENTS; i++) {
    char name[32];

    cache_event(i, name, sizeof(name));
    visit(data, name, "cache", "");
  }
}
