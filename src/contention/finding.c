// SPDX-License-Identifier: MIT
#include "contention/finding.h"

#include "base/text.h"

#include <inttypes.h>

static const struct {
  const char *label, *words;
} measures[NR_MEASURES] = {
    [BY_BANDWIDTH] = {"rdt-bandwidth", "memory bandwidth"},
    [BY_OCCUPANCY] = {"rdt-llc_occupancy", "cache occupancy"},
    [BY_MISSES] = {"cache-misses", "cache misses"},
    [BY_CPUS] = {"os-cpus", "CPU use"},
};

const char *measure_label(enum measure measure) {
  return measures[measure].label;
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

  if (finding->signal == SIGNAL_CPI)
    text_format(buffer, size, "%s is slowed: CPI %.2f, %.0f%% above its %.2f",
                victim, finding->value, 100 * (finding->slowdown - 1),
                finding->baseline);
  else
    text_format(buffer, size,
                "%s is slowed: CPU pressure %.0f%%, usually %.0f%%", victim,
                finding->value, finding->baseline);
  if (!*finding->suspect)
    return text_append(buffer, size, "; no other target lines up with that");
  return text_append(buffer, size, "; suspect %s, score %.2f by %s",
                     finding->suspect, finding->score,
                     measures[finding->measure].words);
}

void finding_describe(const struct finding *finding, char *buffer,
                      size_t size) {
  if (!describe(finding, finding->victim, buffer, size))
    describe(finding, "The target", buffer, size);
}
