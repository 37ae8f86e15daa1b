// SPDX-License-Identifier: MIT
#include "report/comparison.h"

#include "base/json_members.h"

static void put_difference(yajl_gen json, const char *key,
                           const struct difference *difference, bool gates) {
  if (!difference_is_known(difference))
    return;
  open_object(json, key);
  put_number(json, "before", difference->values[BEFORE]);
  put_number(json, "after", difference->values[AFTER]);
  put_number(json, "noise", difference->noise);
  put_bool(json, "regressed",
           gates && difference->assessment == ASSESSED_WORSE);
  yajl_gen_map_close(json);
}

static void put_change(yajl_gen json, const char *key,
                       const struct change *change, bool gates) {
  if (!change->summary)
    return;
  open_object(json, key);
  put_string(json, "type", change->tracks[AFTER]->type);
  put_string(json, "unit", change->tracks[AFTER]->unit);
  put_number(json, "scale", change->scale);
  if (change->tracks[AFTER]->summary)
    put_bool(json, "counted", change->is_counted);
  put_difference(json, "total", &change->total, gates);
  open_array(json, "functions");
  ARRAY_FOREACH (function, &change->ranked) {
    yajl_gen_map_open(json);
    put_string(json, "name", (*function)->name);
    put_difference(json, "flat", &(*function)->flat, gates);
    put_difference(json, "cum", &(*function)->cum, gates);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}

static void put_source(yajl_gen json, const struct comparison *comparison,
                       const struct source_comparison *source) {
  bool gates = comparison->has_verdict;

  yajl_gen_map_open(json);
  put_string(json, "label", source->label);
  put_change(json, "cpu", &source->changes[KIND_CPU],
             gates && comparison_gates(comparison, KIND_CPU));
  put_change(json, "memory", &source->changes[KIND_HEAP], gates);
  put_difference(json, "instructions", &source->instructions,
                 gates && comparison->criteria.by_instructions);
  open_object(json, "counters");
  for (size_t c = 0; c < NR_COUNTERS; c++) {
    double before = comparison_counter(source, BEFORE, c);
    double after = comparison_counter(source, AFTER, c);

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

/* It describes the first run, and lists them all if there are several. */
static void put_side(yajl_gen json, const char *key,
                     const struct side_runs *side) {
  open_object(json, key);
  digest_put_json(side->digests[0], json);
  if (side->count > 1) {
    open_array(json, "runs");
    for (size_t i = 0; i < side->count; i++) {
      yajl_gen_map_open(json);
      digest_put_json(side->digests[i], json);
      yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
  }
  yajl_gen_map_close(json);
}

void comparison_put_json(const struct comparison *comparison, yajl_gen json) {
  static const char *const bases[] = {[BASIS_STEADY_LOAD] = "steady-load",
                                      [BASIS_FIXED_WORK] = "fixed-work",
                                      [BASIS_GIVEN_WORK] = "work"};

  yajl_gen_map_open(json);
  put_bool(json, "regressed", comparison->regressed);
  put_bool(json, "incomplete", comparison->incomplete);
  put_string(json, "summary", sentence_plain(&comparison->headline).text);
  put_number(json, "fail_over", comparison->criteria.percent);
  put_string(json, "basis", bases[comparison->criteria.basis]);
  warnings_put_json(&comparison->warnings, json);
  put_side(json, "before", &comparison->sides[BEFORE]);
  put_side(json, "after", &comparison->sides[AFTER]);
  put_difference(json, "wall_time", &comparison->wall_time,
                 comparison->has_verdict);
  if (comparison->knows_alerts) {
    open_array(json, "new_alerts");
    ARRAY_FOREACH (alert, &comparison->new_alerts)
      alert_put_json(*alert, json);
    yajl_gen_array_close(json);
  }
  open_array(json, "sources");
  ARRAY_FOREACH (source, &comparison->sources)
    put_source(json, comparison, *source);
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
}
