// SPDX-License-Identifier: MIT
/*
 * Victims by the signal "sched". The scheduler says how long a target waited
 * and for whom, so this needs no baseline and no correlation.
 */
#include "contention/internal.h"

#include "base/text.h"

#include <string.h>

/* Seconds a second. Any small service loses a little on a busy host. */
#define LEAST_WAIT 0.01

/* For one that got no CPU at all. */
#define MOST_SLOWDOWN 1000.0

/*
 * A suspect that is named stays until another causes this many times as much.
 */
#define OVERTAKEN 1.5

/* One that causes less of the wait is not mentioned. */
#define LEAST_SHARE 0.02

#define MAX_SUSPECTS (2 * MAX_NEIGHBOURS)

/* What a target has suffered in its latest slow intervals. */
struct delays {
  uint64_t began; /* 0 outside an episode */
  uint64_t nr_slow;
  uint64_t slow_at[CONTENTION_MAX_OUTLIERS]; /* a ring of their numbers */
  char named[NAME_SIZE];

  /* Sums in seconds a second, in which older intervals weigh less. */
  double weight, wanted, waiting, others;
  struct suspect suspects[MAX_SUSPECTS]; /* the worst first */
};

/* The time for which its tasks had something to do. */
static double wanted_by(const struct wait_summary *summary) {
  return summary->running + summary->waiting + summary->limited;
}

/* Kernel threads are left out, as they may handle the target's own packets. */
static double lost_by(const struct wait_summary *summary) {
  return summary->others - summary->kernel;
}

/* How many times as long its work took as it would have without neighbours. */
static double slowdown_of(double wanted, double others) {
  return wanted / fmax(wanted - others, wanted / MOST_SLOWDOWN);
}

/* A target that is mostly held by a limit would gain little from more room. */
static bool is_slow(const struct wait_summary *summary, double min_rise) {
  double lost = lost_by(summary);

  return lost >= LEAST_WAIT && lost > summary->limited &&
         slowdown_of(wanted_by(summary), lost) >= 1 + min_rise / 100;
}

static int compare_scores(const void *a, const void *b) {
  const struct suspect *x = a, *y = b;

  return ORDER(y->score, x->score);
}

/* The index of that suspect, or else of the least one. */
static size_t place_of(const struct delays *delays, const char *name) {
  size_t at = 0;

  while (at < MAX_SUSPECTS - 1 && strcmp(delays->suspects[at].name, name) != 0)
    at++;
  return at;
}

static void add_suspect(struct delays *delays, const struct snapshot *snapshot,
                        const struct neighbour *neighbour) {
  const char *name = snapshot_name(snapshot, neighbour->name);
  struct suspect *suspect = &delays->suspects[place_of(delays, name)];

  if (strcmp(suspect->name, name) != 0) {
    *suspect =
        (struct suspect){.is_target = neighbour->kind != NEIGHBOUR_CGROUP};
    text_format(suspect->name, sizeof(suspect->name), "%s", name);
  }
  if (neighbour->kind == NEIGHBOUR_OTHER)
    text_format(suspect->cgroup, sizeof(suspect->cgroup), "%s",
                snapshot_name(snapshot, neighbour->cgroup));
  suspect->score += neighbour->caused;
  qsort(delays->suspects, COUNT_OF(delays->suspects), sizeof(*suspect),
        compare_scores);
}

static void add_interval(struct delays *delays, double kept,
                         const struct snapshot *snapshot,
                         const struct wait_summary *summary) {
  delays->weight = kept * delays->weight + 1;
  delays->wanted = kept * delays->wanted + wanted_by(summary);
  delays->waiting = kept * delays->waiting + summary->waiting;
  delays->others = kept * delays->others + lost_by(summary);
  for (size_t i = 0; i < COUNT_OF(delays->suspects); i++)
    delays->suspects[i].score *= kept;
  for (size_t i = 0; i < summary->nr_neighbours; i++)
    if (summary->neighbours[i].kind != NEIGHBOUR_KERNEL)
      add_suspect(delays, snapshot, &summary->neighbours[i]);
}

