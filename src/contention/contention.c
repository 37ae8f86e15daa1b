// SPDX-License-Identifier: MIT
#include "contention/internal.h"

#include "base/text.h"

#include <string.h>
#include <sys/param.h>

/* A ranking looks at every target, so many victims take turns. */
#define RANKINGS_PER_READ 8

/* Room for those that are gone or idle, whose baselines are still of use. */
#define WATCHED_PER_TARGET 2
#define MOST_TARGETS 1000000 /* the command has no limit of its own */
#define FORGET_AFTER 8640    /* intervals: a day at collectd's default */

/* FNV-1a; never 0. */
static uint64_t key_of(const char *name) {
  uint64_t hash = UINT64_C(0xcbf29ce484222325);

  for (; *name; name++)
    hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
  return hash | 1;
}

struct watched_target *watched_target_named(struct contention *contention,
                                            const char *name) {
  uint64_t key = key_of(name);
  struct watched_target *watched = map_get(&contention->by_key, key);

  if (watched)
    return strcmp(watched->name, name) == 0 ? watched : NULL;
  if (contention->targets.count >= contention->max_watched) {
    log_once(&contention->said_full, LOG_WARNING,
             "contention: targets come and go so fast that some are not "
             "analysed; merge them with Name, or raise MaxTargets");
    return NULL;
  }

  watched = calloc(1, sizeof(*watched) + contention->settings.window *
                                             sizeof(*watched->window));
  if (!watched || array_reserve(&contention->targets, 1) < 0 ||
      map_put(&contention->by_key, key, watched) < 0) {
    free(watched);
    return NULL;
  }
  text_format(watched->name, sizeof(watched->name), "%s", name);
  watched->key = key;
  watched->history.window = watched->window;
  contention->targets.items[contention->targets.count++] = watched;
  return watched;
}

struct finding *add_finding(struct contention *contention,
                            const struct watched_target *watched,
                            enum signal signal, enum finding_kind kind,
                            uint64_t began) {
  struct finding finding = {.kind = kind,
                            .signal = signal,
                            .intervals = began ? contention->now - began : 0};

  memcpy(finding.victim, watched->name, NAME_SIZE);
  return array_push(&contention->findings, finding) < 0
             ? NULL
             : &contention->findings.items[contention->findings.count - 1];
}

static void take_in(struct contention *contention,
                    const struct snapshot *snapshot) {
  for (size_t at = 0; at < snapshot->values.count;) {
    bool reserved = value_is_reserved(snapshot, &snapshot->values.items[at]);
    struct observation observation;

    observation_next(snapshot, &at, &contention->inputs, &observation);
    if (reserved || !observation_matters(&observation, &contention->settings))
      continue;

    struct watched_target *watched =
        watched_target_named(contention, observation.target);
    if (!watched || watched->seen == contention->now)
      continue;
    watched->seen = contention->now;
    history_add(&watched->history, contention->now, snapshot->seconds,
                &observation, watched->began != 0, &contention->settings);
  }
}

/* One that has done nothing for a window is not what slows the victim now. */
static void blame_suspect(struct contention *contention,
                          struct watched_target *victim) {
  struct watched_target *suspect =
      map_get(&contention->by_key, victim->suspect);

  if (!suspect ||
      contention->now - suspect->seen >= contention->settings.window)
    victim->suspect = 0;
  else if (suspect->blame < victim->score)
    suspect->blame = victim->score;
}

static void follow_episodes(struct contention *contention) {
  size_t count = contention->targets.count, at = contention->turn;

  contention->rankings_left = RANKINGS_PER_READ;
  for (size_t i = 0; i < count; i++, at++) {
    at = at < count ? at : 0;
    struct watched_target *watched = contention->targets.items[at];

    if (contention->rankings_left)
      contention->turn = at + 1;
    episode_follow(contention, watched);
    if (watched->suspect)
      blame_suspect(contention, watched);
  }
}

/* A target that is added on the way is a suspect, and has no delays yet. */
static void follow_delays(struct contention *contention,
                          const struct snapshot *snapshot) {
  ARRAY_FOREACH (summary, &snapshot->waits)
    delays_add(contention, snapshot, summary);
  for (size_t i = 0; i < contention->targets.count; i++)
    if (contention->targets.items[i]->delays)
      delays_follow(contention, contention->targets.items[i]);
}

/* The greater, where two signals judged it. NaN if none did. */
static float slowdown_of(const struct contention *contention,
                         const struct watched_target *watched) {
  uint64_t now = contention->now;
  const struct interval *last =
      &watched->window[now % contention->settings.window];
  bool judged = watched->seen == now && last->judgement != NOT_JUDGED;

  return fmaxf(judged ? expf(last->excess) : NAN,
               watched->waits_seen == now ? watched->wait_slowdown : NAN);
}

