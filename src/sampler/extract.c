// SPDX-License-Identifier: MIT
#include "sampler/extract.h"

#include "base/text.h"
#include "profile/merge.h"
#include "sampler/comments.h"
#include "sampler/hints.h"

#include <string.h>

#define MAX_PROFILE_BYTES ((size_t)40 << 20)

/* The label for the part's samples, or NULL if they are not chosen. */
static const char *target_of(const struct window_part *part,
                             const struct choice *choice) {
  const char *best = NULL;
  size_t longest = 0;

  if (choice->process)
    return part->is_of_process ? choice->process : NULL;
  if (!*part->cgroup && choice->is_whole_scope)
    return choice->nr_targets == 1 ? choice->targets->name : "";
  for (size_t i = 0; *part->cgroup && i < choice->nr_targets; i++) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a name is no NULL */
    ARRAY_FOREACH (path, &choice->targets[i].cgroups) {
      if ((choice->is_without_descendants
               ? strcmp(part->cgroup, *path) == 0
               : path_is_within(part->cgroup, *path)) &&
          strlen(*path) > longest) {
        best = choice->targets[i].name;
        longest = strlen(*path);
      }
    }
  }
  return best;
}

bool window_has(const struct window *window, const struct choice *choice) {
  ARRAY_FOREACH (part, &window->parts)
    if (target_of(*part, choice))
      return true;
  return false;
}

void extract_done(struct extract *extract) {
  profile_free(extract->profile);
  map_done(&extract->open_samples);
  free(extract->open_waits.items);
  *extract = (struct extract){0};
}

/* Adding */

static int begin(struct extract *extract, const struct window *window) {
  const struct rate *rate = &window->rate;
  bool is_allocs = rate->recording == TYPE_ALLOCS;
  struct profile_type first = {"samples", "count"};
  struct profile_type last = {rate->type,
                              rate->is_time ? "nanoseconds" : "count"};
  struct profile *profile = profile_new();

  if (rate->recording == TYPE_OFFCPU)
    last = (struct profile_type){"delay", "nanoseconds"};
  if (is_allocs) {
    first = (struct profile_type){"alloc_space", "bytes"};
    last = (struct profile_type){"inuse_space", "bytes"};
  }
  if (!profile || profile_add_type(profile, first.name, first.unit) < 0 ||
      profile_add_type(profile, last.name, last.unit) < 0 ||
      profile_set_period_type(profile, is_allocs ? "space" : last.name,
                              last.unit) < 0) {
    profile_free(profile);
    return -ENOMEM;
  }
  profile->time = window->places->time;
  profile->period = (int64_t)rate->period;
  profile->max_bytes = MAX_PROFILE_BYTES;
  extract->profile = profile;
  extract->rate = *rate;
  return 0;
}

static int add_sample(struct extract *extract, struct merger *merger,
                      const struct window_sample *sample, const char *target) {
  enum recording_type type = extract->rate.recording;
  struct profile_label labels[6] = {
      {.key = PROFILE_PROCESS, .text = sample->process},
      {.key = PROFILE_PID, .number = sample->pid},
      {.key = PROFILE_THREAD,
       .text = *sample->thread ? sample->thread : sample->process}};
  uint32_t nr_labels = 3;

  if (*target)
    labels[nr_labels++] =
        (struct profile_label){.key = PROFILE_TARGET, .text = target};
  if (extract->labels_threads)
    labels[nr_labels++] =
        (struct profile_label){.key = PROFILE_TID, .number = sample->tid};
  if (type == TYPE_OFFCPU)
    labels[nr_labels++] = (struct profile_label){
        .key = PROFILE_WAIT, .text = wait_kind_names[sample->wait]};

  int status = merger_add_sample(
      merger,
      &(struct profile_sample){
          .stack = sample->stack,
          .depth = sample->depth,
          .labels = labels,
          .nr_labels = nr_labels,
          .values = (int64_t[]){type == TYPE_ALLOCS ? sample->weight : 1,
                                sample->weight}});
  if (status < 0 || !sample->id)
    return status;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void *id = (void *)(uintptr_t)extract->profile->latest_sample;
  return map_put(&extract->open_samples, sample->id, id);
}

