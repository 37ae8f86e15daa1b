// SPDX-License-Identifier: MIT
#include "profile/merge.h"

#include <string.h>

#define MAX_MERGED_COMMENTS 16

int merger_init(struct merger *merger, struct profile *to,
                const struct profile *from) {
  *merger = (struct merger){
      .to = to,
      .from = from,
      .locations = calloc(from->locations.count + 1, sizeof(uint32_t))};
  return merger->locations ? 0 : -ENOMEM;
}

void merger_done(struct merger *merger) {
  free(merger->locations);
}

uint32_t merger_add_mapping(struct merger *merger, uint32_t mapping) {
  return mapping ? profile_add_mapping(
                       merger->to, &merger->from->mappings.items[mapping - 1])
                 : 0;
}

static uint32_t add_location(struct merger *merger, uint32_t id) {
  struct profile_line lines[PROFILE_MAX_LINES];

  if (!id || merger->locations[id])
    return merger->locations[id];

  struct profile_location location = merger->from->locations.items[id - 1];
  for (size_t i = 0; i < location.nr_lines; i++) {
    lines[i] = location.lines[i];
    lines[i].function = profile_add_function(
        merger->to, &merger->from->functions.items[lines[i].function - 1]);
  }
  location.lines = lines;
  location.mapping = merger_add_mapping(merger, location.mapping);
  return merger->locations[id] = profile_add_location(merger->to, &location);
}

int merger_add_sample(struct merger *merger,
                      const struct profile_sample *sample) {
  struct profile_label labels[PROFILE_MAX_LABELS];
  uint32_t stack[PROFILE_MAX_DEPTH];
  struct profile_sample copy = {stack, labels, sample->values, sample->depth,
                                0};
  bool is_crowded = profile_is_half_full(merger->to);

  for (size_t i = 0; i < sample->depth; i++)
    stack[i] = add_location(merger, sample->stack[i]);
  for (size_t i = 0; i < sample->nr_labels; i++) {
    const char *key = sample->labels[i].key;

    if (!((is_crowded || merger->drops_pids) &&
          strcmp(key, PROFILE_PID) == 0) &&
        !(is_crowded &&
          (strcmp(key, PROFILE_THREAD) == 0 || strcmp(key, PROFILE_TID) == 0)))
      labels[copy.nr_labels++] = sample->labels[i];
  }
  return profile_add_sample(merger->to, &copy);
}

static int agree_on_types(struct profile *to, const struct profile *from) {
  int status = 0;

  if (to->nr_types == 0) {
    for (size_t i = 0; status == 0 && i < from->nr_types; i++)
      status = profile_add_type(to, from->types[i].name, from->types[i].unit);
    to->default_type = from->default_type;
    to->period = from->period;
    return status < 0 ? status
                      : profile_set_period_type(to, from->period_type.name,
                                                from->period_type.unit);
  }
  for (size_t i = 0; i < to->nr_types; i++)
    if (to->nr_types != from->nr_types ||
        strcmp(to->types[i].name, from->types[i].name) != 0 ||
        strcmp(to->types[i].unit, from->types[i].unit) != 0)
      return -EINVAL;
  return 0;
}

int profile_merge(struct profile *to, const struct profile *from,
                  bool drops_pids) {
  struct merger merger;
  int status = merger_init(&merger, to, from);

  if (status == 0)
    status = agree_on_types(to, from);
  merger.drops_pids = drops_pids;
  /* pprof takes the first mapping for the program. */
  if (status == 0 && from->mappings.count)
    merger_add_mapping(&merger, 1);
  ARRAY_FOREACH (sample, &from->samples)
    if (status == 0)
      status = merger_add_sample(&merger, sample);
  ARRAY_FOREACH (comment, &from->comments)
    if (status == 0 && to->comments.count < MAX_MERGED_COMMENTS)
      status = profile_comment(to, "%s", *comment);
  merger_done(&merger);
  return status;
}
