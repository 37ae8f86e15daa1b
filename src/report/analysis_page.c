// SPDX-License-Identifier: MIT
#include "report/analysis.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/plot.h"
#include "sampler/types.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* In less time, a single sample would count for much of a CPU. */
#define LEAST_SECONDS_FOR_CPUS 0.5

static void put_leader(struct page *page, const char *words,
                       const function_totals_t *functions) {
  if (functions->count && growth(functions->items->flat) > 0) {
    page_text(page, "%s", words);
    page_name(page, functions->items->name);
  }
  page_text(page, ".");
}

static const char *title_of(enum profile_kind kind) {
  return type_titles[type_named(kind_names[kind])];
}

static void begin_headline(struct page *page, const char *label,
                           const char *title) {
  page_begin(page, PAGE_ITEM);
  page_name(page, label);
  page_text(page, ", %s: ", title);
}

static void put_headlines(struct page *page, const char *label,
                          const struct source_analysis *source,
                          const struct track tracks[NR_KINDS]) {
  const struct track *cpu = &tracks[KIND_CPU];

  if (source->peak) {
    begin_headline(page, label, track_title(&tracks[KIND_HEAP]));
    page_text(page, "peak %s", amount_of(source->peak->total, "bytes").text);
    if (source->growth.summary) {
      page_text(
          page, ", %s from first to last",
          amount_of_change(source->last->total - source->first->total, "bytes")
              .text);
      put_leader(page, "; the most growth is in ", &source->growth.functions);
    } else {
      put_leader(page, "; the most is in ", &source->at_peak.functions);
    }
  }
  if (cpu->windows.count) {
    begin_headline(page, label, track_title(cpu));
    page_text(page, "%s", amount_of(cpu->total, cpu->unit).text);
    if (cpu->seconds > 0)
      page_text(page, " in %.1f s", cpu->seconds);
    if (cpu->seconds >= LEAST_SECONDS_FOR_CPUS && strcmp(cpu->type, "cpu") == 0)
      page_text(page, ", or %.2f CPUs",
                cpu->total / cpu->seconds / NS_PER_SECOND);
    put_leader(page, "; the most is in ", &source->functions[KIND_CPU]);
  }
  for (enum profile_kind kind = NR_PERIODIC_KINDS; kind < NR_KINDS; kind++) {
    if (!tracks[kind].windows.count)
      continue;
    begin_headline(page, label, title_of(kind));
    page_text(page, "%s",
              amount_of(tracks[kind].total, tracks[kind].unit).text);
    put_leader(page, "; the most is from ", &source->functions[kind]);
  }
}

static void put_top(struct page *page, const function_totals_t *functions,
                    double total, const char *unit) {
  for (size_t i = 0; i < MIN(functions->count, REPORT_ROWS); i++) {
    const struct function_total *function = &functions->items[i];

    if (function->flat[AFTER] <= 0 || total <= 0)
      break;
    if (i == 0)
      page_table(page, "Flat|Flat %|Cumulative|Cum. %|Name");
    page_row(page, function->name, "%s|%.1f%%|%s|%.1f%%",
             amount_of(function->flat[AFTER], unit).text,
             100 * function->flat[AFTER] / total,
             amount_of(function->cum[AFTER], unit).text,
             100 * function->cum[AFTER] / total);
  }
}

static void put_growth(struct page *page,
                       const struct function_ranking *ranking) {
  for (size_t i = 0; i < MIN(ranking->functions.count, REPORT_ROWS); i++) {
    const struct function_total *function = &ranking->functions.items[i];

    if (growth(function->flat) <= 0)
      break;
    if (i == 0)
      page_table(page, "Growth|First|Last|Name");
    page_row(page, function->name, "%s|%s|%s",
             amount_of_change(growth(function->flat), "bytes").text,
             amount_of(function->flat[BEFORE], "bytes").text,
             amount_of(function->flat[AFTER], "bytes").text);
  }
  page_flame(page, ranking->summary,
             (struct flame){.title = "From the first snapshot to the last",
                            .differential = true,
                            .base_type = BEFORE});
}

static void put_memory(struct page *page, const struct source_analysis *source,
                       const struct track *track, bool timed) {
  page_heading(page, track_title(track));
  page_begin(page, PAGE_TEXT);
  page_text(page, "%zu snapshot%s: first %s, peak %s, last %s.",
            track->windows.count, plural(track->windows.count),
            amount_of(source->first->total, "bytes").text,
            amount_of(source->peak->total, "bytes").text,
            amount_of(source->last->total, "bytes").text);
  if (timed)
    plot_tracks(page, &track, 1);
  if (source->growth.summary)
    put_growth(page, &source->growth);

  page_begin(page, PAGE_TEXT);
  if (timed)
    page_text(page, "At the peak, %.1f s into the run:", source->peak->at);
  else
    page_text(page, "At the peak:");
  put_top(page, &source->at_peak.functions, source->peak->total, "bytes");
  page_flame(page, source->at_peak.summary,
             (struct flame){.title = "At the peak"});

  if (source->allocated.functions.count) {
    double total = (double)profile_total(source->allocated.summary, AFTER);

    page_heading(page, "Top allocators");
    page_begin(page, PAGE_TEXT);
    page_text(page, "%s since the process started, freed or not.",
              amount_of(total, "bytes").text);
    put_top(page, &source->allocated.functions, total, "bytes");
  }
}

