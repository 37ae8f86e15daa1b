// SPDX-License-Identifier: MIT
#include "counters/generic.h"

#include "base/array.h"
#include "base/text.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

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
    {"dummy", NULL, SOFTWARE(DUMMY)},
};

/*
 * A cache event is CACHE[-OPERATION][-RESULT], with the last two in any order.
 * Each table is in the order of the kernel's constants, and each row has the
 * spellings that perf takes, the usual one first.
 */
static const char *const caches[] = {"L1-dcache l1-d l1d L1-data",
                                     "L1-icache l1-i l1i L1-instruction",
                                     "LLC L2",
                                     "dTLB d-tlb Data-TLB",
                                     "iTLB i-tlb Instruction-TLB",
                                     "branch branches bpu btb bpc",
                                     "node",
                                     NULL};
static const char *const operations[] = {
    "load loads read", "store stores write",
    "prefetch prefetches speculative-read speculative-load", NULL};
static const char *const results[] = {"refs reference ops access",
                                      "misses miss", NULL};

/*
 * If the text begins with a word of the table, steps over it and gives its row.
 */
static int take_word(const char **text, const char *const *table) {
  for (int row = 0; table[row]; row++) {
    for (const char *word = table[row]; *word; word += strspn(word, " ")) {
      size_t length = strcspn(word, " ");
      const char *rest = *text;

      if (strncasecmp(rest, word, length) == 0 &&
          (!rest[length] || (rest[length] == '-' && rest[length + 1]))) {
        *text += length + (rest[length] == '-');
        return row;
      }
      word += length;
    }
  }
  return -1;
}

/* What is left out means reads, and all of them and not only the misses. */
static bool resolve_cache(const char *name, struct perf_event_attr *attr) {
  int cache = take_word(&name, caches);
  int result = take_word(&name, results);
  int operation = take_word(&name, operations);

  if (result < 0)
    result = take_word(&name, results);
  if (cache < 0 || *name)
    return false;
  attr->type = PERF_TYPE_HW_CACHE;
  attr->config =
      (unsigned)(cache | MAX(operation, 0) << 8 | MAX(result, 0) << 16);
  return true;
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
  static const char *const endings[] = {"loads",      "load-misses",
                                        "stores",     "store-misses",
                                        "prefetches", "prefetch-misses"};

  for (size_t i = 0; i < COUNT_OF(generics); i++) {
    const struct generic *generic = &generics[i];
    char description[64] = "";

    if (generic->alias)
      text_format(description, sizeof(description), "also %s", generic->alias);
    visit(data, generic->name,
          generic->type == PERF_TYPE_SOFTWARE ? "software" : "hardware",
          description);
  }
  for (const char *const *cache = caches; *cache; cache++) {
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
      char name[32];

      text_format(name, sizeof(name), "%.*s-%s", (int)strcspn(*cache, " "),
                  *cache, endings[i]);
      visit(data, name, "cache", "");
    }
  }
}
