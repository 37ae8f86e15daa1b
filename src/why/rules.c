// SPDX-License-Identifier: MIT
/*
 * The threads' time is divided among the kinds of cause. A kind is reported if
 * it has more than a healthy service shows. docs/why.md gives the reasons for
 * the figures. A comparison with NaN is false, so what was not measured is
 * never a cause.
 */
#include "why/rules.h"

#include "why/background.h"

#include <string.h>

const char *const cause_kind_names[NR_CAUSE_KINDS] = {
    "neighbour", "limit",   "own_threads", "memory",   "disk",
    "lock",      "network", "sleep",       "hardware", "code"};

#define LEAST_FOR_OWN_THREADS 0.2
#define OVERFULL 1.25 /* threads that are ready to run, for each CPU */

/* The least time, in threads, and the least share of all the busy time. */
static const struct threshold {
  double time, share;
} thresholds[NR_CAUSE_KINDS] = {
    [CAUSE_NEIGHBOUR] = {0.01, 0.05},
    [CAUSE_LIMIT] = {0.02, 0.05},
    [CAUSE_OWN_THREADS] = {LEAST_FOR_OWN_THREADS, 0.15},
    [CAUSE_MEMORY] = {0.05, 0.15},
    [CAUSE_DISK] = {0.1, 0.15},
    [CAUSE_LOCK] = {0.2, 0.25},
    [CAUSE_NETWORK] = {0.1, 0.15},
    [CAUSE_SLEEP] = {0.1, 0.15},
    [CAUSE_HARDWARE] = {0.2, 0.15},
    [CAUSE_CODE] = {0.2, 0.15}};

/* Shares of the time in which the target wanted a CPU. */
#define LEAST_FOR_NEIGHBOURS 0.2
#define LEAST_FOR_LIMIT 0.1

/* Stall times include the brief waits after a wake-up, so they need more. */
#define LEAST_ESTIMATED_FOR_NEIGHBOURS 0.25

#define LEAST_RUNNING 0.02

#define NEAR_MEMORY_LIMIT 0.9
#define LEAST_MEMORY_STALL 0.05
#define SHORT_LOCK_SECONDS 0.25
#define STALLED_CPI 2.0
#define STALLED_MPKI 2.0

/* With fewer samples, the busiest function is a matter of chance. */
#define LEAST_SAMPLES 5

#define LEAST_RISE 0.2 /* of a function's share */
#define LEAST_STANDARD_ERRORS 3.0
#define LEAST_LOAD_FACTOR 2.0
#define LEAST_LOAD_CHANGE 0.1 /* CPUs */

static double or_zero(double number) {
  return number > 0 ? number : 0;
}

/* The sum of one member over the activities on a CPU. */
#define ON_CPU(evidence, member)                                               \
  ((evidence)->activities[ACTIVITY_RUNNING].member +                           \
   (evidence)->activities[ACTIVITY_FAULTING].member +                          \
   (evidence)->activities[ACTIVITY_RECLAIMING].member)

/* Waiting for a CPU */

/* Without BPF, the kernel's stall times stand in. They are means over its CPUs.
 */
static void estimate_waits(const struct evidence *evidence,
                           struct diagnosis *diagnosis) {
  double cpus = fmax(1, diagnosis->running);

  /* An ancestor's limit may have held back only the cgroups beside it. */
  diagnosis->limited =
      isnan(evidence->cpu_some) && !(diagnosis->running >= LEAST_RUNNING)
          ? 0
          : or_zero(
                fmin(or_zero(evidence->throttled), cpus * evidence->cpu_some));
  diagnosis->waiting = or_zero(cpus * evidence->cpu_some - diagnosis->limited);
  /* While none of its threads runs, someone else must have the CPU. */
  diagnosis->waiting_others =
      or_zero(cpus * evidence->cpu_full - diagnosis->limited);
}

static void divide_cpu_time(const struct evidence *evidence,
                            struct diagnosis *diagnosis) {
  diagnosis->running =
      isnan(evidence->running) ? ON_CPU(evidence, time) : evidence->running;
  diagnosis->is_estimated = isnan(evidence->waiting);
  if (diagnosis->is_estimated) {
    estimate_waits(evidence, diagnosis);
  } else {
    diagnosis->limited = or_zero(evidence->limited);
    diagnosis->waiting = evidence->waiting;
    diagnosis->waiting_others =
        or_zero(evidence->waiting_others - or_zero(evidence->waiting_kernel));
  }
  diagnosis->waiting_own =
      or_zero(diagnosis->waiting - diagnosis->waiting_others -
              or_zero(evidence->waiting_kernel) -
              or_zero(evidence->waiting_unexplained));
}

