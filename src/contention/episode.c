// SPDX-License-Identifier: MIT
/* When a target is a victim, and when it no longer is. */
#include "contention/internal.h"

#include <string.h>

/* Fewer usual intervals in a window leave nothing to compare with. */
#define LEAST_USUAL 3

/* With nobody to blame it takes this many times the outliers, and the rise. */
#define UNEXPLAINED_OUTLIERS 3
#define UNEXPLAINED_RISE 2.5

/* One change can coincide with a neighbour's by chance; these many hardly. */
#define CONVINCING_SWINGS 5

/* The window, from the victim's side. */
struct view {
  size_t usual, slow;
  double usual_excess, slow_excess; /* means */
};

static struct view look_back(const struct watched_target *watched,
                             size_t size) {
  struct view view = {0};

  for (size_t i = 0; i < size; i++) {
    const struct interval *interval = &watched->window[i];
    bool slow = interval->judgement != USUAL;

    if (interval->judgement == NOT_JUDGED)
      continue;
    *(slow ? &view.slow : &view.usual) += 1;
    *(slow ? &view.slow_excess : &view.usual_excess) += interval->excess;
  }
  view.slow_excess /= view.slow ? (double)view.slow : 1;
  view.usual_excess /= view.usual ? (double)view.usual : 1;
  return view;
}

/* How often it went most of the way from usual to slow, or back. */
static size_t count_swings(const struct watched_target *watched,
                           const struct view *view, size_t size) {
  size_t swings = 0;
  bool high = false;

  for (size_t i = 1; i <= size; i++) {
    const struct interval *interval =
        &watched->window[(watched->history.last + i) % size];
    double height = interval->excess / view->slow_excess;

    if (interval->judgement != NOT_JUDGED &&
        (high ? height < 0.25 : height > 0.75)) {
      high = !high;
      swings++;
    }
  }
  return swings;
}

static void warn(struct contention *contention, struct watched_target *victim,
                 const struct view *view,
                 const struct suspect_ranking *ranking) {
  double center = victim->history.baselines[LEVEL].center;
  struct finding *finding =
      add_finding(contention, victim, contention->settings.signal, FOUND_VICTIM,
                  victim->began);
  if (!finding)
    return;

  finding->slowdown = exp(view->slow_excess);
  finding->value = level_value(finding->signal, center + view->slow_excess);
  finding->baseline = level_value(finding->signal, center);
  if (ranking->best) {
    struct suspect *suspect = &finding->suspects[finding->nr_suspects++];

    memcpy(suspect->name, ranking->best->name, NAME_SIZE);
    suspect->is_target = true;
    suspect->score = victim->score = ranking->score;
    finding->measure = ranking->measure;
    victim->suspect = ranking->best->key;
  }
  if (!victim->began)
    victim->began = contention->now;
  victim->last_slow = contention->now;
}

static bool can_name(const struct watched_target *victim,
                     const struct view *view,
                     const struct contention_settings *settings) {
  const unsigned *counts = victim->history.counts;

  /* A level that hovers about the limit has only noise to line up with. */
  if (view->usual < LEAST_USUAL ||
      expm1(view->slow_excess - view->usual_excess) < settings->min_rise / 100)
    return false;
  /* Whoever shares its load rises with it. */
  if (2 * (size_t)counts[SLOW_MORE_WORK] >= view->slow)
    return false;
  return 2 * (size_t)counts[SLOW] > view->slow ||
         count_swings(victim, view, settings->window) >= CONVINCING_SWINGS;
}

static bool is_plainly_slow(const struct watched_target *victim,
                            const struct view *view,
                            const struct contention_settings *settings) {
  size_t count = victim->history.counts[SLOW];

  return (count >= UNEXPLAINED_OUTLIERS * settings->outliers ||
          2 * count >= settings->window) &&
         4 * count > 3 * view->slow &&
         expm1(view->slow_excess) >=
             UNEXPLAINED_RISE * settings->min_rise / 100;
}

static void examine(struct contention *contention,
                    struct watched_target *victim) {
  const struct contention_settings *settings = &contention->settings;
  struct view view = look_back(victim, settings->window);
  struct suspect_ranking ranking = {0};

  if (can_name(victim, &view, settings)) {
    if (contention->rankings_left == 0)
      return;
    contention->rankings_left--;
    if (rank_suspects(contention, victim, &ranking) < 0)
      return;
  }
  /* A suspect stays until it no longer lines up and another does. */
  if (ranking.named_score > 0) {
    victim->score = ranking.named_score;
    victim->last_slow = contention->now;
  } else if (ranking.best ||
             (!victim->began && is_plainly_slow(victim, &view, settings))) {
    warn(contention, victim, &view, &ranking);
  }
}

static void end(struct contention *contention, struct watched_target *victim,
                enum finding_kind kind) {
  /* The two kinds of episode share one alert, which the later end clears. */
  if (!delays_in_episode(victim) &&
      !add_finding(contention, victim, contention->settings.signal, kind,
                   victim->began))
    return;
  victim->began = victim->suspect = 0;
  if (kind == FOUND_NEW_NORMAL)
    history_relearn(&victim->history, contention->settings.window);
}

/* One that is still slow, by its own doing, has not recovered. */
static enum finding_kind outcome(struct contention *contention,
                                 struct watched_target *watched) {
  size_t size = contention->settings.window;

  history_catch_up(&watched->history, contention->now, size);

  struct view view = look_back(watched, size);
  return view.slow > view.usual ? FOUND_NEW_NORMAL
         : view.usual           ? FOUND_END
                                : FOUND_UNKNOWN;
}

void episode_follow(struct contention *contention,
                    struct watched_target *watched) {
  const struct contention_settings *settings = &contention->settings;
  const unsigned *counts = watched->history.counts;
  uint64_t now = contention->now;
  enum judgement judgement =
      watched->seen == now ? watched->window[now % settings->window].judgement
                           : NOT_JUDGED;
  size_t outliers = counts[SLOW] + counts[SLOW_OTHER_WORK];

  /* While its suspect is at work, a change of its own explains nothing. */
  if (judgement > USUAL && watched->suspect &&
      2 * (size_t)counts[USUAL] < outliers + counts[SLOW_MORE_WORK])
    watched->last_slow = now;
  if (judgement > USUAL && outliers >= settings->outliers) {
    if (judgement == SLOW)
      watched->last_slow = now;
    examine(contention, watched);
  }
  if (!watched->began)
    return;
  if (now - watched->last_slow >= settings->window)
    end(contention, watched, outcome(contention, watched));
  else if (now - watched->began >= settings->relearn_after &&
           watched->last_slow == now)
    end(contention, watched, FOUND_NEW_NORMAL);
}
