// SPDX-License-Identifier: MIT
#include "report/comparison.h"

#include "base/text.h"
#include "report/plot.h"

#include <math.h>

#define ROWS_THAT_SHRANK 5
#define CALLER_ROWS 5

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

/* The list at the top */

/* `sentence` says what the difference is of. */
static void put_finding(struct page *page, struct sentence sentence,
                        const struct difference *difference, const char *unit,
                        const struct difference *whole, bool gates) {
  describe_difference(&sentence, difference, unit, whole);
  page_begin(page, PAGE_ITEM);
  page_text(page, gates && difference->assessment == ASSESSED_WORSE
                      ? "Regression: "
                      : "");
  page_sentence(page, &sentence);
  page_text(page, difference_stands_out(difference) ? "." : ", within noise.");
}

static struct sentence subject_of(const char *label, const char *title,
                                  const char *function, const char *words) {
  struct sentence sentence = {""};

  sentence_add_name(&sentence, "", label);
  sentence_add(&sentence, ", %s: ", title);
  if (function)
    sentence_add_name(&sentence, "", function);
  sentence_add(&sentence, "%s", words);
  return sentence;
}

/* Callers are named only if no function regressed by itself. */
static void put_findings(struct page *page, const char *label,
                         const struct change *change, bool gates) {
  const char *title = track_title(change->tracks[AFTER]);
  size_t named = 0;

  for (int with_callees = 0; gates && !named && with_callees <= 1;
       with_callees++) {
    ARRAY_FOREACH (function, &change->ranked) {
      const struct difference *difference =
          with_callees ? &(*function)->cum : &(*function)->flat;

      if (difference->assessment == ASSESSED_WORSE && named++ < REPORT_ROWS)
        put_finding(page,
                    subject_of(label, title, (*function)->name,
                               with_callees ? " with its callees" : ""),
                    difference, unit_of(change), &change->total, true);
    }
  }
  put_finding(
      page,
      subject_of(label, title, NULL,
                 change->tracks[AFTER]->summary ? "the total" : "the peak"),
      &change->total, unit_of(change), NULL, gates);
}

static void put_wall_time(struct page *page,
                          const struct comparison *comparison) {
  const struct difference *wall = &comparison->wall_time;
  struct sentence sentence = {"The wall time"};

  if (difference_stands_out(wall) ||
      growth(wall->values) <= wall->noise - comparison->wall_time_explained) {
    put_finding(page, sentence, wall, "nanoseconds", NULL,
                comparison->has_verdict);
    return;
  }
  describe_difference(&sentence, wall, "nanoseconds", NULL);
  page_begin(page, PAGE_ITEM);
  page_sentence(page, &sentence);
  page_text(page, ", in step with the time on a CPU or waiting for one.");
}

static void put_all_findings(struct page *page,
                             const struct comparison *comparison) {
  bool gates = comparison->has_verdict;

  ARRAY_FOREACH (item, &comparison->sources) {
    const struct source_comparison *source = *item;

    for (enum profile_kind kind = 0; kind < NR_PERIODIC_KINDS; kind++)
      if (source->changes[kind].summary)
        put_findings(page, source->label, &source->changes[kind],
                     gates && comparison_gates(comparison, kind));
    if (difference_is_known(&source->instructions))
      put_finding(page,
                  subject_of(source->label, "Instructions", NULL, "the total"),
                  &source->instructions, "count", NULL,
                  gates && comparison->criteria.by_instructions);
  }
  if (difference_is_known(&comparison->wall_time))
    put_wall_time(page, comparison);
  if (comparison->new_alerts.count) {
    page_begin(page, PAGE_ITEM);
    page_text(page, "%zu new alert%s fired, beginning with ",
              comparison->new_alerts.count,
              plural(comparison->new_alerts.count));
    page_name(page, (*comparison->new_alerts.items)->name);
    page_text(page, ".");
  }
}

static void put_side(struct page *page, const char *words,
                     const struct side_runs *side) {
  for (size_t i = 0; i < side->count; i++) {
    const struct run *run = &side->digests[i]->run;

    page_text(page, "%s", i ? ", " : words);
    page_name(page, run->name);
    if (*run->path)
      page_text(page, " (%.1f s)", run->seconds);
  }
}

static void put_introduction(struct page *page,
                             const struct comparison *comparison) {
  static const char *const bases[] = {
      [BASIS_STEADY_LOAD] =
          "They are taken to be under the same steady load, so the earlier "
          "side is scaled to the length of the later.",
      [BASIS_FIXED_WORK] = "They are taken to have done the same work, so "
                           "their totals are compared.",
      [BASIS_GIVEN_WORK] =
          "The earlier side is scaled to the work that the later did."};

  page_begin(page, PAGE_TEXT);
  put_side(page, "From ", &comparison->sides[BEFORE]);
  put_side(page, " to ", &comparison->sides[AFTER]);
  page_text(page, ". %s", bases[comparison->criteria.basis]);
}

/* The sections */