/* A client on the same CPU causes many brief waits, and is no neighbour. */
static double time_for_neighbours(const struct evidence *evidence,
                                  const struct diagnosis *diagnosis) {
  double wanted = diagnosis->running + diagnosis->waiting + diagnosis->limited;
  double lasting = fmin(diagnosis->waiting_others,
                        diagnosis->waiting - or_zero(evidence->waiting_brief));
  double least = diagnosis->is_estimated ? LEAST_ESTIMATED_FOR_NEIGHBOURS
                                         : thresholds[CAUSE_NEIGHBOUR].time;

  return lasting >= fmax(least, LEAST_FOR_NEIGHBOURS * wanted)
             ? diagnosis->waiting_others
             : 0;
}

static double time_for_limit(const struct diagnosis *diagnosis) {
  double wanted = diagnosis->running + diagnosis->waiting + diagnosis->limited;

  return diagnosis->limited >= LEAST_FOR_LIMIT * wanted ? diagnosis->limited
                                                        : 0;
}

/* Its threads count as too many only if they would not fit its CPUs alone. */
static double time_for_own_threads(const struct evidence *evidence,
                                   const struct diagnosis *diagnosis) {
  double own = diagnosis->waiting_own;

  return own >= LEAST_FOR_OWN_THREADS &&
                 (own >= diagnosis->running ||
                  diagnosis->running + own > OVERFULL * evidence->allowed_cpus)
             ? own
             : 0;
}

/* Running */

static bool is_short_of_memory(const struct evidence *evidence) {
  return evidence->memory_some >= LEAST_MEMORY_STALL ||
         evidence->memory_usage >= NEAR_MEMORY_LIMIT * evidence->memory_limit;
}

/* Touching new pages is a part of any program's work, up to a point. */
static double share_for_memory(const struct evidence *evidence) {
  const struct activity_total *totals = evidence->activities;
  double faulting = totals[ACTIVITY_FAULTING].time / ON_CPU(evidence, time);

  return or_zero(totals[ACTIVITY_RECLAIMING].time / ON_CPU(evidence, time)) +
         (faulting >= 0.5 || is_short_of_memory(evidence) ? or_zero(faulting)
                                                          : 0);
}

static bool stalls(const struct evidence *evidence) {
  return evidence->cycles / evidence->instructions >= STALLED_CPI &&
         1000 * evidence->cache_misses / evidence->instructions >= STALLED_MPKI;
}

/* Blocked */

/*
 * A file that is read again, because memory was too short to keep it, looks
 * like any other read. The kernel's stall times tell the two apart.
 */
static void divide_disk_time(const struct evidence *evidence, double *times) {
  double memory = or_zero(evidence->memory_some);
  double io = or_zero(evidence->io_some);
  double paging = evidence->activities[ACTIVITY_PAGING].time;
  double disk = evidence->activities[ACTIVITY_DISK].time;

  if (!evidence->has_wait_profile) {
    paging = or_zero(memory - times[CAUSE_MEMORY]);
    disk = or_zero(io - paging);
  } else if (memory >= LEAST_MEMORY_STALL) {
    double blocked_stall = or_zero(memory - times[CAUSE_MEMORY]);
    double part = or_zero(blocked_stall / fmax(io, blocked_stall));
    double moved = or_zero(part * (paging + disk) - paging);

    paging += moved;
    disk -= moved;
  }
  times[CAUSE_MEMORY] += paging;
  times[CAUSE_DISK] = disk;
}

/*
 * While the holder of a lock waits for a CPU, so does everyone behind it. That
 * part of the time belongs to whatever keeps the CPU from the holder.
 */