void delays_add(struct contention *contention, const struct snapshot *snapshot,
                const struct wait_summary *summary) {
  const struct contention_settings *settings = &contention->settings;
  const char *name = snapshot_name(snapshot, summary->target);
  double wanted = wanted_by(summary);
  struct watched_target *watched = wanted > 0 &&
                                           wanted >= settings->min_sched_cpus &&
                                           !name_is_reserved(name)
                                       ? watched_target_named(contention, name)
                                       : NULL;
  if (!watched)
    return;

  watched->waits_seen = contention->now;
  watched->wait_slowdown = (float)slowdown_of(wanted, lost_by(summary));
  if (!is_slow(summary, settings->min_rise))
    return;
  if (!watched->delays)
    watched->delays = calloc(1, sizeof(*watched->delays));

  struct delays *delays = watched->delays;
  if (!delays)
    return;
  delays->slow_at[delays->nr_slow++ % CONTENTION_MAX_OUTLIERS] =
      contention->now;
  add_interval(delays, 1 - 1 / (double)settings->outliers, snapshot, summary);
}

/* How many intervals ago it was slow. 1 asks for the latest time. */
static uint64_t age_of_slow(const struct contention *contention,
                            const struct delays *delays, size_t nth_latest) {
  if (delays->nr_slow < nth_latest)
    return UINT64_MAX;
  return contention->now - delays->slow_at[(delays->nr_slow - nth_latest) %
                                           CONTENTION_MAX_OUTLIERS];
}

static void warn(struct contention *contention,
                 const struct watched_target *victim) {
  struct delays *delays = victim->delays;
  struct finding *finding = add_finding(contention, victim, SIGNAL_SCHED,
                                        FOUND_VICTIM, delays->began);
  if (!finding)
    return;

  finding->slowdown = slowdown_of(delays->wanted, delays->others);
  finding->value = 100 * delays->waiting / delays->wanted;
  finding->baseline =
      100 * fmax(0, delays->waiting - delays->others) / delays->wanted;
  finding->waiting = delays->others / delays->weight;
  for (size_t i = 0; i < MAX_NEIGHBOURS; i++) {
    struct suspect suspect = delays->suspects[i];

    suspect.score /= delays->others;
    if (i == 0 || suspect.score >= LEAST_SHARE)
      finding->suspects[finding->nr_suspects++] = suspect;
  }
  memcpy(delays->named, delays->suspects[0].name, NAME_SIZE);
  if (!delays->began)
    delays->began = contention->now;
}

/*
 * Cgroups in no target have names that may never recur, as short jobs do. So
 * only a target can take the place of a suspect that has been named.
 */
static bool has_new_suspect(const struct delays *delays) {
  const struct suspect *worst = delays->suspects;

  return worst->is_target &&
         worst->score >
             OVERTAKEN *
                 delays->suspects[place_of(delays, delays->named)].score;
}

static void blame_suspects(struct contention *contention,
                           const struct delays *delays) {
  for (size_t i = 0; i < MAX_NEIGHBOURS; i++) {
    float share = (float)(delays->suspects[i].score / delays->others);
    struct watched_target *suspect =
        delays->suspects[i].is_target && share >= LEAST_SHARE
            ? watched_target_named(contention, delays->suspects[i].name)
            : NULL;

    if (suspect && suspect->blame < share)
      suspect->blame = share;
  }
}

/* The two kinds of episode share one alert, which the later end clears. */
static void end(struct contention *contention, struct watched_target *watched) {
  bool seen =
      contention->now - watched->waits_seen < contention->settings.window;

  if (watched->delays->began && !watched->began &&
      !add_finding(contention, watched, SIGNAL_SCHED,
                   seen ? FOUND_END : FOUND_UNKNOWN, watched->delays->began))
    return;
  free(watched->delays);
  watched->delays = NULL;
}

void delays_follow(struct contention *contention,
                   struct watched_target *watched) {
  const struct contention_settings *settings = &contention->settings;
  const struct delays *delays = watched->delays;
  uint64_t age = age_of_slow(contention, delays, 1);

  if (age >= settings->window) {
    end(contention, watched);
    return;
  }
  if (age == 0 &&
      age_of_slow(contention, delays, settings->outliers) < settings->window &&
      (!delays->began || has_new_suspect(delays)))
    warn(contention, watched);
  if (delays->began)
    blame_suspects(contention, delays);
}

bool delays_in_episode(const struct watched_target *watched) {
  return watched->delays && watched->delays->began;
}
