// SPDX-License-Identifier: MIT
/* The change in memory, at each run's peak. */
#include "report/change.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

#define MIB (1024.0 * 1024)

/* Resident memory includes a share of the libraries, which others map too. */
#define LEAST_NOISE MIB
#define LEAST_RESIDENT_NOISE (4 * MIB)

/*
 * A garbage collector sizes its heap by timing, so its peak varies this much.
 */
#define COLLECTED_NOISE 0.6

static double span_of(const struct track *track) {
  return track->windows.items[track->windows.count - 1].at -
         track->windows.items->at;
}

/*
 * A longer run has had more time to grow, so its end is left out. This gives
 * the seconds in which it did as much as the shortest run did in all.
 */
static double span_to_compare(const struct recorded_sources *all,
                              const struct recorded_source *one,
                              enum basis basis) {
  double own = span_of(&one->tracks[KIND_HEAP]), shortest = own, slack = 0;

  ARRAY_FOREACH (other, all) {
    if (basis == BASIS_FIXED_WORK || !*other->run->path)
      return INFINITY;
    shortest = fmin(shortest, basis == BASIS_GIVEN_WORK
                                  ? own * other->work / one->work
                                  : span_of(&other->tracks[KIND_HEAP]));
    slack = fmax(slack, other->run->interval / 2);
  }
  return own - shortest > slack ? shortest + slack : INFINITY;
}

/*
 * A source that ends takes no snapshot. Allows for twice its latest rate of
 * growth until the next was due, and at most for a doubling.
 */
static double find_unseen(const struct run *run, const struct track *track) {
  const struct stored_window *last =
      &track->windows.items[track->windows.count - 1];
  struct stored_window earlier =
      track->windows.count > 1 ? last[-1] : (struct stored_window){0};
  double seconds = fmin(run->seconds - last->at, run->interval);

  if (seconds <= 0 || last->at <= earlier.at)
    return 0;

  double rate = (last->total - earlier.total) / (last->at - earlier.at);
  double reach = last->total + fmin(2 * rate * seconds, last->total);
  return fmax(reach - track_peak(track, INFINITY)->total, 0);
}

/* The JVM, .NET, Node.js and Go, by a library or by one of their functions. */
static bool shows_garbage_collector(const struct profile *summary) {
  static const char *const signs[] = {"libjvm.so", "libcoreclr.so",
                                      "libnode.so", "/bin/node",
                                      "runtime.mallocgc"};

  for (size_t i = 0; summary && i < summary->functions.count; i++)
    for (size_t j = 0; j < COUNT_OF(signs); j++)
      if (strstr(summary->functions.items[i].name, signs[j]))
        return true;
  return false;
}

static void judge(struct change *change, const struct recorded_sources *all,
                  const double grain[NR_SIDES], double percent) {
  double before = change->total.values[BEFORE],
         allowance = before * percent / 100;
  struct noise noise = {.sampling = sampling_noise(change->total.values, grain),
                        .least = LEAST_NOISE,
                        .excused = change->unseen};

  if (strcmp(change->tracks[BEFORE]->type, "pss") == 0) {
    bool is_collected =
        shows_garbage_collector(change->summary) ||
        shows_garbage_collector(all->items->tracks[KIND_CPU].summary);

    noise.assumed =
        before * (is_collected ? COLLECTED_NOISE : LEAST_RELATIVE_NOISE);
    noise.least = LEAST_RESIDENT_NOISE;
  }
  difference_judge(&change->total, noise, allowance);
  for (size_t i = 0; i < change->summary->functions.count; i++) {
    struct function_change *function = &change->functions[i];

    noise.sampling = sampling_noise(function->flat.values, grain);
    difference_judge(&function->flat, noise, allowance);
    noise.sampling = sampling_noise(function->cum.values, grain);
    difference_judge(&function->cum, noise, allowance);
    change_excuse_move(change, function, true);
  }
}

int change_of_memory(struct change *change, const struct recorded_sources *all,
                     enum basis basis, double percent, struct error *error) {
  struct contribution parts[COUNT_OF(all->items)];
  double grain[NR_SIDES] = {0};

  change->scale = 1;
  change->has_enough = true;
  for (size_t i = 0; i < all->count; i++) {
    const struct recorded_source *one = &all->items[i];
    const struct track *track = &one->tracks[KIND_HEAP];
    double span = span_to_compare(all, one, basis);
    const struct stored_window *peak = track_peak(track, span);

    parts[i] = (struct contribution){peak->total, track->grain, 1, peak};
    change->is_cut |= isfinite(span);
    if (one->side == BEFORE && basis != BASIS_STEADY_LOAD && !isfinite(span))
      change->unseen += find_unseen(one->run, track) / all->runs[BEFORE];
  }

  int status = change_sum_up(change, all, KIND_HEAP, parts, grain, error);
  if (status == 0)
    judge(change, all, grain, percent);
  return status;
}
