// SPDX-License-Identifier: MIT
#include "endpoint/trigger.h"

#include "base/clock.h"
#include "base/text.h"
#include "endpoint/store.h"

#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A storm of notifications must not become a storm in the log. */
#define COMPLAINT_PAUSE (60 * NS_PER_SECOND)

struct slot {
  struct trigger *trigger;
  pthread_t thread;
  enum { EMPTY, RUNNING, ENDED } state;
  char target[NAME_SIZE];
};

struct cooling {
  char target[NAME_SIZE];
  uint64_t until;
};

struct trigger {
  const struct recorder *recorder;
  on_recorded_t *on_recorded;

  pthread_mutex_t lock;
  ARRAY(struct cooling) cooling;
  uint64_t quiet_until;
  struct slot slots[PROFILE_MAX_RECORDINGS];
};

/* Called without the lock: a log plugin may take its time. */
static void complain(struct trigger *trigger, const char *target,
                     const char *why) {
  uint64_t now = clock_now();

  pthread_mutex_lock(&trigger->lock);
  bool quiet = now < trigger->quiet_until;
  if (!quiet)
    trigger->quiet_until = now + COMPLAINT_PAUSE;
  pthread_mutex_unlock(&trigger->lock);
  if (!quiet)
    log_message(LOG_WARNING, "%s was not recorded: %s", target, why);
}

/* Moves the files to their places, and makes room for them. */
static int keep(const struct recording *recording, const char *target,
                time_t began, uint64_t budget, char (*ret)[PATH_MAX],
                struct error *error) {
  const char *directory = recording->parent;

  for (enum recording_format f = 0; f < NR_FORMATS; f++) {
    if (!store_path(directory, target, began, f, ret[f]))
      return fail_errno(error, -ENAMETOOLONG);
    if (rename(recording->files[f], ret[f]) < 0)
      return fail(error, errno, "cannot make %s: %s", ret[f], strerror(errno));
  }

  int status = store_prune(directory, budget, target, began);
  if (status < 0)
    log_message(LOG_WARNING, "cannot delete old recordings in %s: %s",
                directory, strerror(-status));
  return 0;
}

static int record(struct trigger *trigger, const char *target,
                  struct error *error) {
  const struct profile_settings *settings = trigger->recorder->settings;
  uint64_t budget = settings->max_directory_mib * MIB;
  uint64_t share = budget / NR_FORMATS;
  struct order order = {
      .type = "cpu",
      .seconds = settings->record_seconds,
      .formats = {[FORMAT_PPROF] = true, [FORMAT_SVG] = true}};
  struct recording recording = {.parent = settings->directory,
                                .max_file_size = share < RECORDING_MAX_FILE_SIZE
                                                     ? share
                                                     : RECORDING_MAX_FILE_SIZE,
                                .client = -1};
  char paths[NR_FORMATS][PATH_MAX];
  time_t began = time(NULL);

  if (mkdir(settings->directory, 0750) < 0 && errno != EEXIST)
    return fail(error, errno, "cannot make %s: %s", settings->directory,
                strerror(errno));
  text_format(order.target, sizeof(order.target), "%s", target);
  int status = recording_make(&recording, trigger->recorder, &order, error);
  if (status == 0)
    status = keep(&recording, target, began, budget, paths, error);
  recording_done(&recording);
  if (status == 0)
    trigger->on_recorded(trigger->recorder->data, target, paths[FORMAT_PPROF],
                         paths[FORMAT_SVG]);
  return status;
}

/* Drops those that have cooled down, and `also` if it is not NULL. */
static void stop_cooling(struct trigger *trigger, const char *also) {
  uint64_t now = clock_now();
  size_t kept = 0;

  ARRAY_FOREACH (cooling, &trigger->cooling)
    if (cooling->until > now && (!also || strcmp(cooling->target, also) != 0))
      trigger->cooling.items[kept++] = *cooling;
  trigger->cooling.count = kept;
}

static void *run(void *data) {
  struct slot *slot = data;
  struct trigger *trigger = slot->trigger;
  struct error error;

  pthread_setname_np(pthread_self(), "cgperf record");
  int status = record(trigger, slot->target, &error);
  if (status < 0 && status != -ECANCELED)
    complain(trigger, slot->target, error.text);

  pthread_mutex_lock(&trigger->lock);
  /* Only targets cool down, so made-up names cannot fill the list. */
  if (status == -ESRCH)
    stop_cooling(trigger, slot->target);
  slot->state = ENDED;
  pthread_mutex_unlock(&trigger->lock);
  return NULL;
}

/* With the lock held. Gives -EALREADY if it is too soon for this target. */
static int start(struct trigger *trigger, const char *target) {
  const struct profile_settings *settings = trigger->recorder->settings;
  struct cooling cooling = {.until = clock_now() +
                                     settings->cool_down * NS_PER_SECOND};
  struct slot *slot = NULL;

  stop_cooling(trigger, NULL);
  ARRAY_FOREACH (other, &trigger->cooling)
    if (strcmp(other->target, target) == 0)
      return -EALREADY;
  for (size_t i = 0; i < settings->max_recordings; i++)
    if (trigger->slots[i].state != RUNNING)
      slot = &trigger->slots[i];
    else if (strcmp(trigger->slots[i].target, target) == 0)
      return -EALREADY;
  if (!slot)
    return -EBUSY;
  if (array_reserve(&trigger->cooling, 1) < 0)
    return -ENOMEM;

  if (slot->state == ENDED)
    pthread_join(slot->thread, NULL);
  *slot = (struct slot){.trigger = trigger};
  text_format(slot->target, NAME_SIZE, "%s", target);
  int code = pthread_create(&slot->thread, NULL, run, slot);
  if (code != 0)
    return -code;
  slot->state = RUNNING;
  memcpy(cooling.target, slot->target, NAME_SIZE);
  trigger->cooling.items[trigger->cooling.count++] = cooling;
  return 0;
}

void trigger_pull(struct trigger *trigger, const char *target) {
  if (!text_is_made_of(target, NAME_CHARACTERS) ||
      strlen(target) >= NAME_SIZE ||
      (name_is_reserved(target) && strcmp(target, NAME_SELF) != 0))
    return;

  pthread_mutex_lock(&trigger->lock);
  int status = start(trigger, target);
  pthread_mutex_unlock(&trigger->lock);
  if (status < 0 && status != -EALREADY)
    complain(trigger, target,
             status == -EBUSY ? "MaxRecordings are running already"
                              : strerror(-status));
}

int trigger_new(const struct recorder *recorder, on_recorded_t *on_recorded,
                struct trigger **ret) {
  struct trigger *trigger = malloc(sizeof(*trigger));
  if (!trigger)
    return -ENOMEM;

  *trigger = (struct trigger){.recorder = recorder,
                              .on_recorded = on_recorded,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
  *ret = trigger;
  return 0;
}

void trigger_free(struct trigger *trigger) {
  if (!trigger)
    return;
  for (size_t i = 0; i < COUNT_OF(trigger->slots); i++) {
    pthread_mutex_lock(&trigger->lock);
    bool started = trigger->slots[i].state != EMPTY;
    pthread_mutex_unlock(&trigger->lock);
    if (started)
      pthread_join(trigger->slots[i].thread, NULL);
  }
  free(trigger->cooling.items);
  free(trigger);
}