/* Amendments to samples that are not in the profile are passed over. */
static int amend(struct extract *extract, const amendments_t *amendments) {
  int status = 0;

  ARRAY_FOREACH (amendment, amendments) {
    uintptr_t id = (uintptr_t)map_get(&extract->open_samples, amendment->id);

    if (id && status == 0) {
      status = profile_amend(extract->profile, (uint32_t)id,
                             extract->profile->default_type, amendment->change);
      map_remove(&extract->open_samples, amendment->id);
    }
  }
  return status;
}

static int add_later_values(struct extract *extract,
                            const struct window *window) {
  int status = amend(extract, &window->amendments);

  extract->misses_waits = window->misses_waits;
  extract->probing = window->probing;
  extract->open_waits.count = 0;
  ARRAY_FOREACH (wait, &window->open_waits)
    if (status == 0)
      status = array_push(&extract->open_waits, *wait);
  return status;
}

static int add_part(struct extract *extract, struct merger *merger,
                    const struct window_part *part, const char *target) {
  int status = 0;

  /* pprof takes the first mapping for the program. */
  merger_add_mapping(merger, part->program);
  for (const struct window_sample *sample = part->first; status == 0 && sample;
       sample = sample->next) {
    status = add_sample(extract, merger, sample, target);
    extract->samples++;
    extract->truncated += sample->is_truncated;
  }
  for (size_t i = 0; i < NR_NAME_PROBLEMS; i++) {
    if (!part->missing[i])
      continue;
    extract->problems |= 1U << i;
    text_format(extract->missing[i], sizeof(extract->missing[i]), "%s",
                basename(part->missing[i]));
  }
  if (status < 0 || !part->unkept)
    return status;
  /* A stack with the location 0 is counted under PROFILE_FULL. */
  extract->samples += (uint64_t)part->unkept;
  return merger_add_sample(
      merger, &(struct profile_sample){
                  .stack = &(uint32_t){0},
                  .depth = 1,
                  .values = (int64_t[]){part->unkept, part->unkept_weight}});
}

static void add_totals(struct extract *extract, const struct window *window) {
  struct ring_totals *sum = &extract->totals;

  sum->events += window->totals.events;
  sum->enabled += window->totals.enabled;
  sum->running += window->totals.running;
  sum->lost_samples += window->totals.lost_samples;
  sum->lost_changes += window->totals.lost_changes;
  sum->throttled += window->totals.throttled;
  extract->notes |= window->notes;
  extract->profile->duration += window->places->duration;
}

int extract_add(struct extract *extract, const struct window *window,
                const struct choice *choice) {
  uint64_t before = extract->samples;
  struct merger merger;

  if (!extract->profile && begin(extract, window) < 0)
    return -ENOMEM;

  int status = merger_init(&merger, extract->profile, window->places);
  ARRAY_FOREACH (part, &window->parts) {
    const char *target = target_of(*part, choice);

    if (status == 0 && target)
      status = add_part(extract, &merger, *part, target);
  }
  merger_done(&merger);
  add_totals(extract, window);
  extract->others +=
      window->others + window->samples - (extract->samples - before);
  return status < 0 ? status : add_later_values(extract, window);
}

int extract_finish(struct extract *extract, bool summarise,
                   struct profile **ret) {
  int status = amend(extract, &extract->open_waits);

  if (extract->probing.end != PROBING_GOES_ON)
    extract->profile->duration = (int64_t)extract->probing.duration;
  if (status == 0)
    status = add_comments(extract, summarise);
  if (status == 0 && summarise)
    status = add_hints(extract);
  if (status == 0) {
    *ret = extract->profile;
    extract->profile = NULL;
  }
  extract_done(extract);
  return status;
}
