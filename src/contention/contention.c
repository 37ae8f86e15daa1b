// SPDX-License-Identifier: MIT
#include "contention/internal.h"

#include "base/text.h"

#include <string.h>

/* A ranking looks at every target, so many victims take turns. */
#define RANKINGS_PER_READ 8

/* Room for those that are gone or idle, whose baselines are still of use. */
#define SUBJECTS_PER_TARGET 2
#define FORGET_AFTER 8640 /* intervals: a day at collectd's default */

/* FNV-1a; never 0. */
static uint64_t key_of(const char *name) {
  uint64_t hash = UINT64_C(0xcbf29ce484222325);

  for (; *name; name++)
    hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
  return hash | 1;
}

static struct subject *subject_of(struct contention *contention,
                                  const char *name) {
  uint64_t key = key_of(name);
  struct subject *subject = map_get(&contention->by_key, key);

  if (subject)
    return strcmp(subject->name, name) == 0 ? subject : NULL;
  if (contention->subjects.count >= contention->max_subjects) {
    log_once(&contention->said_full, LOG_WARNING,
             "contention: targets come and go so fast that some are not "
             "analysed; merge them with Name, or raise MaxTargets");
    return NULL;
  }

  subject = calloc(1, sizeof(*subject) + contention->settings.window *
                                             sizeof(*subject->window));
  if (!subject || array_reserve(&contention->subjects, 1) < 0 ||
      map_put(&contention->by_key, key, subject) < 0) {
    free(subject);
    return NULL;
  }
  text_format(subject->name, sizeof(subject->name), "%s", name);
  subject->key = key;
  subject->history.window = subject->window;
  contention->subjects.items[contention->subjects.count++] = subject;
  return subject;
}

static void take_in(struct contention *contention,
                    const struct snapshot *snapshot) {
  for (size_t at = 0; at < snapshot->values.count;) {
    bool reserved = value_is_reserved(snapshot, &snapshot->values.items[at]);
    struct observation observation;

    observation_next(snapshot, &at, &contention->inputs, &observation);
    if (reserved || !observation_matters(&observation, &contention->settings))
      continue;

    struct subject *subject = subject_of(contention, observation.target);
    if (!subject || subject->seen == contention->now)
      continue;
    subject->seen = contention->now;
    history_add(&subject->history, contention->now, snapshot->seconds,
                &observation, subject->began != 0, &contention->settings);
  }
}

/* One that has done nothing for a window is not what slows the victim now. */
static void blame_suspect(struct contention *contention,
                          struct subject *victim) {
  struct subject *suspect = map_get(&contention->by_key, victim->suspect);

  if (!suspect ||
      contention->now - suspect->seen >= contention->settings.window)
    victim->suspect = 0;
  else if (suspect->blame < victim->score)
    suspect->blame = victim->score;
}

static void follow_episodes(struct contention *contention) {
  size_t count = contention->subjects.count, at = contention->turn;

  contention->rankings_left = RANKINGS_PER_READ;
  for (size_t i = 0; i < count; i++, at++) {
    at = at < count ? at : 0;
    struct subject *subject = contention->subjects.items[at];

    if (contention->rankings_left)
      contention->turn = at + 1;
    episode_follow(contention, subject);
    if (subject->suspect)
      blame_suspect(contention, subject);
  }
}

static void report(struct contention *contention, struct subject *subject,
                   struct snapshot *snapshot) {
  const struct series *outputs = contention->outputs;
  const struct interval *last =
      &subject->window[contention->now % contention->settings.window];
  bool judged =
      subject->seen == contention->now && last->judgement != NOT_JUDGED;
  bool victim = subject->began, blamed = subject->blame > 0;

  if (judged || victim || subject->was_victim || blamed || subject->was_blamed)
    snapshot_begin(snapshot, subject->name, strlen(subject->name) + 1);
  if (judged)
    snapshot_add(snapshot, &outputs[OUT_SLOWDOWN], NO_DOMAIN,
                 expf(last->excess));
  if (victim || subject->was_victim)
    snapshot_add(snapshot, &outputs[OUT_VICTIM], NO_DOMAIN, victim);
  if (blamed || subject->was_blamed)
    snapshot_add(snapshot, &outputs[OUT_SUSPECT], NO_DOMAIN, subject->blame);
  subject->was_victim = victim;
  subject->was_blamed = blamed;
  subject->blame = 0;
}

static bool is_stale(const struct contention *contention,
                     const struct subject *subject, bool crowded) {
  bool worth_keeping = subject->history.baselines[LEVEL].ready && !crowded;

  return !subject->was_victim && !subject->was_blamed &&
         contention->now - subject->seen >=
             (worth_keeping ? FORGET_AFTER : contention->settings.window);
}

static void report_and_forget(struct contention *contention,
                              struct snapshot *snapshot) {
  bool crowded = 4 * contention->subjects.count > 3 * contention->max_subjects;
  size_t kept = 0;

  ARRAY_FOREACH (subject, &contention->subjects) {
    report(contention, *subject, snapshot);
    if (is_stale(contention, *subject, crowded)) {
      map_remove(&contention->by_key, (*subject)->key);
      free(*subject);
    } else {
      contention->subjects.items[kept++] = *subject;
    }
  }
  contention->subjects.count = kept;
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
  bool by_cpi = contention->settings.signal == SIGNAL_CPI;
  size_t at = last_target(snapshot);
  struct observation self;

  observation_next(snapshot, &at, &contention->inputs, &self);
  if (!(self.inputs[by_cpi ? IN_HAS_CORE : IN_HAS_PRESSURE] > 0))
    log_message(LOG_WARNING,
                "contention: nothing will be found, as the group \"%s\" is "
                "not available here; try another Signal",
                by_cpi ? "core" : "pressure");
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
  take_in(contention, snapshot);
  follow_episodes(contention);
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
      .max_subjects = SUBJECTS_PER_TARGET * max_targets,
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
  ARRAY_FOREACH (subject, &contention->subjects)
    free(*subject);
  free(contention->subjects.items);
  free(contention->candidates.items);
  free(contention->findings.items);
  map_done(&contention->by_key);
  map_done(&contention->inputs.all);
  roster_done(&contention->roster);
  free(contention);
}
