// SPDX-License-Identifier: MIT
/* The change in CPU time, or in any other event that is sampled. */
#include "report/change.h"

#include "base/clock.h"

#include <math.h>
#include <string.h>

/* Starting a process takes a varying time. */
#define LEAST_COUNTED_NOISE (20.0 * NS_PER_MS)

/* A host is shared if other work took this many CPUs, on average. */
#define SHARED_HOST_CPUS 0.25

/*
 * On a shared machine, the same work can take 60% more CPU time than a minute
 * ago. That slows all functions together, which new code seldom does. So the
 * allowance grows with the number of functions that share the time.
 */
#define SHARED_NOISE_PER_FUNCTION 0.16
#define SHARED_NOISE_FUNCTIONS 4

/* A slow machine slows some code this many times as much as the rest. */
#define UNEVEN_SLOWDOWN 1.5

/*
 * A small function's time also varies as if it had this share of the total. A
 * JIT, for example, may inline it in one run and not in the next.
 */
#define LEAST_VARYING_SHARE 0.2

static double counted_time(const struct recorded_source *one,
                           enum basis basis) {
  const struct track *track = &one->tracks[KIND_CPU];

  return strcmp(track->type, "cpu") == 0 &&
                 strcmp(track->unit, "nanoseconds") == 0
             ? recorded_count(one, basis, COUNTER_CPUS) * NS_PER_SECOND
             : NAN;
}

/*
 * The time that a sum of samples lacks, over what it has. A corrupt window is
 * left out. An endpoint has gaps between its windows, and its last is dropped.
 * For the rest of the run, the source was not there.
 */
static double find_unsampled(const struct recorded_source *one) {
  const struct track *track = &one->tracks[KIND_CPU];
  const struct stored_window *first = track->windows.items;
  const struct stored_window *last = first + track->windows.count - 1;
  const struct run *run = one->run;
  double seconds = (double)track->nr_refused * run->interval;

  if (strstr(one->source->origin, "://"))
    seconds =
        fmax(seconds, first->seconds + last->at - first->at - track->seconds) +
        run->interval;
  return fmax(fmin(seconds, run->seconds - track->seconds) / track->seconds, 0);
}

/* Counted time and sampled time can differ, so all runs must use the same. */
static struct contribution contribution_of(const struct change *change,
                                           const struct recorded_sources *all,
                                           const struct recorded_source *one,
                                           enum basis basis) {
  const struct track *track = &one->tracks[KIND_CPU];
  double scale = recorded_scale(all, one, basis);
  double total = counted_time(one, basis);

  if (!change->is_counted)
    total = one->source->readings.count && track->sampled >= 0 ? track->sampled
                                                               : track->total;

  double factor = scale * (track->total != 0 ? total / track->total : 1);
  return (struct contribution){
      .total = scale * total, .grain = factor * track->grain, .factor = factor};
}

/* 1 if one function has all the time, and 4 if four have equal parts. */
static double count_busy_functions(const struct change *change) {
  double sum = 0, squares = 0;

  ARRAY_FOREACH (function, &change->ranked) {
    sum += (*function)->flat.values[BEFORE];
    squares += pow((*function)->flat.values[BEFORE], 2);
  }
  return squares > 0 ? sum * sum / squares : 1;
}

/* Plain files say nothing of their machine, and only their samples count. */
static double find_machine_noise(const struct change *change,
                                 const struct recorded_sources *all) {
  bool is_known = false, is_shared = false;

  ARRAY_FOREACH (one, all) {
    const struct run *run = one->run;

    is_known |= run->host.is_known;
    is_shared |= run->host.is_known ? run->host.may_be_vm ||
                                          run_others_seconds(run) >
                                              SHARED_HOST_CPUS * run->seconds
                                    : change->is_counted;
  }
  if (is_shared)
    return SHARED_NOISE_PER_FUNCTION *
           fmin(count_busy_functions(change), SHARED_NOISE_FUNCTIONS);
  return is_known ? LEAST_RELATIVE_NOISE : 0;
}

struct tolerance {
  double grain[NR_SIDES];
  double lacking; /* what BEFORE lacks, over what it has */
  double unnamed; /* what is in the totals and in no function */
  double allowance;
};

/* Samples that divide an exact total vary less, the more of it they have. */
static double noise_of_samples(const struct change *change,
                               const struct tolerance *tolerance,
                               const double values[NR_SIDES]) {
  const double *total = change->total.values;
  double share =
      (values[BEFORE] + values[AFTER]) / (total[BEFORE] + total[AFTER]);

  return sampling_noise(values, tolerance->grain) *
         (change->is_counted ? sqrt(fmax(1 - share, 0)) : 1);
}

