// SPDX-License-Identifier: MIT
#include "why/background.h"

#include <string.h>

#define LONG_SLEEP_SECONDS 0.9

/* Below this many threads' worth of time, a target has no other work. */
#define LEAST_OTHER_WORK 0.15

/* The waits that were under way at the start were seen only in part. */
double place_mean_wait(const struct evidence *evidence,
                       const struct place *place) {
  return evidence->seconds * place->time /
         fmax(place->count - place->time, place->time);
}

static bool has_long_waits(const struct evidence *evidence,
                           const struct place *place, double seconds) {
  return place_mean_wait(evidence, place) >=
         fmin(seconds, 0.9 * evidence->seconds);
}

/* The time of the threads that run, or wait in the middle of their work. */
static double other_work(const struct evidence *evidence) {
  double work = fmax(evidence->running, 0);

  for (size_t i = ACTIVITY_PAGING; i <= ACTIVITY_SLEEP; i++)
    work += evidence->activities[i].time;
  return work - evidence->activities[ACTIVITY_SLEEP].dedicated;
}

/*
 * A pool whose workers are all busy never waits for work either. But each of
 * its requests has woken the thread that listens.
 */
static bool is_full_pool(const struct evidence *evidence,
                         const struct place *place) {
  return place->threads >= 2 &&
         evidence->activities[ACTIVITY_LISTENING].count >= place->count / 2;
}

static bool is_timer(const struct evidence *evidence,
                     const struct place *place) {
  bool is_server = evidence->activities[ACTIVITY_LISTENING].time > 0.5;

  return has_long_waits(evidence, place, LONG_SLEEP_SECONDS) ||
         other_work(evidence) > LEAST_OTHER_WORK * place->time ||
         (is_server && !is_full_pool(evidence, place));
}

static double delay_of_sleep(const struct evidence *evidence,
                             const struct place *place) {
  /* A query has asked PostgreSQL for this sleep, and waits for its end. */
  if (strcmp(place->function, "pg_sleep") == 0)
    return place->time;

  /* Such as the command sleep in a script's loop, a new process each time. */
  if (!*place->function &&
      has_long_waits(evidence, place, LONG_SLEEP_SECONDS / 2))
    return 0;
  return place->time - (is_timer(evidence, place) ? place->dedicated : 0);
}

/* One thread that hears nothing while the others work is a subscriber. */
static double delay_of_network(const struct evidence *evidence,
                               const struct place *place) {
  return place->count <= 1 && evidence->running > LEAST_OTHER_WORK
             ? place->time - place->dedicated
             : place->time;
}

static bool is_same_function(const char *a, const char *b) {
  return *a && strcmp(a, b) == 0 && strcmp(a, "main") != 0;
}

/*
 * Idle workers may take turns: one waits for work while it holds the lock, and
 * the others wait for that lock in the same function.
 */
static double delay_of_lock(const struct evidence *evidence,
                            const struct place *place) {
  for (size_t activity = ACTIVITY_LISTENING; activity <= ACTIVITY_IDLE;
       activity++) {
    const struct activity_total *total = &evidence->activities[activity];

    for (const struct place *holder = total->places;
         holder < total->places + total->nr_places; holder++)
      if (holder->time > 0.8 && holder->time < 1.05 &&
          (is_same_function(holder->function, place->function) ||
           (activity == ACTIVITY_LISTENING &&
            is_same_function(holder->caller, place->caller))))
        return 0;
  }
  return place->time;
}

double delay_at(const struct evidence *evidence, enum activity activity,
                const struct place *place) {
  switch (activity) {
  case ACTIVITY_SLEEP:
    return delay_of_sleep(evidence, place);
  case ACTIVITY_NETWORK:
    return delay_of_network(evidence, place);
  case ACTIVITY_LOCK:
    return delay_of_lock(evidence, place);
  case ACTIVITY_OTHER:
    return place->time - place->dedicated;
  default:
    return place->time;
  }
}

double delay_in(const struct evidence *evidence, enum activity activity) {
  const struct activity_total *total = &evidence->activities[activity];
  double delay = 0, rest = total->time, rest_dedicated = total->dedicated;

  for (size_t i = 0; i < total->nr_places; i++) {
    delay += delay_at(evidence, activity, &total->places[i]);
    rest -= total->places[i].time;
    rest_dedicated -= total->places[i].dedicated;
  }
  if (activity == ACTIVITY_SLEEP || activity == ACTIVITY_OTHER)
    rest -= rest_dedicated;
  return delay + fmax(rest, 0);
}
