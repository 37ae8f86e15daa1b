// SPDX-License-Identifier: MIT
#include "report/comparison.h"

#include "base/json_members.h"

#include <string.h>

#define NOISE_DEVIATIONS 3

/* Shared pages are split among all who map them, so memory is never exact. */
#define LEAST_MEMORY_NOISE (1024.0 * 1024)

/*
 * Samples are a Poisson count: n of them, of size g, have the variance n g².
 * A short run may have no sample by chance, which does not make it exact. So
 * the variance is also taken from the rate of both runs together.
 */
double change_noise(const struct change *change,
                    const double values[NR_SIDES]) {
  double before = fabs(values[BEFORE]), after = fabs(values[AFTER]);
  double apart = before * change->grain[BEFORE] + after * change->grain[AFTER];
  double pooled = before * change->grain[AFTER] + after * change->grain[BEFORE];
  double chance = NOISE_DEVIATIONS * sqrt(fmax(apart, pooled));
  double lacking = before * (change->unsampled[BEFORE] + change->lost) +
                   change->unseen +
                   (values == change->total ? 0 : change->unnamed);

  return fmax(chance, change->least_noise) + lacking;
}

bool change_regresses(const struct change *change,
                      const double values[NR_SIDES]) {
  return growth(values) > change->allowance &&
         growth(values) > change_noise(change, values);
}

static double span_of(const struct track *track) {
  return track->windows.items[track->windows.count - 1].at -
         track->windows.items->at;
}

/*
 * A corrupt window is left out. An endpoint has gaps between its windows, and
 * its last is dropped. For the rest of the run, the source was not there.
 */
static double find_unsampled(const struct run *run,
                             const struct run_source *source,
                             const struct track *track) {
  double seconds = (double)track->nr_refused * run->interval;

  if (strstr(source->origin, "://"))
    seconds = fmax(seconds, track->windows.items->seconds + span_of(track) -
                                track->seconds) +
              run->interval;
  return fmax(fmin(seconds, run->seconds - track->seconds) / track->seconds, 0);
}

/*
 * A source that ends takes no snapshot. Allows for twice its latest rate of
 * growth until the next was due, and at most for a doubling.
 */
static double find_unseen(const struct run *run, const struct track *track) {
  const struct stored_window *last =
      &track->windows.items[track->windows.count - 1];
  struct stored_window earlier =
      track->windows.count > 1 ? last[-1] : (struct stored_window){0};
  double seconds = fmin(run->seconds - last->at, run->interval);

  if (seconds <= 0 || last->at <= earlier.at)
    return 0;

  double rate = (last->total - earlier.total) / (last->at - earlier.at);
  double reach = last->total + fmin(2 * rate * seconds, last->total);
  return fmax(reach - track_peak(track, INFINITY)->total, 0);
}

static int add_cpu(struct change *change, bool fixed_work,
                   struct error *error) {
  double ratio =
      change->tracks[AFTER]->seconds / change->tracks[BEFORE]->seconds;
  int status = 0;

  if (!fixed_work && ratio > 0)
    change->scale = ratio;
  for (enum side side = 0; status == 0 && side < NR_SIDES; side++)
    status = summary_add(change->summary, side, change->tracks[side]->summary,
                         AFTER);
  return status < 0 ? fail_errno(error, status) : 0;
}

/* A longer run has had more time to grow, so its end is left out. */
static int add_memory(struct change *change,
                      const struct comparison *comparison,
                      struct error *error) {
  const struct run *before = &comparison->digests[BEFORE]->run;
  const struct run *after = &comparison->digests[AFTER]->run;
  double spans[] = {span_of(change->tracks[BEFORE]),
                    span_of(change->tracks[AFTER])};
  double slack = fmax(before->interval, after->interval) / 2;
  int status = 0;

  if (!comparison->criteria.fixed_work && *before->path && *after->path &&
      fabs(spans[0] - spans[1]) > slack)
    change->span = fmin(spans[0], spans[1]) + slack;
  change->least_noise = LEAST_MEMORY_NOISE;
  if (comparison->criteria.fixed_work)
    change->unseen = find_unseen(before, change->tracks[BEFORE]);
  for (enum side side = 0; status == 0 && side < NR_SIDES; side++)
    status = stored_window_add(track_peak(change->tracks[side], change->span),
                               change->tracks[side]->type, change->summary,
                               side, error);
  return status;
}

