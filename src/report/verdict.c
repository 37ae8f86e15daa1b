// SPDX-License-Identifier: MIT
/* Whether a comparison passes, and the one sentence that says why. */
#include "report/comparison.h"

#include "base/clock.h"

#include <math.h>
#include <string.h>

/* A command that only waits has been seen enough if it takes this long. */
#define ENOUGH_WALL_TIME (0.5 * NS_PER_SECOND)

void describe_difference(struct sentence *sentence,
                         const struct difference *difference, const char *unit,
                         const struct difference *whole) {
  const double *values = difference->values;
  double base = (whole ? whole : difference)->values[BEFORE];

  sentence_add(sentence, " went from %s to %s",
               amount_of(values[BEFORE], unit).text,
               amount_of(values[AFTER], unit).text);
  if (base > 0)
    sentence_add(sentence, " (%+.1f%%%s)", 100 * growth(values) / base,
                 whole ? " of the total" : "");
}

/* One of the totals that can fail a comparison. */
struct judged_total {
  const struct source_comparison *source; /* NULL for the wall time */
  const struct change *change;            /* that has its functions, or NULL */
  const struct difference *total;
  const char *title, *unit;
  bool is_memory, is_worse;
};

static struct judged_total measure_of(const struct comparison *comparison,
                                      const struct source_comparison *source,
                                      enum profile_kind kind) {
  const struct change *change =
      source->changes[kind].summary ? &source->changes[kind] : NULL;

  if (!comparison_gates(comparison, kind))
    return (struct judged_total){source,
                                 change,
                                 &source->instructions,
                                 "Instructions",
                                 "count",
                                 .is_worse = source->instructions.assessment ==
                                             ASSESSED_WORSE};
  if (!change)
    return (struct judged_total){0};
  return (struct judged_total){source,
                               change,
                               &change->total,
                               track_title(change->tracks[AFTER]),
                               change->tracks[AFTER]->unit,
                               kind == KIND_HEAP,
                               change_is_worse(change)};
}

static void describe_total(struct sentence *sentence,
                           const struct judged_total *measure) {
  if (measure->source) {
    sentence_add(sentence, "%s", measure->title);
    sentence_add_name(sentence, " of ", measure->source->label);
  } else {
    sentence_add(sentence, "the wall time");
  }
  describe_difference(sentence, measure->total, measure->unit, NULL);
}

/* A snapshot of resident memory has mappings and processes, and no calls. */
static int find_cause(const struct judged_total *measure,
                      struct growth_cause *ret) {
  const struct change *change = measure->change;

  *ret = (struct growth_cause){0};
  if (!change || !change->ranked.count)
    return 0;
  if (strcmp(change->tracks[AFTER]->type, "pss") != 0)
    return growth_cause_find(change, ret);
  ret->function = *change->ranked.items;
  return 0;
}

static int describe_regression(struct sentence *sentence,
                               const struct judged_total *measure) {
  struct growth_cause cause;

  if (find_cause(measure, &cause) < 0)
    return -ENOMEM;
  if (!cause.function || cause.is_spread ||
      measure->total != &measure->change->total) {
    describe_total(sentence, measure);
    if (cause.function)
      sentence_add_name(sentence,
                        cause.is_spread
                            ? ", spread over many functions; the most is in "
                            : ", mostly in ",
                        cause.function->name);
    return 0;
  }
  sentence_add_name(sentence, "", cause.function->name);
  if (cause.caller) {
    sentence_add_name(sentence, ", called from ", cause.caller);
    sentence_add(sentence, ",");
  }
  describe_difference(sentence, &cause.function->cum, measure->unit,
                      measure->total);
  if (cause.callee)
    sentence_add_name(sentence, ", mostly in ", cause.callee);
  sentence_add(sentence, "; ");
  describe_total(sentence, measure);
  return 0;
}

/*
 * Growth as a share of the earlier total: the total's own, or one function's.
 */
static double severity_of(const struct judged_total *measure) {
  double grown = growth(measure->total->values);

  if (measure->change && measure->total == &measure->change->total &&
      measure->change->ranked.count)
    grown = fmax(grown, growth((*measure->change->ranked.items)->flat.values));
  return grown / measure->total->values[BEFORE];
}

/* What the totals show, taken together. */
struct judged_totals {
  struct judged_total worst, unsure,
      busiest; /* each has no total if there is none */
  bool has_cpu, has_enough_cpu, has_any;
};

/*
 * More CPU time also takes more wall time, and is then the better explanation.
 */
static bool is_graver(const struct judged_total *a,
                      const struct judged_total *b) {
  return !b->total || severity_of(a) > (a->source ? 1 : 2) * severity_of(b);
}

/*
 * Among many functions, some always grow by chance, so the total must have too.
 */
static const struct function_change *
find_unsure_function(const struct judged_total *measure) {
  const struct change *change = measure->change;

  if (!change || measure->total != &change->total || change->machine_noise == 0)
    return NULL;
  ARRAY_FOREACH (function, &change->ranked)
    if ((*function)->is_own &&
        (*function)->flat.assessment == ASSESSED_UNSURE &&
        growth(change->total.values) > growth((*function)->flat.values) / 2)
      return *function;
  return NULL;
}

