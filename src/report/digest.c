// SPDX-License-Identifier: MIT
#include "report/digest.h"

#include "base/clock.h"
#include "base/json_members.h"
#include "base/text.h"
#include "profile/load.h"

#include <math.h>
#include <string.h>

/* By name: Go's allocs and heap profiles differ only in their default. */
static size_t choose_type(const struct profile *profile) {
  int in_use = profile_find_type(profile, "inuse_space");

  return in_use >= 0 ? (size_t)in_use : profile->default_type;
}

static enum profile_kind kind_of(const struct profile *profile) {
  const char *unit = profile->types[choose_type(profile)].unit;

  return strcmp(unit, "bytes") == 0 ? KIND_HEAP : KIND_CPU;
}

static double total_of(const struct profile *profile, size_t type) {
  double total = 0;

  ARRAY_FOREACH (sample, &profile->samples)
    total += profile_is_idle(sample) ? 0 : (double)sample->values[type];
  return total / profile->divisor;
}

/* NaN if it has none, or one in another unit, as Go's block profiles do. */
static double period_of(const struct profile *profile, size_t type) {
  bool fits = strcmp(profile->period_type.unit, profile->types[type].unit) == 0;

  return fits && profile->period > 0
             ? (double)profile->period / profile->divisor
             : NAN;
}

/* Gives NaN if the profile does not say. */
static double count_samples(const struct profile *profile, size_t type) {
  int samples = profile_find_type(profile, "samples");

  /* The counts of folded text can be weights, and then it has a period. */
  if (samples >= 0 && !(strcmp(profile->period_type.name, "samples") == 0 &&
                        period_of(profile, (size_t)samples) > 0))
    return total_of(profile, (size_t)samples);
  type = samples >= 0 ? (size_t)samples : type;
  return total_of(profile, type) / period_of(profile, type);
}

static double count_truncated(const struct profile *summary) {
  double total = 0;

  ARRAY_FOREACH (sample, &summary->samples) {
    if (sample->depth &&
        strcmp(
            summary->functions
                .items[summary_function_at(summary, sample, sample->depth - 1)]
                .name,
            PROFILE_TRUNCATED) == 0)
      total += summary_value(summary, sample, AFTER);
  }
  return total;
}

static int add_to_sums(struct track *track, const struct profile *profile,
                       size_t type, const struct stored_window *window,
                       bool is_whole_run) {
  if (!track->summary)
    track->summary = summary_new(track->unit, window->total);
  if (!track->summary)
    return -ENOMEM;

  int status = summary_add(track->summary, profile, type,
                           (struct addition){.side = AFTER,
                                             .factor = 1,
                                             .ends_at_own_code = is_whole_run});
  ARRAY_FOREACH (comment, &profile->comments)
    if (status == 0 && is_whole_run)
      status = strings_add(&track->comments, *comment);
  if (status < 0)
    return status;
  track->sampled += count_samples(profile, type) * period_of(profile, type);
  track->total += window->total;
  track->seconds += window->seconds > 0 ? window->seconds : NAN;
  track->samples += count_samples(profile, type);
  track->grain = track->samples > 0 ? track->total / track->samples
                                    : fmax(period_of(profile, type), 0);
  return 0;
}

static int add_profile(struct track *track, enum profile_kind kind,
                       const struct profile *profile,
                       struct stored_window window, struct error *error) {
  size_t type = choose_type(profile);
  const char *name = profile->types[type].name;
  const char *unit = profile->types[type].unit;
  int status = 0;

  if (track->windows.count == 0) {
    text_format(track->type, sizeof(track->type), "%s", name);
    text_format(track->unit, sizeof(track->unit), "%s", unit);
  }
  if ((kind < NR_PERIODIC_KINDS && kind_of(profile) != kind) ||
      strcmp(name, track->type) != 0 || strcmp(unit, track->unit) != 0)
    return fail(
        error, EINVAL,
        "its type, %s in %s, differs from that of the other %s profiles", name,
        unit, kind_names[kind]);
  window.total = total_of(profile, type);
  if (kind != KIND_HEAP) {
    window.seconds = clock_seconds((uint64_t)profile->duration);
    status =
        add_to_sums(track, profile, type, &window, kind >= NR_PERIODIC_KINDS);
  } else {
    track->grain = profile->period > 1 ? (double)profile->period : 0;
  }
  if (status < 0)
    return fail_errno(error, status);
  window.path = strdup(window.path);
  if (!window.path || array_push(&track->windows, window) < 0) {
    free(window.path);
    return fail_errno(error, -ENOMEM);
  }
  return 0;
}

/*
 * With NR_KINDS, the profile tells its own kind, and files are a second apart.
 */
static int add_file(struct digest *digest, struct track tracks[NR_KINDS],
                    enum profile_kind kind, char *path, double at) {
  struct profile *profile;
  struct error error;

  int status = profile_load(path, &profile, &error);
  if (status == 0) {
    if (kind == NR_KINDS) {
      kind = kind_of(profile);
      at = (double)tracks[kind].windows.count;
    }
    status =
        add_profile(&tracks[kind], kind, profile,
                    (struct stored_window){.path = path, .at = at}, &error);
    if (status < 0)
      fail_in(&error, status, "%s", path);
    profile_free(profile);
  }
  if (status == 0 || status == -ENOMEM)
    return status;
  if (kind < NR_KINDS)
    tracks[kind].nr_refused++;
  log_message(LOG_WARNING, "left out %s", error.text);
  return strings_add(&digest->refused, error.text);
}

