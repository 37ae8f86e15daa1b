// SPDX-License-Identifier: MIT
#include "why/figures.h"

#include "base/text.h"

#include <stddef.h>
#include <string.h>

/* A figure that was measured for less of the time than this is not known. */
#define LEAST_COVERAGE 0.5
#define MAX_DELAYS 1024

#define AT(member) offsetof(struct evidence, member)
#define WAITS(member) .of_waits = offsetof(struct wait_summary, member)

static const struct figure {
  size_t offset;     /* in the evidence */
  const char *label; /* of a value; or NULL, for a part of the waits */
  double factor;
  size_t of_waits;
} table[] = {
    {AT(waiting), WAITS(waiting)}, /* it must come first */
    {AT(limited), WAITS(limited)},
    {AT(waiting_others), WAITS(others)},
    {AT(waiting_kernel), WAITS(kernel)},
    {AT(waiting_unexplained), WAITS(unexplained)},
    {AT(waiting_brief), WAITS(brief)},
    {AT(running), .label = "os-cpus", 1},
    {AT(cpu_some), .label = "pressure-cpu_some", 0.01},
    {AT(cpu_full), .label = "pressure-cpu_full", 0.01},
    {AT(memory_some), .label = "pressure-memory_some", 0.01},
    {AT(io_some), .label = "pressure-io_some", 0.01},
    {AT(throttled), .label = "pressure-throttled_seconds", 1},
    {AT(memory_usage), .label = "memory-usage", 1},
    {AT(memory_limit), .label = "memory-limit", 1},
    {AT(swap), .label = "memory-swap", 1},
    {AT(major_faults), .label = "memory-major_faults", 1},
    {AT(oom_kills), .label = "memory-oom_kills", 1},
    {AT(read_bytes), .label = "io-read_bytes", 1},
    {AT(write_bytes), .label = "io-write_bytes", 1},
    {AT(cycles), .label = "core-cycles", 1},
    {AT(instructions), .label = "core-instructions", 1},
    {AT(cache_misses), .label = "cache-misses", 1},
};

_Static_assert(COUNT_OF(table) <= MAX_FIGURES, "MAX_FIGURES is too small");

void figures_done(struct figures *figures) {
  free(figures->delays.items);
}

static int compare_delays(const void *a, const void *b) {
  return ORDER(((const struct delay_total *)b)->seconds,
               ((const struct delay_total *)a)->seconds);
}

static int add_delay(struct figures *figures, const struct snapshot *snapshot,
                     const struct neighbour *neighbour) {
  struct delay_total delay = {.is_target = neighbour->kind == NEIGHBOUR_TARGET,
                              .seconds = neighbour->caused * snapshot->seconds};

  text_format(delay.name, sizeof(delay.name), "%s",
              snapshot_name(snapshot, neighbour->name));
  ARRAY_FOREACH (known, &figures->delays) {
    if (strcmp(known->name, delay.name) == 0) {
      known->seconds += delay.seconds;
      return 0;
    }
  }
  figures->delays.count -= figures->delays.count == MAX_DELAYS;
  return array_push(&figures->delays, delay);
}

int figures_add(struct figures *figures, const struct snapshot *snapshot,
                const char *target) {
  const struct wait_summary *found = snapshot_waits_of(snapshot, target);
  struct wait_summary waits = found ? *found : (struct wait_summary){0};
  bool has_waits = !isnan(snapshot_value(snapshot, target, "sched-waiting"));

  /* Had we not been watching, it would not have waited for us. */
  waits.waiting = fmax(0, waits.waiting - waits.observer);
  figures->all.seconds += snapshot->seconds;
  for (size_t i = 0; i < COUNT_OF(table); i++) {
    double number = NAN;

    if (table[i].label)
      number =
          table[i].factor * snapshot_value(snapshot, target, table[i].label);
    else if (has_waits)
      memcpy(&number, (char *)&waits + table[i].of_waits, sizeof(number));
    if (isnan(number))
      continue;
    figures->all.sums[i] += number * snapshot->seconds;
    figures->all.covered[i] += snapshot->seconds;
  }
  for (size_t i = 0; i < waits.nr_neighbours; i++)
    if (waits.neighbours[i].kind != NEIGHBOUR_KERNEL &&
        add_delay(figures, snapshot, &waits.neighbours[i]) < 0)
      return -ENOMEM;
  array_sort(&figures->delays, compare_delays);
  return waits.waiting > 0 || snapshot_value(snapshot, target, "os-cpus") > 0;
}

void figures_report(const struct figures *figures, struct evidence *evidence) {
  const struct figure_sums *sums = &figures->alive;

  evidence->seconds = sums->seconds;
  for (size_t i = 0; i < COUNT_OF(table); i++) {
    double average = sums->covered[i] > LEAST_COVERAGE * sums->seconds
                         ? sums->sums[i] / sums->covered[i]
                         : NAN;

    memcpy((char *)evidence + table[i].offset, &average, sizeof(average));
  }
  ARRAY_FOREACH (delay, &figures->delays) {
    if (isnan(evidence->waiting) || evidence->nr_neighbours == MAX_NEIGHBOURS)
      break;

    struct seen_neighbour *seen =
        &evidence->neighbours[evidence->nr_neighbours++];
    memcpy(seen->name, delay->name, sizeof(seen->name));
    seen->caused = delay->seconds / sums->covered[0];
  }
}
