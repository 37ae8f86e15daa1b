// SPDX-License-Identifier: MIT
#include "contention/inputs.h"

#include "base/text.h"
#include "contention/settings.h"
#include "monitor/settings.h"

#include <string.h>

#define ANY_SIGNAL (BIT(SIGNAL_CPI) | BIT(SIGNAL_PRESSURE))

struct source_of_input {
  const char *label;
  uint64_t signals;  /* those that use it */
  const char *group; /* to collect for it; NULL if it is not worth the cost */
};

/* The last entry stands for every other series. */
static const struct source_of_input sources[NR_INPUTS + 1] = {
    [IN_CPUS] = {"os-cpus", ANY_SIGNAL, "os"},
    [IN_CPI] = {"core-cpi", BIT(SIGNAL_CPI), "core"},
    [IN_INSTRUCTIONS] = {"core-instructions", BIT(SIGNAL_CPI), "core"},
    [IN_REFERENCES] = {"cache-references", BIT(SIGNAL_CPI), "cache"},
    [IN_MISSES] = {"cache-misses", BIT(SIGNAL_CPI), "cache"},
    [IN_BANDWIDTH] = {"rdt-bandwidth", BIT(SIGNAL_CPI), NULL},
    [IN_OCCUPANCY] = {"rdt-llc_occupancy", BIT(SIGNAL_CPI), NULL},
    [IN_CPU_SOME] = {"pressure-cpu_some", BIT(SIGNAL_PRESSURE), "pressure"},
    [IN_CPU_FULL] = {"pressure-cpu_full", BIT(SIGNAL_PRESSURE), "pressure"},
    [IN_THROTTLED] = {"pressure-throttled_seconds", BIT(SIGNAL_PRESSURE),
                      "pressure"},
    [IN_HAS_CORE] = {"core-available", 0, NULL},
    [IN_HAS_PRESSURE] = {"pressure-available", 0, NULL},
};

static size_t input_of(const struct series *series, struct map *known) {
  const struct source_of_input *source = map_get(known, (uintptr_t)series);

  if (!source) {
    for (source = sources;
         source->label && strcmp(source->label, series->label) != 0; source++)
      ;
    /* Without memory it is looked up again next time. */
    map_put(known, (uintptr_t)series, (void *)source);
  }
  return (size_t)(source - sources);
}

void observation_next(const struct snapshot *snapshot, size_t *at,
                      struct known_series *known, struct observation *ret) {
  const struct value *first = &snapshot->values.items[*at], *value = first;
  const struct value *end = snapshot->values.items + snapshot->values.count;

  ret->target = value_target(snapshot, first);
  for (size_t i = 0; i < NR_INPUTS; i++)
    ret->inputs[i] = NAN;
  for (; value < end && value->target == first->target; value++) {
    struct known_place *place =
        &known->places[(size_t)(value - first) % KNOWN_PLACES];

    if (place->series != value->series)
      *place = (struct known_place){value->series,
                                    input_of(value->series, &known->all)};
    if (place->input < NR_INPUTS && value->domain == NO_DOMAIN)
      ret->inputs[place->input] = value->number;
  }
  *at += (size_t)(value - first);
}

bool value_is_reserved(const struct snapshot *snapshot,
                       const struct value *value) {
  const char *target = value_target(snapshot, value);

  return *target == '_' &&
         (strcmp(target, NAME_SELF) == 0 || strcmp(target, NAME_HOST) == 0);
}

/* Spells out what a block means by having no Collect, or no Send. */
static int spell_out(struct block *block, const strings_t *collect) {
  char pattern[GROUP_NAME_SIZE + 2];

  if (block->collect.count == 0)
    ARRAY_FOREACH (group, collect)
      if (strings_add(&block->collect, *group) < 0)
        return -ENOMEM;
  if (block->send.count == 0)
    ARRAY_FOREACH (group, &block->collect) {
      text_format(pattern, sizeof(pattern), "%s-*", *group);
      if (strings_add(&block->send, pattern) < 0)
        return -ENOMEM;
    }
  return 0;
}

static int require(struct block *block, const strings_t *collect,
                   enum signal signal) {
  if (spell_out(block, collect) < 0)
    return -ENOMEM;
  for (const struct source_of_input *s = sources; s->label; s++)
    if ((s->signals & BIT(signal)) &&
        (strings_add(&block->send, s->label) < 0 ||
         (s->group && strings_add(&block->collect, s->group) < 0)))
      return -ENOMEM;
  return 0;
}

int contention_require(enum signal signal, struct settings *settings,
                       struct error *error) {
  ARRAY_FOREACH (block, &settings->blocks)
    if (require(*block, &settings->collect, signal) < 0)
      return fail_errno(error, -ENOMEM);
  return settings_finish(settings, error);
}