static int compare_tracks(struct comparison *comparison, struct change *change,
                          enum profile_kind kind, struct error *error) {
  change->scale = 1;
  change->span = INFINITY;
  change->summary = summary_new_pair(change->tracks[AFTER]->unit);
  if (!change->summary)
    return fail_errno(error, -ENOMEM);

  int status = kind == KIND_CPU
                   ? add_cpu(change, comparison->criteria.fixed_work, error)
                   : add_memory(change, comparison, error);
  if (status < 0)
    return status;
  if (summary_functions(change->summary, change->scale, &change->functions) < 0)
    return fail_errno(error, -ENOMEM);
  for (enum side side = 0; side < NR_SIDES; side++) {
    double scale = side == BEFORE ? change->scale : 1;

    change->total[side] = scale * (double)profile_total(change->summary, side);
    change->grain[side] = scale * change->tracks[side]->grain;
  }
  change->allowance =
      change->total[BEFORE] * comparison->criteria.percent / 100;

  ARRAY_FOREACH (function, &change->functions)
    if (strcmp(function->name, PROFILE_FULL) == 0)
      change->unnamed = fmax(function->cum[BEFORE], function->cum[AFTER]);

  comparison->regressed |= change_regresses(change, change->total);
  ARRAY_FOREACH (function, &change->functions)
    comparison->regressed |= change_regresses(change, function->flat) ||
                             change_regresses(change, function->cum);
  return 0;
}

static const struct track *track_of(const struct digest *digest,
                                    const struct run_source *source,
                                    enum profile_kind kind) {
  const struct track *track =
      source ? &digest->tracks[source - digest->run.sources][kind] : NULL;

  return track && track->windows.count ? track : NULL;
}

static int compare_sources(struct comparison *comparison,
                           const struct run_source *before,
                           const struct run_source *after,
                           struct error *error) {
  struct source_comparison *source =
      &comparison->sources[comparison->nr_sources++];
  int status = 0;

  source->sources[BEFORE] = before;
  source->sources[AFTER] = after;
  for (enum profile_kind kind = 0; status == 0 && kind < NR_KINDS; kind++) {
    const struct track *a = track_of(comparison->digests[BEFORE], before, kind);
    const struct track *b = track_of(comparison->digests[AFTER], after, kind);
    struct change *change = &source->changes[kind];

    if (a && b && !strcmp(a->type, b->type) && !strcmp(a->unit, b->unit)) {
      change->tracks[BEFORE] = a;
      change->tracks[AFTER] = b;
      if (kind == KIND_CPU && comparison->criteria.fixed_work)
        for (enum side side = 0; side < NR_SIDES; side++)
          change->unsampled[side] =
              find_unsampled(&comparison->digests[side]->run,
                             source->sources[side], change->tracks[side]);
      if (kind == KIND_CPU && a->samples > 0)
        change->lost = (double)before->lost_samples / a->samples;
      status = compare_tracks(comparison, change, kind, error);
    } else {
      source->only[kind][BEFORE] = a != NULL;
      source->only[kind][AFTER] = b != NULL;
      comparison->incomplete |= a != NULL;
    }
  }
  return status;
}

/* Lone sources are each other's, for a port or a path may have changed. */
static const struct run_source *counterpart(const struct run *run,
                                            const struct run_source *source,
                                            const struct run *other) {
  if (run->nr_sources == 1 && other->nr_sources == 1)
    return other->sources;
  for (size_t i = 0; i < other->nr_sources; i++)
    if (strcmp(other->sources[i].label, source->label) == 0)
      return &other->sources[i];
  return NULL;
}

