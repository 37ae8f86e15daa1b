// SPDX-License-Identifier: MIT
/* Pairs the sources of the runs, and finds what makes them hard to compare. */
#include "report/comparison.h"

#include <math.h>
#include <string.h>

/* Counters that take turns on the PMU are estimates. */
#define INSTRUCTIONS_NOISE 0.02

/* A smaller share that is missing from a total is not worth a warning. */
#define NOTABLE_GAP 0.01

/* Services that both end early may differ by this share of their runs. */
#define NOTABLE_ABSENCE 0.1

/* Plain files whose lengths differ by more are scaled only with a warning. */
#define NOTABLE_SCALE 0.1

/* A command that ends sooner may have had no snapshot of memory. */
#define SECONDS_FOR_A_SNAPSHOT 1

#define FOREACH_RUN(side, i, comparison)                                       \
  for (enum side side = NR_SIDES; side-- > 0;)                                 \
    for (size_t i = 0; i < (comparison)->sides[side].count; i++)

/* Pairing */

static struct source_comparison *find_source(struct comparison *comparison,
                                             const char *label) {
  ARRAY_FOREACH (source, &comparison->sources)
    if (strcmp((*source)->label, label) == 0)
      return *source;

  struct source_comparison *source = calloc(1, sizeof(*source));
  if (!source || array_push(&comparison->sources, source) < 0) {
    free(source);
    return NULL;
  }
  source->label = label;
  return source;
}

/* Lone sources are each other's, for a port or a path may have changed. */
static int pair_sources(struct comparison *comparison) {
  const char *lone = comparison_run(comparison, AFTER)->sources->label;

  FOREACH_RUN(side, i, comparison) {
    if (comparison->sides[side].digests[i]->run.nr_sources != 1)
      lone = NULL;
  }
  FOREACH_RUN(side, i, comparison) {
    const struct digest *digest = comparison->sides[side].digests[i];
    const struct run *run = &digest->run;

    for (size_t s = 0; s < run->nr_sources; s++) {
      struct source_comparison *source =
          find_source(comparison, lone ? lone : run->sources[s].label);
      if (!source)
        return -ENOMEM;

      struct recorded_sources *all = &source->recorded;
      if (all->runs[side] > i) /* a damaged manifest has the label twice */
        continue;
      all->runs[side]++;
      all->items[all->count++] = (struct recorded_source){
          side, run, &run->sources[s], digest->tracks[s],
          comparison->criteria.basis == BASIS_GIVEN_WORK
              ? comparison->sides[side].work[i]
              : 1};
    }
  }
  return 0;
}

/*
 * A command that is its own source does its work once, however long it takes.
 */
static void choose_basis(struct comparison *comparison) {
  enum basis *basis = &comparison->criteria.basis;

  FOREACH_RUN(side, i, comparison) {
    if (*basis == BASIS_DEFAULT &&
        comparison->sides[side].digests[i]->run.command.is_source)
      *basis = BASIS_FIXED_WORK;
  }
  if (*basis == BASIS_DEFAULT)
    *basis = BASIS_STEADY_LOAD;
}

/* Warnings that take two sides */

static void compare_commands(struct comparison *comparison) {
  const struct run *first = NULL;

  FOREACH_RUN(side, i, comparison) {
    const struct run *run = &comparison->sides[side].digests[i]->run;

    /*
     * Runs of cgperf 0.1.0 have no status, so they are taken to have succeeded.
     */
    if (!first)
      first = run;
    if (run->command.status == first->command.status)
      continue;

    const struct run *failed = run->command.status ? run : first;
    struct sentence *sentence =
        warnings_add(&comparison->warnings, HARM_NO_VERDICT);
    sentence_add_name(sentence, "the command of ", failed->name);
    sentence_add(sentence, " exited with %d", failed->command.status);
    sentence_add_name(sentence, ", unlike that of ",
                      failed == run ? first->name : run->name);
    return;
  }
}

/* The share of its run that it was gone for, at the end. */
static double absence_of(const struct recorded_source *one) {
  return one->source->ended > 0 ? 1 - one->source->ended / one->run->seconds
                                : 0;
}

/*
 * A test may end or restart its service, but then it does so alike in
 * every run.
 */
static void compare_lives(struct comparison *comparison,
                          const struct source_comparison *source) {
  const struct recorded_sources *all = &source->recorded;

  ARRAY_FOREACH (one, all) {
    ARRAY_FOREACH (other, all) {
      bool ended = (one->source->ended > 0 && !(other->source->ended > 0)) ||
                   absence_of(one) > absence_of(other) + NOTABLE_ABSENCE;

      if (!ended && one->source->restarts <= 2 * other->source->restarts)
        continue;

      struct sentence *sentence =
          warnings_add(&comparison->warnings, HARM_NO_VERDICT);
      sentence_add_name(sentence, "", one->source->label);
      sentence_add_name(sentence,
                        ended ? " ended earlier in "
                              : " was restarted more often in ",
                        one->run->name);
      sentence_add_name(sentence, " than in ", other->run->name);
      return;
    }
  }
}