static void put_row(struct page *page, const struct change *change,
                    const char *name, const struct difference *difference) {
  const char *unit = unit_of(change);
  const double *values = difference->values;

  if (page->block != PAGE_TABLE)
    page_table(page, "Before|After|Change|Of total|Noise|Name");
  page->stands_out = difference_stands_out(difference);
  page_row(page, name, "%s|%s|%s|%s|±%s", amount_of(values[BEFORE], unit).text,
           amount_of(values[AFTER], unit).text,
           amount_of_change(growth(values), unit).text,
           percent_of(growth(values), change->total.values[BEFORE]).text,
           amount_of(difference->noise, unit).text);
}

static void put_method(struct page *page, const struct change *change) {
  page_begin(page, PAGE_TEXT);
  if (!change->tracks[AFTER]->summary)
    page_text(page, change->is_cut
                        ? "At each run's peak, without the end of a longer run."
                        : "At each run's peak.");
  else if (change->is_counted)
    page_text(page,
              "The totals are the kernel's counts, and samples divide them.");
  else
    page_text(page, "The totals are sums of samples.");
  if (fabs(change->scale - 1) > 0.0005)
    page_text(page, " Before is multiplied by %.4g.", change->scale);
  page_text(page, " A row in bold changed by more than its noise.");
}

/* The innermost ones, since each caller above them has grown as well. */
static void put_callers(struct page *page, const struct change *change) {
  const struct function_change *last = NULL;

  for (size_t row = 0; row < CALLER_ROWS; row++) {
    const struct function_change *next = NULL;

    ARRAY_FOREACH (item, &change->ranked) {
      const struct function_change *function = *item;
      double after = function->cum.values[AFTER];

      if (function->cum.assessment == ASSESSED_WORSE &&
          !difference_stands_out(&function->flat) &&
          (!last || after > last->cum.values[AFTER]) &&
          (!next || after < next->cum.values[AFTER]))
        next = function;
    }
    if (!next)
      return;
    if (!last) {
      page_begin(page, PAGE_TEXT);
      page_text(page, "These grew in the functions that they call:");
    }
    put_row(page, change, next->name, &next->cum);
    last = next;
  }
}

static void put_change(struct page *page, const struct change *change,
                       bool timed) {
  page_heading(page, track_title(change->tracks[AFTER]));
  put_method(page, change);
  if (timed)
    plot_tracks(
        page,
        (const struct track *[]){change->tracks[BEFORE], change->tracks[AFTER]},
        NR_SIDES);
  for (size_t i = 0; i < change->ranked.count; i++) {
    const struct function_change *function = change->ranked.items[i];
    double difference = growth(function->flat.values);

    if ((difference > 0 && i < REPORT_ROWS) ||
        (difference < 0 && i + ROWS_THAT_SHRANK >= change->ranked.count))
      put_row(page, change, function->name, &function->flat);
  }
  put_callers(page, change);
  page_flame(page, change->summary,
             (struct flame){.title = "From before to after",
                            .differential = true,
                            .base_type = BEFORE});
}

static void put_counters(struct page *page,
                         const struct source_comparison *source) {
  const struct recorded_sources *all = &source->recorded;
  const readings_t *firsts[] = {
      &all->items->source->readings,
      &all->items[all->runs[BEFORE]].source->readings};

  if (!firsts[0]->count || !firsts[1]->count)
    return;
  page_heading(page, "Counters");
  page_table(page, "Before|After|Change|Counter");
  for (size_t c = 0; c < NR_COUNTERS; c++) {
    double a = comparison_counter(source, BEFORE, c);
    double b = comparison_counter(source, AFTER, c);

    if (!isnan(a) && !isnan(b))
      page_row(page, counters[c].title, "%s|%s|%s",
               amount_of(a, counters[c].unit).text,
               amount_of(b, counters[c].unit).text, percent_of(b - a, a).text);
  }
  for (size_t c = 0; c < NR_COUNTERS; c++)
    plot_counter(page, firsts, NR_SIDES, c);
}

static void put_source(struct page *page,
                       const struct source_comparison *source, bool timed) {
  if (!source->recorded.runs[BEFORE] || !source->recorded.runs[AFTER])
    return;
  page_section(page, source->label, true);
  for (size_t kind = 0; kind < NR_PERIODIC_KINDS; kind++)
    if (source->changes[kind].summary)
      put_change(page, &source->changes[kind], timed);
  put_counters(page, source);
}

static void put_new_alerts(struct page *page,
                           const struct comparison *comparison) {
  if (!comparison->knows_alerts)
    return;
  page_section(page, "New alerts", false);
  page_begin(page, PAGE_TEXT);
  page_text(page, comparison->new_alerts.count
                      ? "These fired on the later side, and not with the same "
                        "labels on the earlier."
                      : "Every alert that fired on the later side also fired "
                        "on the earlier.");
  ARRAY_FOREACH (alert, &comparison->new_alerts)
    page_alert(page, *alert);
}

void comparison_put_page(const struct comparison *comparison,
                         struct page *page) {
  bool timed = *comparison_run(comparison, BEFORE)->path &&
               *comparison_run(comparison, AFTER)->path;

  page_sentence(page, &comparison->headline);
  put_introduction(page, comparison);
  put_all_findings(page, comparison);
  warnings_put_page(&comparison->warnings, page);
  put_new_alerts(page, comparison);
  ARRAY_FOREACH (source, &comparison->sources)
    put_source(page, *source, timed);
}