/*
 * The program's own functions get half the machine's noise, as the rest of
 * the program shows how much slower the machine was. That does not work for
 * one that is most of the program, or for the kernel and runtimes, which vary
 * by themselves.
 */
static void judge_function(const struct change *change,
                           const struct tolerance *tolerance, bool is_own,
                           struct difference *difference) {
  const double *total = change->total.values, *values = difference->values;
  double before = fabs(values[BEFORE]), machine = change->machine_noise;
  double part = is_own ? fmax(before / total[BEFORE], 0.5) : 1;
  double relative =
      fmax(fmin(machine, LEAST_RELATIVE_NOISE), machine * fmin(part, 1));
  double rest = (growth(total) - growth(values)) / (total[BEFORE] - before);
  double slowdown = fmin(UNEVEN_SLOWDOWN * fmax(rest, 0), machine);

  difference_judge(
      difference,
      (struct noise){
          .sampling = noise_of_samples(change, tolerance, values),
          .assumed = fmax((relative + slowdown) * before,
                          relative * LEAST_VARYING_SHARE * total[BEFORE]),
          .least = change->is_counted ? LEAST_COUNTED_NOISE : 0,
          .excused = before * tolerance->lacking + tolerance->unnamed},
      tolerance->allowance);
}

static void judge(struct change *change, struct tolerance *tolerance,
                  enum basis basis) {
  const double *total = change->total.values;
  size_t count = change->summary->functions.count;
  struct noise noise = {
      .sampling =
          change->is_counted ? 0 : sampling_noise(total, tolerance->grain),
      .assumed = change->machine_noise * total[BEFORE],
      .least = change->is_counted ? LEAST_COUNTED_NOISE : 0,
      .excused = tolerance->lacking * total[BEFORE]};

  difference_judge(&change->total, noise, tolerance->allowance);
  change->has_enough =
      fmax(noise.sampling, noise.least) < fmax(total[BEFORE], total[AFTER]) / 2;
  for (size_t i = 0; i < count; i++) {
    const double *cum = change->functions[i].cum.values;

    if (strcmp(change->functions[i].name, PROFILE_FULL) == 0)
      tolerance->unnamed += fmax(cum[BEFORE], cum[AFTER]);
  }
  for (size_t i = 0; i < count; i++) {
    struct function_change *function = &change->functions[i];

    judge_function(change, tolerance, function->is_own, &function->flat);
    judge_function(change, tolerance, function->is_own, &function->cum);
    change_excuse_move(change, function, basis != BASIS_STEADY_LOAD);
  }
}

int change_of_cpu(struct change *change, const struct recorded_sources *all,
                  enum basis basis, double percent, struct error *error) {
  struct contribution parts[COUNT_OF(all->items)];
  struct tolerance tolerance = {0};

  change->is_counted = true;
  ARRAY_FOREACH (one, all)
    change->is_counted &= !isnan(counted_time(one, basis));
  for (size_t i = 0; i < all->count; i++) {
    const struct recorded_source *one = &all->items[i];
    double samples = one->tracks[KIND_CPU].samples, runs = all->runs[one->side];

    parts[i] = contribution_of(change, all, one, basis);
    if (one->side == BEFORE)
      change->scale += recorded_scale(all, one, basis) / runs;
    /* The time of a refused profile is counted, but may be in any function. */
    if (change->is_counted && one->tracks[KIND_CPU].nr_refused)
      tolerance.unnamed +=
          fmax(parts[i].total - recorded_scale(all, one, basis) *
                                    one->tracks[KIND_CPU].total,
               0) /
          runs;
    if (change->is_counted)
      continue;
    if (basis != BASIS_STEADY_LOAD)
      change->unsampled[one->side] += find_unsampled(one) / runs;
    if (one->side == BEFORE && samples > 0)
      tolerance.lacking += (double)one->source->lost_samples / samples / runs;
  }

  int status =
      change_sum_up(change, all, KIND_CPU, parts, tolerance.grain, error);
  if (status < 0)
    return status;
  tolerance.lacking += change->unsampled[BEFORE];
  tolerance.allowance = change->total.values[BEFORE] * percent / 100;
  change->machine_noise = find_machine_noise(change, all);
  judge(change, &tolerance, basis);
  return 0;
}
