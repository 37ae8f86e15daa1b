// SPDX-License-Identifier: MIT
#include "report/comparison.h"

#include "base/text.h"
#include "report/plot.h"

#include <math.h>

#define ROWS_THAT_SHRANK 5
#define NOTABLE_GAP 0.01

static const char *unit_of(const struct change *change) {
  return change->tracks[AFTER]->unit;
}

static struct amount percent_of(double difference, double total) {
  struct amount amount = {"–"};

  if (total > 0)
    text_format(amount.text, sizeof(amount.text), "%+.1f%%",
                100 * difference / total);
  return amount;
}

static void put_finding(struct page *page, const char *label,
                        const struct change *change, const char *name,
                        const char *words, const double values[NR_SIDES]) {
  page_begin(page, PAGE_ITEM);
  page_text(page, change_regresses(change, values) ? "Regression: " : "");
  page_name(page, label);
  page_text(page, ", %s: ", track_title(change->tracks[AFTER]));
  if (name)
    page_name(page, name);
  page_text(page, "%s went from %s to %s", words,
            amount_of(values[BEFORE], unit_of(change)).text,
            amount_of(values[AFTER], unit_of(change)).text);
  if (change->total[BEFORE] > 0)
    page_text(page, " (%s%s)",
              percent_of(growth(values), change->total[BEFORE]).text,
              name ? " of the total" : "");
  page_text(page, fabs(growth(values)) <= change_noise(change, values)
                      ? ", within noise."
                      : ".");
}

/* Callers are named only if no function regressed by itself. */
static void put_findings(struct page *page, const char *label,
                         const struct change *change) {
  size_t named = 0;

  ARRAY_FOREACH (function, &change->functions)
    if (change_regresses(change, function->flat) && named++ < REPORT_ROWS)
      put_finding(page, label, change, function->name, "", function->flat);
  if (named == 0)
    ARRAY_FOREACH (function, &change->functions)
      if (change_regresses(change, function->cum) && named++ < REPORT_ROWS)
        put_finding(page, label, change, function->name, " with its callees",
                    function->cum);
  put_finding(page, label, change, NULL,
              change->tracks[AFTER]->summary ? "the total" : "the peak",
              change->total);
}

static void put_gap(struct page *page, const struct run *run, const char *label,
                    double seconds, double unsampled) {
  page_begin(page, PAGE_ITEM);
  page_text(page, "Warning: the total of ");
  page_name(page, label);
  page_text(page, " in ");
  page_name(page, run->name);
  page_text(page, " covers only %.1f s of %.1f s.", seconds,
            seconds * (1 + unsampled));
}

static void put_unseen(struct page *page, const struct run *run,
                       const char *label, const struct change *change) {
  page_begin(page, PAGE_ITEM);
  page_text(page, "Warning: ");
  page_name(page, label);
  page_text(page, " in ");
  page_name(page, run->name);
  page_text(
      page,
      " may have grown by %s after its last snapshot, which counts as noise. "
      "A shorter --interval leaves less.",
      amount_of(change->unseen, unit_of(change)).text);
}

static void put_headlines(struct page *page,
                          const struct comparison *comparison,
                          const struct source_comparison *source) {
  for (size_t kind = 0; kind < NR_KINDS; kind++) {
    const struct change *change = &source->changes[kind];

    if (change->summary)
      put_findings(page, comparison_label(source), change);
    if (change->unseen > NOTABLE_GAP * change->total[BEFORE])
      put_unseen(page, &comparison->digests[BEFORE]->run,
                 source->sources[BEFORE]->label, change);
    for (size_t side = 0; side < NR_SIDES; side++) {
      if (change->unsampled[side] > NOTABLE_GAP)
        put_gap(page, &comparison->digests[side]->run,
                source->sources[side]->label, change->tracks[side]->seconds,
                change->unsampled[side]);
      if (!source->only[kind][side])
        continue;
      page_begin(page, PAGE_ITEM);
      page_text(page, "Warning: the %s profiles of ", kind_names[kind]);
      page_name(page, source->sources[side]->label);
      page_text(page, " in ");
      page_name(page, comparison->digests[side]->run.name);
      page_text(page, " have nothing to be compared with.");
    }
  }
}

static void put_row(struct page *page, const struct change *change,
                    const struct function_total *function) {
  const char *unit = unit_of(change);
  const double *flat = function->flat;

  if (page->block != PAGE_TABLE)
    page_table(page, "Before|After|Change|Of total|Noise|Name");
  page_row(page, function->name, "%s|%s|%s|%s|±%s",
           amount_of(flat[BEFORE], unit).text,
           amount_of(flat[AFTER], unit).text,
           amount_of_change(growth(flat), unit).text,
           percent_of(growth(flat), change->total[BEFORE]).text,
           amount_of(change_noise(change, flat), unit).text);
}