static void pass_on_lock_time(const struct evidence *evidence,
                              const struct diagnosis *diagnosis, double *times,
                              double *ret_moved) {
  const struct activity_total *locks = &evidence->activities[ACTIVITY_LOCK];
  double wanted = diagnosis->running + times[CAUSE_NEIGHBOUR] +
                  times[CAUSE_LIMIT] + times[CAUSE_OWN_THREADS];
  double behind = 0;

  for (size_t i = 0; i < locks->nr_places; i++)
    if (place_mean_wait(evidence, &locks->places[i]) < SHORT_LOCK_SECONDS)
      behind += delay_at(evidence, ACTIVITY_LOCK, &locks->places[i]);
  for (size_t kind = CAUSE_NEIGHBOUR; kind <= CAUSE_OWN_THREADS; kind++) {
    ret_moved[kind] = or_zero(behind * times[kind] / wanted);
    times[kind] += ret_moved[kind];
    times[CAUSE_LOCK] -= ret_moved[kind];
  }
}

static void divide_time(const struct evidence *evidence,
                        struct diagnosis *diagnosis, double *times) {
  divide_cpu_time(evidence, diagnosis);
  times[CAUSE_NEIGHBOUR] = time_for_neighbours(evidence, diagnosis);
  times[CAUSE_LIMIT] = time_for_limit(diagnosis);
  times[CAUSE_OWN_THREADS] = time_for_own_threads(evidence, diagnosis);

  double reclaiming = diagnosis->running * share_for_memory(evidence);
  times[CAUSE_MEMORY] = reclaiming;
  times[stalls(evidence) ? CAUSE_HARDWARE : CAUSE_CODE] =
      diagnosis->running - reclaiming;

  divide_disk_time(evidence, times);
  times[CAUSE_LOCK] = delay_in(evidence, ACTIVITY_LOCK);
  times[CAUSE_NETWORK] = delay_in(evidence, ACTIVITY_NETWORK);
  times[CAUSE_SLEEP] = delay_in(evidence, ACTIVITY_SLEEP);
  diagnosis->blocked = delay_in(evidence, ACTIVITY_FULL_PIPE) +
                       delay_in(evidence, ACTIVITY_STOPPED) +
                       delay_in(evidence, ACTIVITY_OTHER) - reclaiming;
  for (size_t kind = CAUSE_MEMORY; kind <= CAUSE_SLEEP; kind++)
    diagnosis->blocked += times[kind];
  diagnosis->blocked = or_zero(diagnosis->blocked);
}

/* Choosing the causes */

/* A place of any of these activities, each in turn. */
#define FOR_EACH_PLACE(activity, place, evidence, first, last)                 \
  for (enum activity activity = (first); activity <= (last); activity++)       \
    for (const struct place *                                                  \
             place = (evidence)->activities[activity].places,                  \
            *end = place + (evidence)->activities[activity].nr_places;         \
         place < end; place++)

static double delay_of_function(const struct evidence *evidence,
                                enum activity first, enum activity last,
                                const char *function) {
  double delay = 0;

  FOR_EACH_PLACE (activity, place, evidence, first, last)
    if (strcmp(place->function, function) == 0)
      delay += delay_at(evidence, activity, place);
  return delay;
}

/* Finds the function with the most delay, in some of the activities. */
static void find_place(const struct evidence *evidence, enum activity first,
                       enum activity last, struct cause *cause) {
  double most = 0, all = 0;

  FOR_EACH_PLACE (activity, place, evidence, first, last) {
    double delay = delay_of_function(evidence, first, last, place->function);

    if (delay > most &&
        (activity >= NR_CPU_ACTIVITIES || place->count >= LEAST_SAMPLES)) {
      most = delay;
      cause->place = place;
    }
  }
  for (enum activity activity = first; activity <= last; activity++)
    all += delay_in(evidence, activity);
  cause->place_share = fmin(1, or_zero(most / all));
}

static void locate(const struct evidence *evidence, struct cause *cause) {
  static const enum activity activities[NR_CAUSE_KINDS] = {
      [CAUSE_DISK] = ACTIVITY_DISK,
      [CAUSE_LOCK] = ACTIVITY_LOCK,
      [CAUSE_NETWORK] = ACTIVITY_NETWORK,
      [CAUSE_SLEEP] = ACTIVITY_SLEEP};

  if (cause->kind == CAUSE_MEMORY)
    find_place(evidence, ACTIVITY_FAULTING,
               evidence->memory_some >= LEAST_MEMORY_STALL ? ACTIVITY_DISK
                                                           : ACTIVITY_PAGING,
               cause);
  else if (activities[cause->kind] != ACTIVITY_RUNNING)
    find_place(evidence, activities[cause->kind], activities[cause->kind],
               cause);
  else if (cause->kind != CAUSE_NEIGHBOUR && cause->kind != CAUSE_LIMIT)
    find_place(evidence, ACTIVITY_RUNNING, ACTIVITY_RUNNING, cause);
}