/*
 * Gives a run that has profiles of the kind, unless every run has the
 * same type.
 */
static const struct recorded_source *
find_unmatched(const struct comparison *comparison,
               const struct recorded_sources *all, enum profile_kind kind) {
  const struct recorded_source *first = NULL;
  size_t alike = 0;

  ARRAY_FOREACH (one, all) {
    const struct track *track = &one->tracks[kind];

    if (!first && track->windows.count)
      first = one;
    alike += track->windows.count &&
             strcmp(track->type, first->tracks[kind].type) == 0 &&
             strcmp(track->unit, first->tracks[kind].unit) == 0;
  }
  return alike == comparison->sides[BEFORE].count +
                      comparison->sides[AFTER].count
             ? NULL
             : first;
}

static bool is_too_brief_for_memory(const struct recorded_sources *all) {
  ARRAY_FOREACH (one, all)
    if (!one->tracks[KIND_HEAP].windows.count &&
        !(one->run->command.is_source &&
          one->run->seconds < SECONDS_FOR_A_SNAPSHOT))
      return false;
  return all->runs[BEFORE] && all->runs[AFTER];
}

/* A source that only AFTER has is new, and so cannot have got worse. */
static void warn_of_unmatched(struct comparison *comparison,
                              const struct recorded_sources *all,
                              const struct recorded_source *one,
                              enum profile_kind kind) {
  bool is_harmless = !all->runs[BEFORE] ||
                     (kind == KIND_HEAP &&
                      (one->side == AFTER || is_too_brief_for_memory(all)));
  struct sentence *sentence = warnings_add(
      &comparison->warnings, is_harmless ? HARM_NONE : HARM_NO_PASS);

  sentence_add(sentence, "the %s", kind_names[kind]);
  sentence_add_name(sentence, " profiles of ", one->source->label);
  sentence_add_name(sentence, " in ", one->run->name);
  sentence_add(sentence, " have nothing to be compared with");
}

/*
 * Whether it would be worse, had the later side gone on as it did when sampled.
 */
static bool may_hide_growth(const struct comparison *comparison,
                            const struct change *cpu) {
  const double *total = cpu->total.values;
  double grown = total[AFTER] * (1 + cpu->unsampled[AFTER]) - total[BEFORE];

  return grown > cpu->total.noise &&
         grown - total[BEFORE] * cpu->unsampled[BEFORE] >
             total[BEFORE] * fmax(comparison->criteria.percent, 0) / 100;
}

static void warn_of_gaps(struct comparison *comparison,
                         const struct source_comparison *source) {
  const struct change *cpu = &source->changes[KIND_CPU];
  const struct change *memory = &source->changes[KIND_HEAP];
  struct sentence *sentence;

  if (memory->unseen > NOTABLE_GAP * memory->total.values[BEFORE] &&
      growth(memory->total.values) >
          NOTABLE_GAP * memory->total.values[BEFORE]) {
    sentence = warnings_add(&comparison->warnings, HARM_NONE);
    sentence_add_name(sentence, "", source->recorded.items->source->label);
    sentence_add_name(sentence, " in ",
                      comparison_run(comparison, BEFORE)->name);
    sentence_add(
        sentence,
        " may have grown by %s after its last snapshot, which counts as "
        "noise. A shorter --interval leaves less",
        amount_of(memory->unseen, "bytes").text);
  }
  for (enum side side = NR_SIDES; side-- > 0;) {
    if (cpu->unsampled[side] <= NOTABLE_GAP)
      continue;
    sentence = warnings_add(&comparison->warnings,
                            side == AFTER && may_hide_growth(comparison, cpu)
                                ? HARM_NO_PASS
                                : HARM_NONE);
    sentence_add_name(sentence, "the total of ", source->label);
    sentence_add_name(sentence, " in ", comparison_run(comparison, side)->name);
    sentence_add(sentence, " covers only %.1f s of %.1f s",
                 cpu->tracks[side]->seconds,
                 cpu->tracks[side]->seconds * (1 + cpu->unsampled[side]));
  }
}

static void warn_of_guessed_basis(struct comparison *comparison) {
  ARRAY_FOREACH (source, &comparison->sources) {
    const struct change *cpu = &(*source)->changes[KIND_CPU];

    if (cpu->summary && fabs(cpu->scale - 1) > NOTABLE_SCALE &&
        !*comparison_run(comparison, BEFORE)->path)
      sentence_add(
          warnings_add(&comparison->warnings, HARM_NONE),
          "the files differ in length, and are taken to be of a steady "
          "load. If they are of the same work, add --fixed-work");
  }
}

/* Comparing */