int comparison_init(struct comparison *comparison, const struct digest *before,
                    const struct digest *after, struct criteria criteria,
                    struct error *error) {
  const struct run *a = &before->run, *b = &after->run;
  int status = 0;

  *comparison = (struct comparison){
      .digests = {[BEFORE] = before, [AFTER] = after}, .criteria = criteria};
  for (size_t i = 0; status == 0 && i < b->nr_sources; i++)
    status = compare_sources(comparison, counterpart(b, &b->sources[i], a),
                             &b->sources[i], error);
  for (size_t i = 0; status == 0 && i < a->nr_sources; i++)
    if (!counterpart(a, &a->sources[i], b))
      status = compare_sources(comparison, &a->sources[i], NULL, error);
  for (size_t i = 0; i < comparison->nr_sources; i++)
    if (status < 0 || comparison->sources[i].changes[KIND_CPU].summary ||
        comparison->sources[i].changes[KIND_HEAP].summary)
      return status;
  return fail(error, ENODATA,
              "%s and %s have no profiles with the same label and type",
              a->name, b->name);
}

void comparison_done(struct comparison *comparison) {
  for (size_t i = 0; i < comparison->nr_sources; i++) {
    for (size_t kind = 0; kind < NR_KINDS; kind++) {
      profile_free(comparison->sources[i].changes[kind].summary);
      free(comparison->sources[i].changes[kind].functions.items);
    }
  }
}

const char *comparison_label(const struct source_comparison *source) {
  return source->sources[source->sources[AFTER] ? AFTER : BEFORE]->label;
}

static void put_values(yajl_gen json, const char *key,
                       const struct change *change,
                       const double values[NR_SIDES]) {
  open_object(json, key);
  put_number(json, "before", values[BEFORE]);
  put_number(json, "after", values[AFTER]);
  put_number(json, "noise", change_noise(change, values));
  put_bool(json, "regressed", change_regresses(change, values));
  yajl_gen_map_close(json);
}

static void put_change(yajl_gen json, const char *key,
                       const struct change *change) {
  if (!change->summary)
    return;
  open_object(json, key);
  put_string(json, "type", change->tracks[AFTER]->type);
  put_string(json, "unit", change->tracks[AFTER]->unit);
  put_number(json, "scale", change->scale);
  put_values(json, "total", change, change->total);
  open_array(json, "functions");
  ARRAY_FOREACH (function, &change->functions) {
    yajl_gen_map_open(json);
    put_string(json, "name", function->name);
    put_values(json, "flat", change, function->flat);
    put_values(json, "cum", change, function->cum);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}

static void put_source(yajl_gen json, const struct source_comparison *source) {
  const struct run_source *const *sides = source->sources;

  yajl_gen_map_open(json);
  put_string(json, "label", comparison_label(source));
  put_change(json, "cpu", &source->changes[KIND_CPU]);
  put_change(json, "memory", &source->changes[KIND_HEAP]);
  open_object(json, "counters");
  for (size_t c = 0; sides[BEFORE] && sides[AFTER] && c < NR_COUNTERS; c++) {
    double before = readings_mean(&sides[BEFORE]->readings, c);
    double after = readings_mean(&sides[AFTER]->readings, c);

    if (isnan(before) || isnan(after))
      continue;
    open_object(json, counters[c].label);
    put_number(json, "before", before);
    put_number(json, "after", after);
    yajl_gen_map_close(json);
  }
  yajl_gen_map_close(json);
  yajl_gen_map_close(json);
}

void comparison_put_json(const struct comparison *comparison, yajl_gen json) {
  yajl_gen_map_open(json);
  put_bool(json, "regressed", comparison->regressed);
  put_bool(json, "incomplete", comparison->incomplete);
  put_number(json, "fail_over", comparison->criteria.percent);
  open_object(json, "before");
  digest_put_json(comparison->digests[BEFORE], json);
  yajl_gen_map_close(json);
  open_object(json, "after");
  digest_put_json(comparison->digests[AFTER], json);
  yajl_gen_map_close(json);
  open_array(json, "sources");
  for (size_t i = 0; i < comparison->nr_sources; i++)
    put_source(json, &comparison->sources[i]);
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}
