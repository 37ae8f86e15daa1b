// SPDX-License-Identifier: MIT
#include "service/warnings.h"

#include "base/text.h"
#include "base/thread.h"
#include "history/excerpt.h"
#include "profile/draft.h"
#include "profile/save.h"
#include "service/complaints.h"
#include "service/diagnosis.h"
#include "service/store.h"
#include "why/print.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

struct slot {
  struct warnings *warnings;
  pthread_t thread;
  bool has_thread;
  atomic_bool is_running;
  char target[NAME_SIZE];
  char *why; /* the diagnosis, or NULL */
};

struct cooling {
  char target[NAME_SIZE];
  uint64_t until;
};

struct warnings {
  const struct profile_settings *settings;
  const struct recorder_setup *setup;
  struct recorder *recorder;
  int stop;
  on_recorded_t *on_recorded;
  struct complaints complaints;
  ARRAY(struct cooling) cooling;
  struct slot slots[PROFILE_MAX_RECORDINGS];
};

/* The texts name targets and files, so the errno stands for the cause. */
static void complain(struct warnings *warnings, const char *target, int status,
                     const struct error *error) {
  if (complaints_allow(&warnings->complaints, status, NULL))
    log_message(LOG_WARNING, "%s was not recorded: %s", target, error->text);
}

/* In a recording's thread */

/* Replaces the recording by one that begins earlier, if the history has that.
 */
static void reach_back(const struct warnings *warnings, const char *target,
                       struct profile **profile) {
  int64_t began = (*profile)->time / (int64_t)NS_PER_MS, recorded;
  struct excerpt excerpt = {
      .wanted = {began - MINUTES_BEFORE_WARNING * MINUTE_MS, date_ms()}};
  struct profile *longer = NULL;
  struct history_dir history;
  struct error error;

  recorder_flush(warnings->recorder);
  if (history_open(&history, warnings->settings->directory, &error) == 0 &&
      excerpt_read(&excerpt, &history, target, &error) == 0 &&
      excerpt_merge(&excerpt, &longer, &recorded, &error) == 0 &&
      profile_total(longer, 0) >= profile_total(*profile, 0)) {
    profile_free(*profile);
    *profile = longer;
  } else {
    profile_free(longer);
    profile_comment(*profile,
                    "the history lacks the minutes before the warning");
  }
  profile_comment(*profile, "the warning came at %s",
                  time_describe(began).text);
  excerpt_done(&excerpt);
  history_close(&history);
}

/* The two files together must fit MaxDirectorySize. */
static int save_file(const struct warnings *warnings,
                     const struct profile *profile, enum profile_format format,
                     const char *title, const char *path, struct error *error) {
  char *bytes = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&bytes, &size);

  if (!out)
    return fail_errno(error, -ENOMEM);

  int status = profile_write(profile, format, title, out, error);
  fclose(out);
  if (status == 0 && size > warnings->settings->max_directory_mib * MIB / 2)
    status =
        fail(error, EFBIG, "%s would take over half of MaxDirectorySize", path);
  if (status == 0)
    status = draft_save(path, bytes, size, error);
  free(bytes);
  return status;
}

/* It runs beside the recording, so that both are of the same seconds. */
static void *find_out_why(void *data) {
  struct slot *slot = data;
  struct warnings *warnings = slot->warnings;
  struct evidence *evidence = NULL;
  struct error error;
  int status = diagnosis_gather(
      warnings->settings, warnings->setup, slot->target,
      MIN(WHY_DEFAULT_SECONDS, warnings->settings->record_seconds),
      warnings->stop, &evidence, &error);

  if (status == 0)
    slot->why = why_text(evidence);
  else if (status != -ECANCELED &&
           asprintf(&slot->why, "There is no diagnosis: %s.\n", error.text) < 0)
    slot->why = NULL;
  free(evidence);
  return NULL;
}

static int save(const struct slot *slot, const struct profile *profile,
                struct stamp stamp, struct error *error) {
  const struct warnings *warnings = slot->warnings;
  const char *directory = warnings->settings->directory, *target = slot->target;
  char title[NAME_SIZE + 32];
  struct recorded files;

  if (mkdir(directory, 0750) < 0 && errno != EEXIST)
    return fail(error, errno, "cannot make %s: %s", directory, strerror(errno));
  if (!store_path(directory, target, stamp.text, STORE_PPROF, files.pprof) ||
      !store_path(directory, target, stamp.text, STORE_SVG, files.svg) ||
      !store_path(directory, target, stamp.text, STORE_WHY, files.why))
    return fail_errno(error, -ENAMETOOLONG);
  text_format(title, sizeof(title), "CPU time of %s", target);

  int status =
      save_file(warnings, profile, PROFILE_SVG, title, files.svg, error);
  if (status < 0 || !slot->why ||
      draft_save(files.why, slot->why, strlen(slot->why), error) < 0)
    *files.why = '\0';
  if (status == 0)
    status =
        save_file(warnings, profile, PROFILE_PPROF, title, files.pprof, error);

  int pruned =
      store_prune(directory, warnings->settings->max_directory_mib * MIB,
                  target, stamp.text);
  if (pruned < 0)
    log_message(LOG_WARNING, "cannot delete old recordings in %s: %s",
                directory, strerror(-pruned));
  if (status == 0)
    warnings->on_recorded(target, &files);
  return status;
}