static void report(struct contention *contention,
                   struct watched_target *watched, struct snapshot *snapshot) {
  const struct series *outputs = contention->outputs;
  float slowdown = slowdown_of(contention, watched);
  bool judged = !isnan(slowdown), blamed = watched->blame > 0;
  bool victim = watched->began || delays_in_episode(watched);

  if (judged || victim || watched->was_victim || blamed || watched->was_blamed)
    snapshot_begin(snapshot, watched->name, strlen(watched->name) + 1);
  if (judged)
    snapshot_add(snapshot, &outputs[OUT_SLOWDOWN], NO_DOMAIN, slowdown);
  if (victim || watched->was_victim)
    snapshot_add(snapshot, &outputs[OUT_VICTIM], NO_DOMAIN, victim);
  if (blamed || watched->was_blamed)
    snapshot_add(snapshot, &outputs[OUT_SUSPECT], NO_DOMAIN, watched->blame);
  watched->was_victim = victim;
  watched->was_blamed = blamed;
  watched->blame = 0;
}

static bool is_stale(const struct contention *contention,
                     const struct watched_target *watched, bool crowded) {
  bool worth_keeping = watched->history.baselines[LEVEL].ready && !crowded;

  return !watched->was_victim && !watched->was_blamed && !watched->delays &&
         contention->now - MAX(watched->seen, watched->waits_seen) >=
             (worth_keeping ? FORGET_AFTER : contention->settings.window);
}

static void report_and_forget(struct contention *contention,
                              struct snapshot *snapshot) {
  bool crowded = 4 * contention->targets.count > 3 * contention->max_watched;
  size_t kept = 0;

  ARRAY_FOREACH (watched, &contention->targets) {
    report(contention, *watched, snapshot);
    if (is_stale(contention, *watched, crowded)) {
      map_remove(&contention->by_key, (*watched)->key);
      free(*watched);
    } else {
      contention->targets.items[kept++] = *watched;
    }
  }
  contention->targets.count = kept;
}

/* Where the values of the last target, which is _self, begin. */
static size_t last_target(const struct snapshot *snapshot) {
  const struct value *values = snapshot->values.items;
  size_t at = snapshot->values.count - 1;

  while (at > 0 && values[at - 1].target == values[at].target)
    at--;
  return at;
}

static void check_signal(struct contention *contention,
                         const struct snapshot *snapshot) {
  static const enum input availability[NR_SIGNALS] = {
      [SIGNAL_SCHED] = IN_HAS_SCHED,
      [SIGNAL_CPI] = IN_HAS_CORE,
      [SIGNAL_PRESSURE] = IN_HAS_PRESSURE};
  const struct contention_settings *settings = &contention->settings;
  size_t at = last_target(snapshot);
  struct observation self;

  observation_next(snapshot, &at, &contention->inputs, &self);
  if (!(self.inputs[availability[settings->signal]] > 0) &&
      !settings->also_sched)
    log_message(LOG_WARNING,
                "contention: nothing will be found, as the group \"%s\" is "
                "not available here; try another Signal",
                settings->signal == SIGNAL_CPI ? "core"
                                               : signal_name(settings->signal));
  contention->started = true;
}

void contention_read(struct contention *contention, struct snapshot *snapshot) {
  contention->findings.count = 0;
  /* Targets that are missing for want of memory would pass for idle. */
  if (snapshot->incomplete || snapshot->values.count == 0)
    return;
  if (!contention->started)
    check_signal(contention, snapshot);
  if (snapshot->seconds <= 0)
    return;

  contention->now++;
  if (contention->settings.signal == SIGNAL_SCHED ||
      contention->settings.also_sched)
    follow_delays(contention, snapshot);
  if (contention->settings.signal != SIGNAL_SCHED) {
    take_in(contention, snapshot);
    follow_episodes(contention);
  }
  report_and_forget(contention, snapshot);
}

const struct finding *contention_findings(const struct contention *contention,
                                          size_t *ret_count) {
  *ret_count = contention->findings.count;
  return contention->findings.items;
}

int contention_new(const struct contention_settings *settings,
                   size_t max_targets, get_roster_t *get_roster, void *data,
                   struct contention **ret) {
  struct contention *contention = malloc(sizeof(*contention));
  if (!contention)
    return -ENOMEM;

  *contention = (struct contention){
      .settings = *settings,
      .max_watched = MIN(max_targets, MOST_TARGETS) * WATCHED_PER_TARGET,
      .get_roster = get_roster,
      .data = data,
      .outputs = {
          [OUT_SLOWDOWN] = {.type = SERIES_GAUGE,
                            .label = "contention-slowdown"},
          [OUT_VICTIM] = {.type = SERIES_GAUGE, .label = CONTENTION_VICTIM},
          [OUT_SUSPECT] = {.type = SERIES_GAUGE,
                           .label = "contention-suspect"}}};
  *ret = contention;
  return 0;
}

void contention_free(struct contention *contention) {
  if (!contention)
    return;
  ARRAY_FOREACH (watched, &contention->targets) {
    free((*watched)->delays);
    free(*watched);
  }
  free(contention->targets.items);
  free(contention->candidates.items);
  free(contention->findings.items);
  map_done(&contention->by_key);
  map_done(&contention->inputs.all);
  roster_done(&contention->roster);
  free(contention);
}
