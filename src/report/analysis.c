// SPDX-License-Identifier: MIT
#include "report/analysis.h"

#include "base/json_members.h"

/* `before` may be NULL. */
static int rank(struct function_ranking *ranking, const char *type,
                const struct stored_window *before,
                const struct stored_window *after, struct error *error) {
  ranking->summary = summary_new_pair("bytes", 0);
  if (!ranking->summary)
    return fail_errno(error, -ENOMEM);

  int status =
      stored_window_add(after, type, ranking->summary,
                        (struct addition){.side = AFTER, .factor = 1}, error);
  if (status == 0 && before)
    status = stored_window_add(before, type, ranking->summary,
                               (struct addition){.side = BEFORE, .factor = 1},
                               error);
  if (status == 0 &&
      summary_functions(ranking->summary, &ranking->functions) < 0)
    return fail_errno(error, -ENOMEM);
  return status;
}

static int analyze_memory(struct source_analysis *source,
                          const struct track *track, struct error *error) {
  source->first = track->windows.items;
  source->last = source->first + track->windows.count - 1;
  source->peak = track_peak(track, INFINITY);

  int status = rank(&source->at_peak, track->type, NULL, source->peak, error);
  if (status == 0 && source->first != source->last)
    status =
        rank(&source->growth, track->type, source->first, source->last, error);
  if (status < 0)
    return status;
  status = rank(&source->allocated, "alloc_space", NULL, source->last, error);
  return status == -ENOENT ? 0 : status;
}

int analysis_init(struct analysis *analysis, const struct digest *digest,
                  struct error *error) {
  int status = 0;

  *analysis = (struct analysis){.digest = digest};
  warn_of_run(&analysis->warnings, digest);
  if (analysis->warnings.failed)
    return fail_errno(error, -ENOMEM);
  for (size_t i = 0; status == 0 && i < digest->run.nr_sources; i++) {
    const struct track *tracks = digest->tracks[i];
    struct source_analysis *source = &analysis->sources[i];

    for (size_t kind = 0; kind < NR_KINDS; kind++)
      if (tracks[kind].summary &&
          summary_functions(tracks[kind].summary, &source->functions[kind]) < 0)
        return fail_errno(error, -ENOMEM);
    if (tracks[KIND_HEAP].windows.count)
      status = analyze_memory(source, &tracks[KIND_HEAP], error);
  }
  return status;
}

static void ranking_done(struct function_ranking *ranking) {
  profile_free(ranking->summary);
  free(ranking->functions.items);
}

void analysis_done(struct analysis *analysis) {
  free(analysis->warnings.all.items);
  for (size_t i = 0; i < RUN_MAX_SOURCES; i++) {
    for (size_t kind = 0; kind < NR_KINDS; kind++)
      free(analysis->sources[i].functions[kind].items);
    ranking_done(&analysis->sources[i].at_peak);
    ranking_done(&analysis->sources[i].growth);
    ranking_done(&analysis->sources[i].allocated);
  }
}

static void put_functions(yajl_gen json, const char *key,
                          const function_totals_t *functions) {
  open_array(json, key);
  ARRAY_FOREACH (function, functions) {
    yajl_gen_map_open(json);
    put_string(json, "name", function->name);
    put_number(json, "flat", growth(function->flat));
    put_number(json, "cum", growth(function->cum));
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
}

static void open_track(yajl_gen json, const char *key,
                       const struct track *track) {
  open_object(json, key);
  put_string(json, "type", track->type);
  put_string(json, "unit", track->unit);
  put_number(json, "profiles", (double)track->windows.count);
}

static void put_sampled(yajl_gen json, const struct source_analysis *source,
                        const struct track *track, enum profile_kind kind) {
  open_track(json, kind_names[kind], track);
  put_number(json, "seconds", track->seconds);
  put_number(json, "samples", track->samples);
  put_number(json, "total", track->total);
  put_number(json, "truncated", track->truncated);
  put_functions(json, "functions", &source->functions[kind]);
  if (track->comments.count) {
    open_array(json, "comments");
    ARRAY_FOREACH (comment, &track->comments)
      json_put_string(json, *comment);
    yajl_gen_array_close(json);
  }
  yajl_gen_map_close(json);
}

static void put_memory(yajl_gen json, const struct source_analysis *source,
                       const struct track *track) {
  open_track(json, "memory", track);
  put_number(json, "first", source->first->total);
  put_number(json, "peak", source->peak->total);
  put_number(json, "last", source->last->total);
  put_string(json, "peak_file", source->peak->path);
  put_functions(json, "functions", &source->at_peak.functions);
  put_functions(json, "growth", &source->growth.functions);
  put_functions(json, "allocated", &source->allocated.functions);
  yajl_gen_map_close(json);
}

static void put_source(yajl_gen json, const struct analysis *analysis,
                       size_t i) {
  const struct run_source *source = &analysis->digest->run.sources[i];
  const struct track *tracks = analysis->digest->tracks[i];

  yajl_gen_map_open(json);
  run_put_source(source, json);
  for (enum profile_kind kind = 0; kind < NR_KINDS; kind++)
    if (kind != KIND_HEAP && tracks[kind].windows.count)
      put_sampled(json, &analysis->sources[i], &tracks[kind], kind);
  if (tracks[KIND_HEAP].windows.count)
    put_memory(json, &analysis->sources[i], &tracks[KIND_HEAP]);
  open_object(json, "counters");
  for (size_t c = 0; c < NR_COUNTERS; c++)
    put_number(json, counters[c].label, readings_mean(&source->readings, c));
  yajl_gen_map_close(json);
  yajl_gen_map_close(json);
}

void analysis_put_json(const struct analysis *analysis, yajl_gen json) {
  const struct digest *digest = analysis->digest;

  yajl_gen_map_open(json);
  digest_put_json(digest, json);
  warnings_put_json(&analysis->warnings, json);
  open_array(json, "sources");
  for (size_t i = 0; i < digest->run.nr_sources; i++)
    put_source(json, analysis, i);
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}
