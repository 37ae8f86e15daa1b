// SPDX-License-Identifier: MIT
#include "report/change.h"

#include "report/function_names.h"

#include <math.h>
#include <string.h>

/* A function that had less than this share of its later value counts as new. */
#define NEW_FUNCTION_SHARE 0.05

/* The time for which it was profiled. */
static double seconds_of(const struct recorded_source *one) {
  const struct track *cpu = &one->tracks[KIND_CPU];

  return cpu->windows.count ? cpu->seconds : one->run->seconds;
}

static double length_of(const struct recorded_source *one, enum basis basis) {
  return basis == BASIS_STEADY_LOAD ? seconds_of(one) : one->work;
}

double recorded_scale(const struct recorded_sources *all,
                      const struct recorded_source *one, enum basis basis) {
  double mean = 0;

  ARRAY_FOREACH (other, all) {
    if (!(length_of(other, basis) > 0)) /* folded text has no length */
      return 1;
    if (other->side == AFTER)
      mean += length_of(other, basis) / all->runs[AFTER];
  }
  return mean / length_of(one, basis);
}

double recorded_count(const struct recorded_source *one, enum basis basis,
                      enum counter_id counter) {
  const readings_t *readings = &one->source->readings;
  double seconds = seconds_of(one);
  double sum = readings_sum(readings, counter, seconds);

  /*
   * The counters may cover more time than the profiles, and the scale
   * is theirs.
   */
  return basis == BASIS_STEADY_LOAD && !isnan(sum)
             ? readings_mean(readings, counter) * seconds
             : sum;
}

double run_others_seconds(const struct run *run) {
  double seconds = run->host.busy;

  for (size_t i = 0; i < run->nr_sources; i++)
    seconds -=
        fmax(readings_sum(&run->sources[i].readings, COUNTER_CPUS, 0), 0);
  return fmax(seconds, 0);
}

static int add_run(struct change *change, const struct recorded_sources *all,
                   const struct recorded_source *one, enum profile_kind kind,
                   const struct contribution *part, struct error *error) {
  const struct track *track = &one->tracks[kind];
  struct addition how = {.side = one->side,
                         .factor = part->factor / all->runs[one->side],
                         .by_lasting_names = true};

  if (part->snapshot)
    return stored_window_add(part->snapshot, track->type, change->summary, how,
                             error);

  int status = summary_add(change->summary, track->summary, AFTER, how);
  return status < 0 ? fail_errno(error, status) : 0;
}

/* The run's own value is what it has added to the sum of the runs before it. */
static void note_run(struct difference *difference, enum side side,
                     const unsigned earlier[NR_SIDES], unsigned runs,
                     double sum) {
  memcpy(difference->runs, earlier, sizeof(difference->runs));
  difference_add_run(difference, side,
                     sum * runs - difference->values[side] * earlier[side]);
}

/*
 * Call it after each run is added to the summary, and before it is to
 * the total.
 */
static int note_functions(struct change *change, size_t *known, enum side side,
                          unsigned runs) {
  size_t count = change->summary->functions.count;
  struct function_change *functions =
      reallocarray(change->functions, count + 1, sizeof(*functions));
  if (!functions)
    return -ENOMEM;
  change->functions = functions;
  memset(functions + *known, 0, (count - *known) * sizeof(*functions));
  *known = count;

  struct function_total *totals = summary_totals(change->summary);
  if (!totals)
    return -ENOMEM;
  for (size_t i = 0; i < count; i++) {
    functions[i].name = totals[i].name;
    note_run(&functions[i].flat, side, change->total.runs, runs,
             totals[i].flat[side]);
    note_run(&functions[i].cum, side, change->total.runs, runs,
             totals[i].cum[side]);
  }
  free(totals);
  return 0;
}

static int compare_growth(const void *left, const void *right) {
  const struct function_change *a =
      *(const struct function_change *const *)left;
  const struct function_change *b =
      *(const struct function_change *const *)right;
  int order = ORDER(growth(b->flat.values), growth(a->flat.values));

  if (order == 0)
    order = ORDER(growth(b->cum.values), growth(a->cum.values));
  return order ? order : strcmp(a->name, b->name);
}

int change_sum_up(struct change *change, const struct recorded_sources *all,
                  enum profile_kind kind, const struct contribution *parts,
                  double ret_grain[NR_SIDES], struct error *error) {
  double largest = 0;
  size_t known = 0;

  for (size_t i = all->count; i-- > 0;) {
    change->tracks[all->items[i].side] = &all->items[i].tracks[kind];
    largest = fmax(largest, parts[i].total);
  }
  change->summary = summary_new_pair(all->items->tracks[kind].unit, largest);
  if (!change->summary)
    return fail_errno(error, -ENOMEM);
  for (size_t i = 0; i < all->count; i++) {
    enum side side = all->items[i].side;
    unsigned runs = all->runs[side];

    int status = add_run(change, all, &all->items[i], kind, &parts[i], error);
    if (status < 0)
      return status;
    if (note_functions(change, &known, side, runs) < 0)
      return fail_errno(error, -ENOMEM);
    difference_add_run(&change->total, side, parts[i].total);
    ret_grain[side] += parts[i].grain / runs / runs;
  }
  ARRAY_FOREACH (location, &change->summary->locations) {
    struct function_change *function =
        &change->functions[location->lines->function - 1];

    function->is_own |= !location->mapping && function_is_named(function->name);
  }
  for (size_t i = 0; i < known; i++)
    if (array_push(&change->ranked, &change->functions[i]) < 0)
      return fail_errno(error, -ENOMEM);
  array_sort(&change->ranked, compare_growth);
  return 0;
}

void change_excuse_move(const struct change *change,
                        struct function_change *function, bool same_work) {
  const double *cum = function->cum.values;
  bool is_new = cum[BEFORE] < NEW_FUNCTION_SHARE * cum[AFTER];

  /* It has had its callees inlined. */
  if (growth(cum) < growth(function->flat.values) / 2)
    function->flat.assessment = ASSESSED_NOT_WORSE;
  /* A runtime has put one of its own frames above the same code. */
  if (is_new && !function->is_own &&
      function->flat.assessment != ASSESSED_WORSE)
    function->cum.assessment = ASSESSED_NOT_WORSE;
  /* It was renamed, or is no longer inlined, or has replaced other code. */
  if (is_new && growth(change->total.values) < growth(cum) / 2 &&
      (same_work || function->flat.assessment != ASSESSED_WORSE))
    function->flat.assessment = function->cum.assessment = ASSESSED_NOT_WORSE;
}

bool change_is_worse(const struct change *change) {
  bool worse = change->total.assessment == ASSESSED_WORSE;

  ARRAY_FOREACH (function, &change->ranked)
    worse |= (*function)->flat.assessment == ASSESSED_WORSE ||
             (*function)->cum.assessment == ASSESSED_WORSE;
  return worse;
}

void change_done(struct change *change) {
  profile_free(change->summary);
  free(change->functions);
  free(change->ranked.items);
}