static void *record(void *data) {
  struct slot *slot = data;
  struct warnings *warnings = slot->warnings;
  struct stamp stamp = stamp_of(time(NULL));
  struct profile *profile = NULL;
  struct error error;
  pthread_t asker;
  bool asks =
      thread_start("cgperf why", find_out_why, slot, &asker, &error) == 0;
  int status = recorder_record(
      warnings->recorder, slot->target,
      warnings->settings->record_seconds * NS_PER_SECOND, -1, &profile, &error);

  if (status == 0 && warnings->settings->continuous)
    reach_back(warnings, slot->target, &profile);
  if (asks)
    pthread_join(asker, NULL);
  if (status == 0)
    status = save(slot, profile, stamp, &error);
  if (status < 0 && status != -ECANCELED)
    complain(warnings, slot->target, status, &error);
  profile_free(profile);
  free(slot->why);
  slot->why = NULL;
  slot->is_running = false;
  return NULL;
}

/* In the caller's thread */

/* It also drops those that have cooled down. */
static bool is_too_soon(struct warnings *warnings, const char *target) {
  uint64_t now = clock_now();
  bool found = false;
  size_t kept = 0;

  ARRAY_FOREACH (cooling, &warnings->cooling) {
    if (cooling->until > now) {
      found |= strcmp(cooling->target, target) == 0;
      warnings->cooling.items[kept++] = *cooling;
    }
  }
  warnings->cooling.count = kept;
  for (size_t i = 0; i < COUNT_OF(warnings->slots); i++)
    found |= warnings->slots[i].is_running &&
             strcmp(warnings->slots[i].target, target) == 0;
  return found;
}

static int start(struct warnings *warnings, const char *target,
                 struct error *error) {
  const struct profile_settings *settings = warnings->settings;
  struct cooling cooling = {.until = clock_now() +
                                     settings->cool_down * NS_PER_SECOND};
  struct slot *slot = NULL;

  for (size_t i = 0; i < settings->max_recordings; i++)
    if (!warnings->slots[i].is_running)
      slot = &warnings->slots[i];
  if (!slot)
    return fail(error, EBUSY, "MaxRecordings are running already");
  if (array_reserve(&warnings->cooling, 1) < 0)
    return fail_errno(error, -ENOMEM);
  if (slot->has_thread)
    pthread_join(slot->thread, NULL);
  slot->warnings = warnings;
  slot->is_running = true;
  text_format(slot->target, NAME_SIZE, "%s", target);
  memcpy(cooling.target, slot->target, NAME_SIZE);

  int status =
      thread_start("cgperf warning", record, slot, &slot->thread, error);
  slot->has_thread = status == 0;
  if (status < 0)
    slot->is_running = false;
  else
    warnings->cooling.items[warnings->cooling.count++] = cooling;
  return status;
}

/* Only targets cool down, so made-up names cannot fill the list. */
void warnings_record(struct warnings *warnings, const char *target) {
  struct error error;

  if (is_too_soon(warnings, target))
    return;

  int status = registry_require(warnings->setup->registry, target, &error);
  if (status == 0)
    status = start(warnings, target, &error);
  if (status < 0)
    complain(warnings, target, status, &error);
}

struct warnings *warnings_new(const struct profile_settings *settings,
                              const struct recorder_setup *setup,
                              struct recorder *recorder, int stop,
                              on_recorded_t *on_recorded) {
  struct warnings *warnings = malloc(sizeof(*warnings));

  if (warnings)
    *warnings = (struct warnings){
        settings, setup,       recorder,
        stop,     on_recorded, .complaints = COMPLAINTS_INITIALIZER};
  return warnings;
}

void warnings_free(struct warnings *warnings) {
  if (!warnings)
    return;
  for (size_t i = 0; i < COUNT_OF(warnings->slots); i++)
    if (warnings->slots[i].has_thread)
      pthread_join(warnings->slots[i].thread, NULL);
  free(warnings->cooling.items);
  free(warnings);
}