static void put_basis(struct page *page, const struct change *change) {
  const struct track *const *tracks = change->tracks;

  page_begin(page, PAGE_TEXT);
  if (!tracks[AFTER]->summary && isfinite(change->span))
    page_text(page, "At each run's peak in its first %.1f s.", change->span);
  else if (!tracks[AFTER]->summary)
    page_text(page, "At each run's peak.");
  else if (change->scale != 1)
    page_text(page, "Before is scaled from %.1f s to the %.1f s of after.",
              tracks[BEFORE]->seconds, tracks[AFTER]->seconds);
  else
    page_text(page, "As sampled, without scaling.");
}

static void put_change(struct page *page, const struct change *change,
                       bool timed) {
  const function_totals_t *functions = &change->functions;

  page_begin(page, PAGE_HEADING);
  page_text(page, "%s", track_title(change->tracks[AFTER]));
  put_basis(page, change);
  if (timed)
    plot_tracks(
        page,
        (const struct track *[]){change->tracks[BEFORE], change->tracks[AFTER]},
        NR_SIDES);
  for (size_t i = 0; i < functions->count; i++) {
    double difference = growth(functions->items[i].flat);

    if ((difference > 0 && i < REPORT_ROWS) ||
        (difference < 0 && i + ROWS_THAT_SHRANK >= functions->count))
      put_row(page, change, &functions->items[i]);
  }
  page_flame(page, change->summary,
             (struct flame){.title = "From before to after",
                            .differential = true,
                            .base_type = BEFORE,
                            .base_scale = change->scale});
}

static void put_counters(struct page *page, const readings_t *before,
                         const readings_t *after) {
  page_begin(page, PAGE_HEADING);
  page_text(page, "Counters");
  page_table(page, "Before|After|Change|Counter");
  for (size_t c = 0; c < NR_COUNTERS; c++) {
    double a = readings_mean(before, c), b = readings_mean(after, c);

    if (!isnan(a) && !isnan(b))
      page_row(page, counters[c].title, "%s|%s|%s",
               amount_of(a, counters[c].unit).text,
               amount_of(b, counters[c].unit).text, percent_of(b - a, a).text);
  }
  for (size_t c = 0; c < NR_COUNTERS; c++)
    plot_counter(page, (const readings_t *[]){before, after}, NR_SIDES, c);
}

static void put_source(struct page *page,
                       const struct source_comparison *source, bool timed) {
  const struct run_source *const *sides = source->sources;

  if (!sides[BEFORE] || !sides[AFTER])
    return;
  page_begin(page, PAGE_SECTION);
  page_name(page, comparison_label(source));
  for (size_t kind = 0; kind < NR_KINDS; kind++)
    if (source->changes[kind].summary)
      put_change(page, &source->changes[kind], timed);
  if (sides[BEFORE]->readings.count && sides[AFTER]->readings.count)
    put_counters(page, &sides[BEFORE]->readings, &sides[AFTER]->readings);
}

void comparison_put_page(const struct comparison *comparison,
                         struct page *page) {
  const struct run *before = &comparison->digests[BEFORE]->run;
  const struct run *after = &comparison->digests[AFTER]->run;
  bool timed = *before->path && *after->path;

  page_text(page, "From ");
  page_name(page, before->name);
  page_text(page, " to ");
  page_name(page, after->name);
  if (timed) {
    page_begin(page, PAGE_TEXT);
    page_text(page, "The runs took %.1f s and %.1f s.", before->seconds,
              after->seconds);
  }
  if (!isnan(comparison->criteria.percent)) {
    page_begin(page, PAGE_TEXT);
    page_text(
        page, "%s grew by more than %g%% of the total and more than noise.",
        comparison->regressed    ? "Failed: something"
        : comparison->incomplete ? "Incomplete: of what is in both, nothing"
                                 : "Passed: nothing",
        comparison->criteria.percent);
  }
  for (size_t i = 0; i < comparison->nr_sources; i++)
    put_headlines(page, comparison, &comparison->sources[i]);
  put_caveats(page, comparison->digests[BEFORE]);
  put_caveats(page, comparison->digests[AFTER]);
  for (size_t i = 0; i < comparison->nr_sources; i++)
    put_source(page, &comparison->sources[i], timed);
}
