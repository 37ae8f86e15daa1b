// SPDX-License-Identifier: MIT
#include "sampler/extract.h"

#include "base/clock.h"
#include "base/text.h"
#include "profile/merge.h"

#include <inttypes.h>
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
      if (path_is_within(part->cgroup, *path) && strlen(*path) > longest) {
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
  *extract = (struct extract){0};
}

/* Adding */

static int begin(struct extract *extract, const struct window *window) {
  const struct rate *rate = &window->rate;
  const char *unit = rate->is_time ? "nanoseconds" : "count";
  struct profile *profile = profile_new();

  if (!profile || profile_add_type(profile, "samples", "count") < 0 ||
      profile_add_type(profile, rate->type, unit) < 0 ||
      profile_set_period_type(profile, rate->type, unit) < 0) {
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

static int add_sample(struct merger *merger, const struct window_sample *sample,
                      const char *target) {
  const struct profile_label labels[] = {
      {.key = PROFILE_PROCESS, .text = sample->process},
      {.key = PROFILE_PID, .number = sample->pid},
      {.key = PROFILE_THREAD,
       .text = *sample->thread ? sample->thread : sample->process},
      {.key = PROFILE_TARGET, .text = target}};

  return merger_add_sample(
      merger, &(struct profile_sample){
                  .stack = sample->stack,
                  .depth = sample->depth,
                  .labels = labels,
                  .nr_labels = (uint32_t)COUNT_OF(labels) - !*target,
                  .values = (int64_t[]){1, sample->weight}});
}

static int add_part(struct extract *extract, struct merger *merger,
                    const struct window_part *part, const char *target) {
  int status = 0;

  /* pprof takes the first mapping for the program. */
  merger_add_mapping(merger, part->program);
  for (const struct window_sample *sample = part->first; status == 0 && sample;
       sample = sample->next) {
    status = add_sample(merger, sample, target);
    extract->samples++;
    extract->truncated += sample->is_truncated;
  }
  for (size_t i = 0; i < NR_NAME_PROBLEMS; i++)
    if (part->missing[i])
      text_format(extract->missing[i], sizeof(extract->missing[i]), "%s",
                  basename(part->missing[i]));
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
  return status;
}

/* The comments */

static double percent(uint64_t part, uint64_t whole) {
  return whole ? 100.0 * (double)part / (double)whole : 0;
}

static int summarise_counts(const struct extract *extract) {
  const struct rate *rate = &extract->rate;
  uint64_t lost = extract->totals.lost_samples;
  char how_often[64];

  if (rate->is_time || !rate->period)
    text_format(how_often, sizeof(how_often), "at %" PRIu64 " Hz",
                rate->period ? NS_PER_SECOND / rate->period : rate->frequency);
  else
    text_format(how_often, sizeof(how_often), "at 1 in %" PRIu64, rate->period);

  int status = profile_comment(
      extract->profile,
      "%" PRIu64 " samples of %s %s, %" PRIu64 " truncated (%.1f%%), %" PRIu64
      " lost (%.1f%%%s)",
      extract->samples, rate->event, how_often, extract->truncated,
      percent(extract->truncated, extract->samples), lost,
      percent(lost, extract->samples + lost + extract->others),
      !lost                                  ? ""
      : extract->notes & NOTE_LOSSES_OF_HOST ? " of the whole host's"
      : extract->others                      ? " of all sampled targets'"
                                             : "");
  if (status == 0 && extract->notes & NOTE_COUNTS_EVENTS)
    status = profile_comment(extract->profile,
                             "%" PRIu64 " events were counted in all",
                             extract->totals.events);
  return status;
}

static int explain_values(const struct extract *extract, bool has_summary) {
  const struct ring_totals *totals = &extract->totals;
  double running = percent(totals->running, totals->enabled);
  bool is_empty = !extract->samples && !totals->lost_samples &&
                  !(extract->notes & NOTE_IGNORED_CPUS);
  const struct {
    bool applies;
    const char *text;
  } notes[] = {
      {is_empty && extract->rate.is_time, PROFILE_WHY_NO_CPU},
      {is_empty && !extract->rate.is_time,
       "there are no samples because the event was too rare; record for "
       "longer"},
      {totals->lost_samples && !has_summary,
       "some samples were lost, so the values may be too low"},
      {totals->throttled, "the kernel paused the sampling at times, so the "
                          "values are too low; sample less often"},
      {extract->notes & NOTE_IGNORED_CPUS, "ignored CPUs were not sampled"},
      {extract->notes & NOTE_TOO_DEEP, SUBJECT_TOO_DEEP},
      {totals->lost_changes,
       "some records of new processes, mappings and cgroups were lost, and "
       "with them some names or samples"},
      {extract->notes & NOTE_KERNEL_UNNAMED,
       "kernel frames have no names: /proc/kallsyms shows no addresses (it "
       "needs CAP_SYSLOG)"},
      {extract->notes & NOTE_BEHIND, "some stacks are truncated because cgperf "
                                     "fell behind in unwinding them"},
      {extract->notes & NOTE_HELPER_FAILED,
       "some names may be missing: a damaged file or a dead mount on this host "
       "crashed or blocked a helper, and is skipped"},
      {profile_is_half_full(extract->profile), PROFILE_WHY_NO_PID},
  };
  int status = 0;

  if (totals->enabled && running < 99)
    status = profile_comment(extract->profile,
                             "the event was on the PMU for %.0f%% of the time, "
                             "and the values are for that part",
                             running);
  for (size_t i = 0; status == 0 && i < COUNT_OF(notes); i++)
    if (notes[i].applies)
      status = profile_comment(extract->profile, "%s", notes[i].text);
  return status;
}

static int explain_names(const struct extract *extract) {
  /* What stands before and after the name of a file. */
  static const char *const reasons[NR_NAME_PROBLEMS][2] = {
      [NAMES_UNREADABLE] = {"files such as ",
                            " had gone or changed, or could not be read"},
      [NAMES_TOO_LARGE] = {"no room for the tables of files such as ", ""},
      [NAMES_PERF_MAP_TOO_LARGE] = {"no room for the whole of a ", ""},
  };
  int status = 0;

  for (size_t i = NAMES_UNREADABLE; status == 0 && i < NR_NAME_PROBLEMS; i++)
    if (*extract->missing[i])
      status =
          profile_comment(extract->profile, "some names are missing: %s%s%s",
                          reasons[i][0], extract->missing[i], reasons[i][1]);
  return status;
}

int extract_finish(struct extract *extract, bool summarise,
                   struct profile **ret) {
  int status = summarise ? summarise_counts(extract) : 0;

  if (status == 0)
    status = explain_values(extract, summarise);
  if (status == 0)
    status = explain_names(extract);
  if (status == 0) {
    *ret = extract->profile;
    extract->profile = NULL;
  }
  extract_done(extract);
  return status;
}