static void consider(struct judged_totals *outcome,
                     const struct judged_total *measure) {
  if (!measure->total || !difference_is_known(measure->total))
    return;
  outcome->has_any = true;
  if (measure->is_worse && is_graver(measure, &outcome->worst))
    outcome->worst = *measure;
  if (!outcome->unsure.total &&
      (measure->total->assessment == ASSESSED_UNSURE ||
       find_unsure_function(measure)))
    outcome->unsure = *measure;
  if (!measure->source || measure->is_memory)
    return;
  outcome->has_cpu = true;
  outcome->has_enough_cpu |= !measure->change || measure->change->has_enough;
  if (!outcome->busiest.total ||
      measure->total->values[BEFORE] > outcome->busiest.total->values[BEFORE])
    outcome->busiest = *measure;
}

static struct judged_totals find_outcome(const struct comparison *comparison) {
  const struct difference *wall = &comparison->wall_time;
  struct judged_totals outcome = {0};

  ARRAY_FOREACH (source, &comparison->sources) {
    for (enum profile_kind kind = 0; kind < NR_PERIODIC_KINDS; kind++) {
      struct judged_total measure = measure_of(comparison, *source, kind);

      consider(&outcome, &measure);
    }
  }
  if (outcome.has_any)
    consider(&outcome, &(struct judged_total){.total = wall,
                                              .unit = "nanoseconds",
                                              .is_worse = wall->assessment ==
                                                          ASSESSED_WORSE});
  outcome.has_enough_cpu |=
      wall->values[BEFORE] >= ENOUGH_WALL_TIME &&
      comparison_run(comparison, BEFORE)->command.is_source;
  return outcome;
}

static void warn_of_too_little(struct comparison *comparison,
                               const struct judged_totals *outcome) {
  struct sentence *sentence;

  if (!outcome->has_any && !comparison->criteria.by_instructions) {
    sentence = warnings_add(&comparison->warnings, HARM_NO_VERDICT);
    sentence_add_name(sentence, "", comparison_run(comparison, BEFORE)->name);
    sentence_add_name(sentence, " and ",
                      comparison_run(comparison, AFTER)->name);
    sentence_add(sentence, " have no profiles with the same label and type");
  } else if (outcome->worst.total) {
    return;
  } else if (outcome->has_cpu && !outcome->has_enough_cpu) {
    sentence = warnings_add(&comparison->warnings, HARM_NO_PASS);
    sentence_add(sentence, "there is too little to judge by: ");
    describe_total(sentence, &outcome->busiest);
    sentence_add(sentence, ". Run it for longer, or under more load");
  } else if (outcome->unsure.total && !isnan(comparison->criteria.percent)) {
    const struct judged_total *unsure = &outcome->unsure;
    const struct function_change *function = find_unsure_function(unsure);

    sentence = warnings_add(&comparison->warnings, HARM_NO_PASS);
    if (function) {
      sentence_add_name(sentence, "", function->name);
      describe_difference(sentence, &function->flat, unsure->unit,
                          unsure->total);
    } else {
      describe_total(sentence, unsure);
    }
    sentence_add(sentence,
                 ", which may be noise or a regression. Repeat the runs, "
                 "and compare several on each side");
  }
  comparison->is_empty =
      !outcome->has_any && !comparison->criteria.by_instructions;
}

static void describe_pass(struct comparison *comparison,
                          const struct judged_totals *outcome) {
  struct sentence *headline = &comparison->headline;
  const struct difference *total = outcome->busiest.total;

  if (isnan(comparison->criteria.percent))
    sentence_add(headline, "Nothing grew by more than noise");
  else
    sentence_add(headline,
                 "Passed: nothing grew by more than both %g%% and noise",
                 comparison->criteria.percent);
  if (total && total->values[BEFORE] > 0) {
    sentence_add(headline, "; ");
    describe_total(headline, &outcome->busiest);
    sentence_add(headline, ", with noise of ±%.0f%%",
                 100 * total->noise / total->values[BEFORE]);
  }
}

int comparison_reach_verdict(struct comparison *comparison) {
  struct judged_totals outcome = find_outcome(comparison);
  struct sentence *headline = &comparison->headline;

  warn_of_too_little(comparison, &outcome);

  const struct warning *harm = warnings_worst(&comparison->warnings);
  bool is_comparable = !harm || harm->harm != HARM_NO_VERDICT;

  comparison->incomplete = harm != NULL;
  comparison->has_verdict =
      is_comparable && !isnan(comparison->criteria.percent);
  comparison->regressed = comparison->has_verdict && outcome.worst.total;
  if (is_comparable && outcome.worst.total) {
    sentence_add(headline, comparison->regressed ? "Failed: " : "Worse: ");
    if (describe_regression(headline, &outcome.worst) < 0)
      return -ENOMEM;
    if (!outcome.worst.source)
      sentence_add(headline,
                   ", which CPU time does not explain: look for a sleep, "
                   "a lock, I/O or less parallelism");
  } else if (harm) {
    sentence_add(headline, "Incomplete: %s", harm->sentence.text);
  } else {
    describe_pass(comparison, &outcome);
  }
  return 0;
}