/*
 * Every service runs. So "code" is left out when a wait for a CPU explains the
 * slowness, and comes before another cause only if it is twice as large.
 */
static bool should_omit_running(const struct diagnosis *diagnosis,
                                const struct cause *running) {
  for (size_t i = 0; i < diagnosis->nr_causes; i++) {
    const struct cause *other = &diagnosis->causes[i];

    if (other->kind <= CAUSE_OWN_THREADS
            ? running->kind == CAUSE_CODE || running->time > other->time
            : running->time > other->time && running->time < 2 * other->time)
      return true;
  }
  return false;
}

static int compare_causes(const void *a, const void *b) {
  const struct cause *x = a, *y = b;

  return x->share != y->share ? ORDER(y->share, x->share)
                              : ORDER(x->kind, y->kind);
}

/* What has changed */

static bool is_beyond_chance(double share_then, double count_then,
                             double share_now, double count_now) {
  double pooled = (share_then * count_then + share_now * count_now) /
                  (count_then + count_now);
  double error = sqrt(pooled * (1 - pooled) * (1 / count_then + 1 / count_now));

  return share_now - share_then >= LEAST_STANDARD_ERRORS * error;
}

static struct past_change compare_with(const struct evidence *evidence,
                                       const struct earlier_profile *past) {
  const struct activity_total *running =
      &evidence->activities[ACTIVITY_RUNNING];
  struct past_change change = {.time_now = ON_CPU(evidence, time)};
  double more = fmax(change.time_now, past->time);
  double less = fmin(change.time_now, past->time);
  double most = LEAST_RISE;

  for (size_t i = 0; i < running->nr_places; i++) {
    double now = running->places[i].time / change.time_now;

    if (*running->places[i].function && now - past->shares[i] >= most &&
        is_beyond_chance(past->shares[i], past->count, now,
                         ON_CPU(evidence, count))) {
      most = now - past->shares[i];
      change.place = &running->places[i];
      change.share_then = past->shares[i];
      change.share_now = now;
    }
  }
  change.cpu_use_changed =
      more >= LEAST_LOAD_FACTOR * less && more - less >= LEAST_LOAD_CHANGE;
  change.past = change.place || change.cpu_use_changed ? past : NULL;
  return change;
}

/* A function that has grown says more than a load that has. */
static struct past_change find_change(const struct evidence *evidence) {
  struct past_change found = {0};

  for (size_t i = 0; i < evidence->nr_earlier && !found.place; i++) {
    struct past_change change = compare_with(evidence, &evidence->earlier[i]);

    if (change.place || !found.past)
      found = change;
  }
  return found;
}

void diagnose(const struct evidence *evidence, struct diagnosis *ret) {
  double times[NR_CAUSE_KINDS] = {0}, behind_locks[NR_CAUSE_KINDS] = {0};
  struct cause running = {.kind = CAUSE_CODE};

  *ret = (struct diagnosis){.change = find_change(evidence)};
  divide_time(evidence, ret, times);
  pass_on_lock_time(evidence, ret, times, behind_locks);
  locate(evidence, &running);
  ret->hottest = running.place;
  ret->hottest_share = running.place_share;

  double busy = ret->running + ret->waiting + ret->limited + ret->blocked;
  for (enum cause_kind kind = 0; kind < NR_CAUSE_KINDS; kind++) {
    struct cause cause = {kind, times[kind], behind_locks[kind],
                          .share = times[kind] / busy};

    if (!(cause.time >= thresholds[kind].time &&
          cause.share >= thresholds[kind].share) ||
        (kind >= CAUSE_HARDWARE && should_omit_running(ret, &cause)))
      continue;
    cause.share = fmin(cause.share, 1);
    locate(evidence, &cause);
    ret->causes[ret->nr_causes++] = cause;
  }
  qsort(ret->causes, ret->nr_causes, sizeof(*ret->causes), compare_causes);
}

const struct cause *diagnosis_find(const struct diagnosis *diagnosis,
                                   enum cause_kind kind) {
  for (size_t i = 0; i < diagnosis->nr_causes; i++)
    if (diagnosis->causes[i].kind == kind)
      return &diagnosis->causes[i];
  return NULL;
}
