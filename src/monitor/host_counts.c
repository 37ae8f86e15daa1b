// SPDX-License-Identifier: MIT
/* Uncore groups, which are sent for the host and for each socket. */
#include "monitor/counters_source.h"

void host_counts_close(struct counters_source *counters) {
  for (size_t g = 0; counters->groups && g < counters->settings->nr_groups; g++)
    uncore_close(&counters->groups[g].uncore);
}

/* One that has just been opened has no sums, and so is withheld. */
void host_counts_collect(struct counters_source *counters, bool cpus_changed) {
  for (size_t g = 0; g < counters->settings->nr_groups; g++) {
    struct counted_group *counted = &counters->groups[g];
    struct uncore *uncore = &counted->uncore;
    struct error error;

    if (!(counters->source.of_host & BIT(g)) || counters->engine->paused)
      continue;
    if (uncore->boxes.count && !cpus_changed) {
      if (uncore_read(uncore, counters->seconds) == 0)
        continue;
      counters->source.errors++;
    }
    uncore_close(uncore);
    uncore->layout = &counted->layout;
    if (uncore_open(uncore, &counters->cpus, &error) < 0) {
      counters->source.errors++;
      log_once(&counted->said_closed, LOG_WARNING,
               "%s is withheld, and tried again at each read: %s",
               counters->settings->groups[g]->name, error.text);
    }
  }
}

/* Returns whether it had all its values. */
static bool emit(struct snapshot *snapshot, const struct group *group,
                 struct counted_group *counted, uint64_t series, int socket,
                 const struct uncore_sum *sum) {
  struct counts counts = sum->counts;
  double numbers[GROUP_MAX_SERIES];

  bool lacking = still_events_hide(counted, &counts);
  const char *broken =
      variant_evaluate(counted->layout.variant, &counts, numbers);
  if (!sum->whole)
    log_once(&counted->said_starved, LOG_WARNING,
             "the group \"%s\" hardly ran on some uncore PMU, so only "
             "\"running\" is sent for that socket; see what else counts there",
             group->name);
  else if (broken)
    counts_complain_of_check(counted, group, NAME_HOST, broken);
  numbers[SERIES_RUNNING] = 100 * sum->running;
  source_emit(snapshot, group,
              sum->whole && !broken ? series : series & BIT(SERIES_RUNNING),
              socket, numbers);
  return sum->whole && !broken && !lacking;
}

enum outcome host_counts_report(struct source *source, size_t index,
                                uint64_t series, struct snapshot *snapshot) {
  struct counters_source *counters = (struct counters_source *)source;
  const struct group *group = counters->settings->groups[index];
  struct counted_group *counted = &counters->groups[index];
  const struct uncore *uncore = &counted->uncore;

  if (uncore->total.counts.seconds <= 0)
    return OUTCOME_WITHHELD;

  bool whole =
      emit(snapshot, group, counted, series, NO_DOMAIN, &uncore->total);
  ARRAY_FOREACH (sum, &uncore->sockets)
    emit(snapshot, group, counted, series, sum->socket, sum);
  return whole ? OUTCOME_BUSY : OUTCOME_WITHHELD;
}
