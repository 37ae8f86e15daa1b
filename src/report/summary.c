// SPDX-License-Identifier: MIT
#include "report/summary.h"

#include <string.h>

struct profile *summary_new(const char *unit) {
  struct profile *summary = profile_new();

  if (summary && (profile_add_type(summary, "after", unit) < 0 ||
                  profile_add_type(summary, "before", unit) < 0)) {
    profile_free(summary);
    return NULL;
  }
  return summary;
}

struct profile *summary_new_pair(const char *unit) {
  struct profile *summary = summary_new(unit);

  if (summary)
    summary->max_bytes = SIZE_MAX;
  return summary;
}

/* `frames` remembers, for each of the profile's functions, the summary's. */
static uint32_t flatten(struct profile *summary, const struct profile *profile,
                        const struct profile_sample *sample, uint32_t *frames,
                        uint32_t ret[PROFILE_MAX_DEPTH]) {
  uint32_t depth = 0;

  for (size_t i = 0; i < sample->depth; i++) {
    const struct profile_location *location =
        &profile->locations.items[sample->stack[i] - 1];

    for (size_t j = 0; j < location->nr_lines && depth < PROFILE_MAX_DEPTH;
         j++) {
      size_t function = location->lines[j].function - 1;

      if (!frames[function])
        frames[function] = profile_add_frame(
            summary,
            profile_in_kernel(profile, location)
                ? profile_add_mapping(
                      summary,
                      &(struct profile_mapping){.file = PROFILE_KERNEL})
                : 0,
            profile->functions.items[function].name);
      ret[depth++] = frames[function];
    }
  }
  return depth;
}

int summary_add(struct profile *summary, enum side side,
                const struct profile *profile, size_t type) {
  uint32_t *frames = calloc(profile->functions.count + 1, sizeof(*frames));
  int status = frames ? 0 : -ENOMEM;

  for (size_t i = 0; status == 0 && i < profile->samples.count; i++) {
    const struct profile_sample *sample = &profile->samples.items[i];
    struct profile_label process = {
        .key = PROFILE_PROCESS,
        .text = profile_label_text(sample, PROFILE_PROCESS)};
    int64_t values[NR_SIDES] = {0};
    uint32_t stack[PROFILE_MAX_DEPTH];

    values[side] = sample->values[type];
    if (values[side] != 0)
      status = profile_add_sample(
          summary,
          &(struct profile_sample){
              .stack = stack,
              .depth = flatten(summary, profile, sample, frames, stack),
              .labels = &process,
              .nr_labels = process.text != NULL,
              .values = values});
  }
  free(frames);
  return status;
}

static int compare_growth(const void *left, const void *right) {
  const struct function_total *a = left, *b = right;
  int order = ORDER(growth(b->flat), growth(a->flat));

  if (order == 0)
    order = ORDER(growth(b->cum), growth(a->cum));
  return order ? order : strcmp(a->name, b->name);
}

struct tally {
  struct function_total total;
  const struct profile_sample *last; /* a recursive function counts once */
};

static void count(const struct profile *summary,
                  const struct profile_sample *sample, double scale,
                  struct tally *tallies) {
  const double values[NR_SIDES] = {(double)sample->values[AFTER],
                                   (double)sample->values[BEFORE] * scale};

  for (size_t i = 0; i < sample->depth; i++) {
    size_t function =
        summary->locations.items[sample->stack[i] - 1].lines->function - 1;
    struct tally *tally = &tallies[function];

    for (int side = 0; tally->last != sample && side < NR_SIDES; side++) {
      tally->total.flat[side] += i == 0 ? values[side] : 0;
      tally->total.cum[side] += values[side];
    }
    tally->total.name = summary->functions.items[function].name;
    tally->last = sample;
  }
}

int summary_functions(const struct profile *summary, double scale,
                      function_totals_t *ret) {
  struct tally *tallies =
      calloc(summary->functions.count + 1, sizeof(*tallies));
  int status = 0;

  if (!tallies)
    return -ENOMEM;
  ARRAY_FOREACH (sample, &summary->samples)
    count(summary, sample, scale, tallies);
  for (size_t i = 0; status == 0 && i < summary->functions.count; i++)
    if (tallies[i].last)
      status = array_push(ret, tallies[i].total);
  free(tallies);
  array_sort(ret, compare_growth);
  return status;
}
