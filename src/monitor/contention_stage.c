// SPDX-License-Identifier: MIT
#include "monitor/contention_stage.h"

#include "base/clock.h"
#include "base/text.h"

#include <string.h>

#define NOT_CACHES "which shows fights for CPUs but not for caches or memory"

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
                   uint64_t signals) {
  if (spell_out(block, collect) < 0)
    return -ENOMEM;
  for (const struct input_source *s = input_sources; s->label; s++)
    if ((s->signals & signals) &&
        (strings_add(&block->send, s->label) < 0 ||
         (s->group && strings_add(&block->collect, s->group) < 0)))
      return -ENOMEM;
  return 0;
}

/* Whether the waits can be had is not known until the engine has started. */
static int choose_signal(struct settings *settings, struct error *error) {
  struct host host;
  struct cpus cpus;

  int status = host_open(&host, settings->host_root, error);
  if (status < 0)
    return status;
  status = cpus_init(&cpus, &host, NULL, error);
  settings->contention.signal = cpus.nr_pmus ? SIGNAL_CPI : SIGNAL_PRESSURE;
  settings->contention.automatic = true;
  settings->contention.also_sched = settings->engine != ENGINE_FD;
  cpus_done(&cpus);
  host_close(&host);
  return status;
}

int contention_stage_prepare(struct settings *settings, struct error *error) {
  const struct contention_settings *contention = &settings->contention;

  if (!contention->enabled)
    return 0;
  int status =
      contention->signal == SIGNAL_AUTO ? choose_signal(settings, error) : 0;
  if (status < 0)
    return status;

  uint64_t signals = BIT(contention->signal) |
                     (contention->also_sched ? BIT(SIGNAL_SCHED) : 0);
  ARRAY_FOREACH (block, &settings->blocks)
    if (require(*block, &settings->collect, signals) < 0)
      return fail_errno(error, -ENOMEM);
  return settings_finish(settings, error);
}

int contention_stage_new(const struct source_context *context,
                         get_roster_t *get_roster, void *data,
                         struct contention **ret) {
  struct contention_settings settings = context->settings->contention;
  bool no_pmu = settings.automatic && settings.signal == SIGNAL_PRESSURE;

  for (size_t g = 0; g < context->settings->nr_groups; g++)
    settings.misses_are_not_traffic |=
        context->with_caveat & BIT(g) &&
        strcmp(context->settings->groups[g]->name, "cache") == 0;

  /* Pressure can only hint at what the waits show. */
  settings.also_sched &= context->engine->times_waits;
  if (no_pmu && settings.also_sched) {
    settings.signal = SIGNAL_SCHED;
    log_message(
        LOG_INFO,
        "contention: without a PMU it goes by the wait for a CPU, " NOT_CACHES);
  } else if (no_pmu) {
    log_message(
        LOG_NOTICE,
        "contention: without a PMU it goes by CPU pressure, " NOT_CACHES);
  }
  return contention_new(&settings, context->settings->max_targets, get_roster,
                        data, ret);
}

void contention_stage_run(struct contention *contention,
                          struct snapshot *snapshot) {
  static const struct series seconds = {.type = SERIES_GAUGE,
                                        .label = "contention-seconds"};
  uint64_t began = clock_now();

  contention_read(contention, snapshot);
  snapshot_begin(snapshot, NAME_SELF, sizeof(NAME_SELF));
  snapshot_add(snapshot, &seconds, NO_DOMAIN,
               clock_seconds(clock_now() - began));
}
