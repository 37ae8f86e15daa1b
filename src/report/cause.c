// SPDX-License-Identifier: MIT
#include "report/cause.h"

#include "report/function_names.h"

#include <math.h>

/* A function is the cause by itself if it has this share of the growth. */
#define MAIN_SHARE 0.6

/* With less of its growth out of step, it has only grown with all the rest. */
#define LEAST_EXCESS 0.3

/*
 * Candidates whose excess is within this share of the largest are its equals.
 */
#define EQUAL_SHARE 0.75

static double growth_of(const struct profile *summary,
                        const struct profile_sample *sample) {
  return summary_value(summary, sample, AFTER) -
         summary_value(summary, sample, BEFORE);
}

/* What is known of each function, in the summary's order. */
struct blame {
  /* The growth of the stacks in which it is the innermost own function. */
  double owned;
  double as_caller, as_callee; /* of the cause */
};

static void blame_owners(const struct change *change, struct blame *blames) {
  const struct profile *summary = change->summary;

  ARRAY_FOREACH (sample, &summary->samples) {
    size_t owner = 0; /* the leaf, if no function is the program's own */

    for (size_t depth = sample->depth; depth-- > 0;)
      if (change->functions[summary_function_at(summary, sample, depth)].is_own)
        owner = depth;
    if (sample->depth)
      blames[summary_function_at(summary, sample, owner)].owned +=
          growth_of(summary, sample);
  }
}

static bool is_worse(const struct function_change *function) {
  return function->cum.assessment == ASSESSED_WORSE ||
         function->flat.assessment == ASSESSED_WORSE;
}

/* How much more it grew than it would have in step with the total. */
static double excess_of(const struct change *change,
                        const struct function_change *function) {
  const double *total = change->total.values, *cum = function->cum.values;

  return cum[AFTER] -
         (total[BEFORE] > 0 ? cum[BEFORE] * total[AFTER] / total[BEFORE] : 0);
}

/*
 * Of the program's worse functions that grew most out of step, the one that has
 * most of that growth in itself, or else the innermost.
 */
static size_t find_most_out_of_step(const struct change *change,
                                    const struct blame *blames) {
  size_t count = change->summary->functions.count, best = SIZE_MAX;
  const struct function_change *functions = change->functions;
  double most = 0;

  for (size_t i = 0; i < count; i++)
    if (is_worse(&functions[i]) && functions[i].is_own)
      most = fmax(most, excess_of(change, &functions[i]));
  for (size_t i = 0; most > 0 && i < count; i++) {
    if (!is_worse(&functions[i]) || !functions[i].is_own ||
        excess_of(change, &functions[i]) < EQUAL_SHARE * most)
      continue;
    if (best == SIZE_MAX ||
        blames[i].owned > fmax(blames[best].owned, most / 2) ||
        (blames[best].owned <= most / 2 &&
         functions[i].cum.values[AFTER] < functions[best].cum.values[AFTER]))
      best = i;
  }
  return best;
}

static size_t choose(const struct change *change, const struct blame *blames,
                     bool *ret_is_spread) {
  size_t count = change->summary->functions.count, owner = 0;
  size_t best = find_most_out_of_step(change, blames);
  double to_explain = growth(change->total.values);
  const struct function_change *worst = NULL;

  for (size_t i = 0; i < count; i++)
    owner = blames[i].owned > blames[owner].owned ? i : owner;

  /* One that is most of the program sets the step, so it is never out of it. */
  bool dominates = to_explain > 0 &&
                   blames[owner].owned >= MAIN_SHARE * to_explain &&
                   (change->total.assessment == ASSESSED_WORSE ||
                    is_worse(&change->functions[owner]));
  if (best != SIZE_MAX) {
    double grown = growth(change->functions[best].cum.values);

    if (excess_of(change, &change->functions[best]) > LEAST_EXCESS * grown &&
        !(dominates && blames[owner].owned > grown))
      return best;
  }
  ARRAY_FOREACH (function, &change->ranked)
    if (!worst && is_worse(*function))
      worst = *function;
  if (worst && change->total.assessment != ASSESSED_WORSE)
    to_explain = growth(worst->cum.values);
  if (to_explain > 0 && blames[owner].owned >= MAIN_SHARE * to_explain)
    return owner;
  if (worst && change->total.assessment != ASSESSED_WORSE)
    return (size_t)(worst - change->functions);
  *ret_is_spread = true;
  return blames[owner].owned > 0 ? owner : SIZE_MAX;
}

/*
 * Frames without a name are passed over. A recursion counts at its innermost.
 */
static void blame_neighbours(const struct change *change, size_t cause,
                             struct blame *blames) {
  const struct profile *summary = change->summary;

  ARRAY_FOREACH (sample, &summary->samples) {
    size_t callee = SIZE_MAX, caller = SIZE_MAX;
    bool is_found = false;

    for (size_t depth = 0; caller == SIZE_MAX && depth < sample->depth;
         depth++) {
      size_t i = summary_function_at(summary, sample, depth);

      if (i == cause)
        is_found = true;
      else if (is_found && change->functions[i].is_own)
        caller = i;
      else if (!is_found && function_is_named(change->functions[i].name))
        callee = i;
    }
    if (is_found && callee != SIZE_MAX)
      blames[callee].as_callee += growth_of(summary, sample);
    if (caller != SIZE_MAX)
      blames[caller].as_caller += growth_of(summary, sample);
  }
}

int growth_cause_find(const struct change *change, struct growth_cause *ret) {
  size_t count = change->summary->functions.count;
  struct blame *blames = calloc(count + 1, sizeof(*blames));

  *ret = (struct growth_cause){0};
  if (!blames)
    return -ENOMEM;
  blame_owners(change, blames);

  size_t cause = choose(change, blames, &ret->is_spread);
  if (cause < count) {
    ret->function = &change->functions[cause];
    blame_neighbours(change, cause, blames);

    double least = MAIN_SHARE * growth(ret->function->cum.values);
    for (size_t i = 0; least > 0 && i < count; i++) {
      if (blames[i].as_caller >= least)
        ret->caller = change->functions[i].name;
      if (blames[i].as_callee >= least)
        ret->callee = change->functions[i].name;
    }
  }
  free(blames);
  return 0;
}