static void put_cpu(struct page *page, const struct source_analysis *source,
                    const struct track *track, bool timed) {
  page_heading(page, track_title(track));
  page_begin(page, PAGE_TEXT);
  page_text(page, "%s in %zu window%s",
            amount_of(track->total, track->unit).text, track->windows.count,
            plural(track->windows.count));
  if (track->samples >= 0)
    page_text(page, ", from %.0f samples", track->samples);
  if (track->truncated > 0)
    page_text(page, "; %.1f%% is in truncated stacks",
              100 * track->truncated / track->total);
  page_text(page, ".");
  if (timed)
    plot_tracks(page, &track, 1);
  put_top(page, &source->functions[KIND_CPU], track->total, track->unit);
  page_flame(page, track->summary, (struct flame){.title = "All windows"});
}

static void put_whole_run(struct page *page,
                          const struct source_analysis *source,
                          const struct track *track, enum profile_kind kind) {
  page_heading(page, title_of(kind));
  ARRAY_FOREACH (comment, &track->comments) {
    page_begin(page, PAGE_ITEM);
    page_name(page, *comment);
  }
  if (!(track->total > 0))
    return;
  page_begin(page, PAGE_TEXT);
  page_text(page,
            "Each stack ends at the last of the program's own functions.");
  put_top(page, &source->functions[kind], track->total, track->unit);
  page_flame(page, track->summary, (struct flame){.title = title_of(kind)});
}

static void put_counters(struct page *page, const readings_t *readings) {
  page_heading(page, "Counters");
  page_table(page, "Mean|Lowest|Highest|Counter");
  for (size_t c = 0; c < NR_COUNTERS; c++) {
    double mean = readings_mean(readings, c), lowest = NAN, highest = NAN;
    const char *unit = counters[c].unit;

    ARRAY_FOREACH (reading, readings) {
      lowest = fmin(lowest, reading->values[c]);
      highest = fmax(highest, reading->values[c]);
    }
    if (!isnan(mean))
      page_row(page, counters[c].title, "%s|%s|%s", amount_of(mean, unit).text,
               amount_of(lowest, unit).text, amount_of(highest, unit).text);
  }
  for (size_t c = 0; c < NR_COUNTERS; c++)
    plot_counter(page, &readings, 1, c);
}

static void put_source(struct page *page, const struct analysis *analysis,
                       size_t i) {
  const struct run *run = &analysis->digest->run;
  const struct track *tracks = analysis->digest->tracks[i];
  bool timed = *run->path;

  page_section(page, run->sources[i].label, true);
  if (*run->sources[i].origin) {
    page_begin(page, PAGE_TEXT);
    page_text(page, "From ");
    page_name(page, run->sources[i].origin);
    page_text(page, ".");
  }
  if (tracks[KIND_HEAP].windows.count)
    put_memory(page, &analysis->sources[i], &tracks[KIND_HEAP], timed);
  if (tracks[KIND_CPU].windows.count)
    put_cpu(page, &analysis->sources[i], &tracks[KIND_CPU], timed);
  for (enum profile_kind kind = NR_PERIODIC_KINDS; kind < NR_KINDS; kind++)
    if (tracks[kind].windows.count)
      put_whole_run(page, &analysis->sources[i], &tracks[kind], kind);
  if (run->sources[i].readings.count)
    put_counters(page, &run->sources[i].readings);
}

static void put_alerts(struct page *page, const struct alerts *alerts) {
  if (!alerts_are_known(alerts))
    return;
  page_section(page, "Alerts", false);
  page_begin(page, PAGE_TEXT);
  page_text(page, "%zu alert%s fired during the run, according to ",
            alerts->fired.count, plural(alerts->fired.count));
  page_name(page, alerts->origin);
  page_text(page, ".");
  ARRAY_FOREACH (alert, &alerts->fired)
    page_alert(page, alert);
}

void analysis_put_page(const struct analysis *analysis, struct page *page) {
  const struct digest *digest = analysis->digest;
  const struct run *run = &digest->run;

  page_text(page, "Profile of ");
  page_name(page, run->name);
  if (*run->path) {
    page_begin(page, PAGE_TEXT);
    page_text(page, "%.1f s from ", run->seconds);
    page_name(page, run->started);
    page_text(page, ", at intervals of %g s.", run->interval);
  }
  for (size_t i = 0; i < run->nr_sources; i++)
    put_headlines(page, run->sources[i].label, &analysis->sources[i],
                  digest->tracks[i]);
  warnings_put_page(&analysis->warnings, page);
  put_alerts(page, &run->alerts);
  for (size_t i = 0; i < run->nr_sources; i++)
    put_source(page, analysis, i);
}