static int add_track(struct digest *digest, size_t source,
                     enum profile_kind kind) {
  const struct run *run = &digest->run;
  times_t times = {0};

  int status = run_list(run, &run->sources[source], kind, &times);
  for (size_t i = 0; status == 0 && i < times.count; i++) {
    struct run_path path =
        run_profile(run, &run->sources[source], kind, times.items[i]);

    status = add_file(digest, digest->tracks[source], kind, path.text,
                      (double)times.items[i] / 1000);
  }
  free(times.items);
  return status;
}

static int explain_emptiness(const struct run *run, struct error *error) {
  fail(error, ENODATA, "%s has no usable profile", run->name);
  for (size_t i = 0; i < run->nr_sources; i++)
    if (*run->sources[i].problem.text)
      text_append(error->text, sizeof(error->text), "; %s: %s",
                  run->sources[i].label, run->sources[i].problem.text);
  return -ENODATA;
}

static int finish(struct digest *digest, int status, struct digest **ret,
                  struct error *error) {
  size_t files = 0;

  for (size_t i = 0; i < digest->run.nr_sources; i++) {
    for (size_t kind = 0; kind < NR_KINDS; kind++) {
      struct track *track = &digest->tracks[i][kind];

      files += track->windows.count;
      track->truncated = track->summary ? count_truncated(track->summary) : 0;
    }
  }
  if (status < 0)
    fail(error, -status, "cannot read %s: %s", digest->run.name,
         strerror(-status));
  else if (files == 0)
    status = explain_emptiness(&digest->run, error);
  if (status < 0)
    digest_free(digest);
  else
    *ret = digest;
  return status;
}

int digest_run(const char *path, struct digest **ret, struct error *error) {
  struct digest *digest = calloc(1, sizeof(*digest));
  if (!digest)
    return fail_errno(error, -ENOMEM);

  int status = run_load(&digest->run, path, error);
  if (status < 0) {
    digest_free(digest);
    return status;
  }
  for (size_t i = 0; i < digest->run.nr_sources; i++)
    for (enum profile_kind kind = 0; status == 0 && kind < NR_KINDS; kind++)
      status = add_track(digest, i, kind);
  return finish(digest, status, ret, error);
}

int digest_files(char *const *paths, size_t count, struct digest **ret,
                 struct error *error) {
  struct digest *digest = calloc(1, sizeof(*digest));
  int status = 0;

  if (!digest)
    return fail_errno(error, -ENOMEM);

  struct run *run = &digest->run;
  text_format(run->name, sizeof(run->name), "%s", basename(*paths));
  run->finished = true;
  run->seconds = NAN;
  run->sources[run->nr_sources++] =
      (struct run_source){.label = "files", .state = SOURCE_UP};
  for (size_t i = 0; status == 0 && i < count; i++)
    status = add_file(digest, digest->tracks[0], NR_KINDS, paths[i], 0);
  return finish(digest, status, ret, error);
}

void digest_free(struct digest *digest) {
  if (!digest)
    return;
  for (size_t i = 0; i < digest->run.nr_sources; i++) {
    for (size_t kind = 0; kind < NR_KINDS; kind++) {
      struct track *track = &digest->tracks[i][kind];

      ARRAY_FOREACH (window, &track->windows)
        free(window->path);
      free(track->windows.items);
      profile_free(track->summary);
      strings_done(&track->comments);
    }
  }
  strings_done(&digest->refused);
  run_done(&digest->run);
  free(digest);
}

void digest_put_json(const struct digest *digest, yajl_gen json) {
  put_string(json, "name", digest->run.name);
  put_number(json, "seconds", digest->run.seconds);
  put_bool(json, "finished", digest->run.finished);
  run_put_context(&digest->run, json);
  open_array(json, "refused");
  ARRAY_FOREACH (reason, &digest->refused)
    json_put_string(json, *reason);
  yajl_gen_array_close(json);
}

const char *track_title(const struct track *track) {
  static const char *const titles[][2] = {{"cpu", "CPU"},
                                          {"inuse_space", "Heap in use"},
                                          {"pss", "Resident memory (PSS)"},
                                          {"faults", "Page faults"},
                                          {"delay", "Time blocked"},
                                          {"samples", "Samples"}};

  for (size_t i = 0; i < COUNT_OF(titles); i++)
    if (strcmp(track->type, titles[i][0]) == 0)
      return titles[i][1];
  if (text_is_made_of(track->type, TEXT_ALPHANUMERIC "-_") &&
      *track->type != '_')
    return track->type;
  return "Events";
}

const struct stored_window *track_peak(const struct track *track, double span) {
  const struct stored_window *peak = track->windows.items;

  ARRAY_FOREACH (window, &track->windows)
    if (window->at - track->windows.items->at <= span &&
        window->total > peak->total)
      peak = window;
  return peak;
}

int stored_window_add(const struct stored_window *window, const char *type,
                      struct profile *summary, struct addition how,
                      struct error *error) {
  struct profile *profile;

  int status = profile_load(window->path, &profile, error);
  if (status < 0)
    return status;
  status = profile_find_type(profile, type);
  if (status >= 0)
    status = summary_add(summary, profile, (size_t)status, how);
  profile_free(profile);
  return status < 0 ? fail_errno(error, status) : 0;
}