static void compare_instructions(struct comparison *comparison,
                                 struct source_comparison *source,
                                 double percent) {
  const struct recorded_sources *all = &source->recorded;
  enum basis basis = comparison->criteria.basis;
  struct difference sums = {0};

  ARRAY_FOREACH (one, all) {
    double count = recorded_count(one, basis, COUNTER_INSTRUCTIONS);

    if (isnan(count) && comparison->criteria.by_instructions) {
      struct sentence *sentence =
          warnings_add(&comparison->warnings, HARM_NO_PASS);

      sentence_add_name(sentence, "the instructions of ", one->source->label);
      sentence_add_name(sentence, " were not counted throughout ",
                        one->run->name);
      sentence_add(sentence, "; that needs a cgroup as the source, and a PMU");
    }
    if (isnan(count))
      return;
    difference_add_run(&sums, one->side,
                       count * recorded_scale(all, one, basis));
  }
  if (!difference_is_known(&sums))
    return;
  difference_judge(
      &sums,
      (struct noise){.assumed = INSTRUCTIONS_NOISE * sums.values[BEFORE]},
      sums.values[BEFORE] * percent / 100);
  source->instructions = sums;
}

static int compare_source(struct comparison *comparison,
                          struct source_comparison *source,
                          struct error *error) {
  const struct recorded_sources *all = &source->recorded;
  double percent = fmax(comparison->criteria.percent, 0);
  int status = 0;

  compare_lives(comparison, source);
  for (enum profile_kind kind = 0; status == 0 && kind < NR_PERIODIC_KINDS;
       kind++) {
    const struct recorded_source *unmatched =
        find_unmatched(comparison, all, kind);

    if (unmatched)
      warn_of_unmatched(comparison, all, unmatched, kind);
    else if (all->items->tracks[kind].windows.count)
      status = (kind == KIND_CPU ? change_of_cpu : change_of_memory)(
          &source->changes[kind], all, comparison->criteria.basis, percent,
          error);
  }
  if (status == 0) {
    compare_instructions(comparison, source, percent);
    warn_of_gaps(comparison, source);
  }
  return status;
}

static bool has_alert(const struct side_runs *side, size_t runs,
                      const struct alert *alert) {
  for (size_t i = 0; i < runs; i++)
    if (alerts_have(&side->digests[i]->run.alerts, alert))
      return true;
  return false;
}

static bool knows_alerts(const struct side_runs *side) {
  for (size_t i = 0; i < side->count; i++)
    if (!alerts_are_known(&side->digests[i]->run.alerts))
      return false;
  return true;
}

static int find_new_alerts(struct comparison *comparison) {
  const struct side_runs *before = &comparison->sides[BEFORE];
  const struct side_runs *after = &comparison->sides[AFTER];

  comparison->knows_alerts = knows_alerts(before) && knows_alerts(after);
  if (knows_alerts(before) != knows_alerts(after)) {
    struct sentence *sentence = warnings_add(&comparison->warnings, HARM_NONE);

    sentence_add_name(
        sentence, "only ",
        comparison_run(comparison, knows_alerts(after) ? AFTER : BEFORE)->name);
    sentence_add(sentence,
                 " has a list of alerts, so it is not known which are new");
  }
  for (size_t i = 0; comparison->knows_alerts && i < after->count; i++)
    ARRAY_FOREACH (alert, &after->digests[i]->run.alerts.fired)
      if (!has_alert(before, before->count, alert) &&
          !has_alert(after, i, alert) &&
          array_push(&comparison->new_alerts, alert) < 0)
        return -ENOMEM;
  return 0;
}

int comparison_init(struct comparison *comparison,
                    const struct side_runs sides[NR_SIDES],
                    struct criteria criteria, struct error *error) {
  *comparison = (struct comparison){.sides = sides, .criteria = criteria};
  choose_basis(comparison);
  FOREACH_RUN(side, i, comparison) {
    warn_of_run(&comparison->warnings, sides[side].digests[i]);
  }
  compare_commands(comparison);

  int status = pair_sources(comparison) < 0 ? fail_errno(error, -ENOMEM) : 0;
  ARRAY_FOREACH (source, &comparison->sources)
    if (status == 0)
      status = compare_source(comparison, *source, error);
  if (status < 0)
    return status;
  if (criteria.basis == BASIS_DEFAULT)
    warn_of_guessed_basis(comparison);
  comparison_judge_wall_time(comparison);
  if (find_new_alerts(comparison) < 0 ||
      comparison_reach_verdict(comparison) < 0 || comparison->warnings.failed)
    return fail_errno(error, -ENOMEM);
  return 0;
}

void comparison_done(struct comparison *comparison) {
  ARRAY_FOREACH (source, &comparison->sources) {
    for (size_t kind = 0; kind < NR_PERIODIC_KINDS; kind++)
      change_done(&(*source)->changes[kind]);
    free(*source);
  }
  free(comparison->sources.items);
  free(comparison->new_alerts.items);
  free(comparison->warnings.all.items);
}

double comparison_counter(const struct source_comparison *source,
                          enum side side, size_t counter) {
  double sum = 0;

  ARRAY_FOREACH (one, &source->recorded)
    if (one->side == side)
      sum += readings_mean(&one->source->readings, counter);
  return source->recorded.runs[side] ? sum / source->recorded.runs[side] : NAN;
}
