// SPDX-License-Identifier: MIT
#include "contention/finding.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

static const struct {
  const char *label, *words;
} measures[NR_MEASURES] = {
    [BY_BANDWIDTH] = {"rdt-bandwidth", "memory bandwidth"},
    [BY_OCCUPANCY] = {"rdt-llc_occupancy", "cache occupancy"},
    [BY_MISSES] = {"cache-misses", "cache misses"},
    [BY_CPUS] = {"os-cpus", "CPU use"},
};

const char *signal_name(enum signal signal) {
  static const char *const names[NR_SIGNALS] = {[SIGNAL_AUTO] = "auto",
                                                [SIGNAL_SCHED] = "sched",
                                                [SIGNAL_CPI] = "cpi",
                                                [SIGNAL_PRESSURE] = "pressure"};

  return names[signal];
}

const char *finding_measure(const struct finding *finding) {
  return finding->signal == SIGNAL_SCHED ? "sched-delaying"
                                         : measures[finding->measure].label;
}

static bool append_if_it_fits(char *buffer, size_t size, const char *more) {
  return strlen(buffer) + strlen(more) < size &&
         text_append(buffer, size, "%s", more);
}

/* The first suspect must fit. Of the others, as many as do are named. */
static bool describe_wait(const struct finding *finding, const char *victim,
                          char *buffer, size_t size) {
  const struct suspect *suspects = finding->suspects;
  char more[3 * NAME_SIZE];

  if (!text_format(buffer, size,
                   "%s is slowed: it waited %.0f ms a second for other "
                   "cgroups; suspect %s caused %.0f%% of that",
                   victim, 1e3 * finding->waiting, suspects[0].name,
                   100 * suspects[0].score))
    return false;
  for (size_t i = 1; i < finding->nr_suspects; i++) {
    text_format(more, sizeof(more), ", %s %.0f%%", suspects[i].name,
                100 * suspects[i].score);
    if (!append_if_it_fits(buffer, size, more))
      break;
  }
  for (size_t i = 0; i < finding->nr_suspects; i++) {
    text_format(more, sizeof(more), "; the worst cgroup in %s is %s",
                suspects[i].name, suspects[i].cgroup);
    if (*suspects[i].cgroup)
      append_if_it_fits(buffer, size, more);
  }
  return true;
}

static bool describe(const struct finding *finding, const char *victim,
                     char *buffer, size_t size) {
  if (finding->kind == FOUND_END)
    return text_format(buffer, size,
                       "%s is no longer slowed, after %" PRIu64 " intervals",
                       victim, finding->intervals);
  if (finding->kind == FOUND_UNKNOWN)
    return text_format(buffer, size,
                       "%s is idle, gone or no longer measured, after %" PRIu64
                       " intervals",
                       victim, finding->intervals);
  if (finding->kind == FOUND_NEW_NORMAL)
    return text_format(buffer, size,
                       "%s has been slowed for %" PRIu64
                       " intervals, which is now its baseline",
                       victim, finding->intervals);

  if (finding->signal == SIGNAL_SCHED)
    return describe_wait(finding, victim, buffer, size);
  if (finding->signal == SIGNAL_CPI)
    text_format(buffer, size, "%s is slowed: CPI %.2f, %.0f%% above its %.2f",
                victim, finding->value, 100 * (finding->slowdown - 1),
                finding->baseline);
  else
    text_format(buffer, size,
                "%s is slowed: CPU pressure %.0f%%, usually %.0f%%", victim,
                finding->value, finding->baseline);
  if (!finding->nr_suspects)
    return text_append(buffer, size, "; no other target lines up with that");
  return text_append(buffer, size, "; suspect %s, score %.2f by %s",
                     finding->suspects[0].name, finding->suspects[0].score,
                     measures[finding->measure].words);
}

void finding_describe(const struct finding *finding, char *buffer,
                      size_t size) {
  if (!describe(finding, finding->victim, buffer, size))
    describe(finding, "The target", buffer, size);
}
