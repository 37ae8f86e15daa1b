// SPDX-License-Identifier: MIT
#include "report/summary.h"

#include "base/text.h"
#include "report/function_names.h"
#include "report/origin.h"

#include <math.h>
#include <string.h>

/* Up to this count, a summary with fractions has room for thousands more. */
#define MOST_WITH_FRACTIONS 1e9

struct profile *summary_new(const char *unit, double expected) {
  struct profile *summary = profile_new();

  if (!summary || profile_add_type(summary, "after", unit) < 0 ||
      profile_add_type(summary, "before", unit) < 0) {
    profile_free(summary);
    return NULL;
  }
  summary->max_bytes = PROFILE_MAX_READ_BYTES;
  if (!text_has_word("nanoseconds bytes", " ", unit) &&
      fabs(expected) < MOST_WITH_FRACTIONS)
    summary->divisor = PROFILE_FRACTIONS;
  return summary;
}

struct profile *summary_new_pair(const char *unit, double expected) {
  struct profile *summary = summary_new(unit, expected);

  if (summary)
    summary->max_bytes = SIZE_MAX;
  return summary;
}

static uint32_t add_frame(struct profile *summary, enum origin origin,
                          const char *name, bool by_lasting_name) {
  char lasting[PROFILE_MAX_STRING];

  if (by_lasting_name)
    function_lasting_name(name, lasting);
  return profile_add_frame(
      summary,
      origin == ORIGIN_OWN
          ? 0
          : profile_add_mapping(
                summary,
                &(struct profile_mapping){.file = origin == ORIGIN_KERNEL
                                                      ? PROFILE_KERNEL
                                                      : PROFILE_LIBRARY}),
      by_lasting_name ? lasting : name);
}

/* `frames` remembers, for each of the profile's functions, the summary's. */
static uint32_t flatten(struct profile *summary, const struct profile *profile,
                        const struct profile_sample *sample,
                        bool by_lasting_names, uint32_t *frames,
                        uint32_t ret[PROFILE_MAX_DEPTH]) {
  uint32_t depth = 0;

  for (size_t i = 0; i < sample->depth; i++) {
    const struct profile_location *location =
        &profile->locations.items[sample->stack[i] - 1];

    for (size_t j = 0; j < location->nr_lines && depth < PROFILE_MAX_DEPTH;
         j++) {
      size_t function = location->lines[j].function - 1;
      const char *name = profile->functions.items[function].name;

      if (!frames[function])
        frames[function] = add_frame(
            summary,
            origin_of(profile, location, &profile->functions.items[function]),
            name, by_lasting_names);
      ret[depth++] = frames[function];
    }
  }
  return depth;
}

/* Where a stack has its innermost own function; 0 if it has none. */
static uint32_t own_depth(const struct profile *summary, const uint32_t *stack,
                          uint32_t depth) {
  for (uint32_t i = 0; i < depth && stack[i]; i++) {
    const struct profile_location *location =
        &summary->locations.items[stack[i] - 1];

    if (!location->mapping &&
        function_is_named(
            summary->functions.items[location->lines->function - 1].name))
      return i;
  }
  return 0;
}

int summary_add(struct profile *summary, const struct profile *profile,
                size_t type, struct addition how) {
  double factor = how.factor * summary->divisor / profile->divisor;

  if (!(factor * (double)profile_magnitude(profile, type) +
            (double)profile_magnitude(summary, how.side) <
        0x1.fp62))
    return -ERANGE;

  uint32_t *frames = calloc(profile->functions.count + 1, sizeof(*frames));
  int status = frames ? 0 : -ENOMEM;
  for (size_t i = 0; status == 0 && i < profile->samples.count; i++) {
    const struct profile_sample *sample = &profile->samples.items[i];
    struct profile_label process = {
        .key = PROFILE_PROCESS,
        .text = profile_label_text(sample, PROFILE_PROCESS)};
    int64_t values[NR_SIDES] = {0};
    uint32_t stack[PROFILE_MAX_DEPTH];

    values[how.side] = llround(factor * (double)sample->values[type]);
    if (values[how.side] == 0 || profile_is_idle(sample))
      continue;

    uint32_t depth =
        flatten(summary, profile, sample, how.by_lasting_names, frames, stack);
    uint32_t cut = how.ends_at_own_code ? own_depth(summary, stack, depth) : 0;
    status = profile_add_sample(
        summary, &(struct profile_sample){.stack = stack + cut,
                                          .depth = depth - cut,
                                          .labels = &process,
                                          .nr_labels = process.text != NULL,
                                          .values = values});
  }
  free(frames);
  return status;
}

struct function_total *summary_totals(const struct profile *summary) {
  size_t count = summary->functions.count;
  struct function_total *totals = calloc(count + 1, sizeof(*totals));
  size_t *last = calloc(count + 1, sizeof(*last)); /* recursion counts once */

  if (!totals || !last) {
    free(totals);
    free(last);
    return NULL;
  }
  for (size_t i = 0; i < count; i++)
    totals[i].name = summary->functions.items[i].name;
  for (size_t id = 1; id <= summary->samples.count; id++) {
    const struct profile_sample *sample = &summary->samples.items[id - 1];

    for (size_t depth = 0; depth < sample->depth; depth++) {
      size_t i = summary_function_at(summary, sample, depth);

      for (enum side side = 0; last[i] != id && side < NR_SIDES; side++) {
        totals[i].flat[side] +=
            depth ? 0 : summary_value(summary, sample, side);
        totals[i].cum[side] += summary_value(summary, sample, side);
      }
      last[i] = id;
    }
  }
  free(last);
  return totals;
}

static int compare_growth(const void *left, const void *right) {
  const struct function_total *a = left, *b = right;
  int order = ORDER(growth(b->flat), growth(a->flat));

  if (order == 0)
    order = ORDER(growth(b->cum), growth(a->cum));
  return order ? order : strcmp(a->name, b->name);
}

int summary_functions(const struct profile *summary, function_totals_t *ret) {
  struct function_total *totals = summary_totals(summary);

  if (!totals)
    return -ENOMEM;
  *ret = (function_totals_t){.items = totals,
                             .capacity = summary->functions.count};
  for (size_t i = 0; i < summary->functions.count; i++)
    if (totals[i].cum[BEFORE] != 0 || totals[i].cum[AFTER] != 0)
      totals[ret->count++] = totals[i];
  array_sort(ret, compare_growth);
  return 0;
}
