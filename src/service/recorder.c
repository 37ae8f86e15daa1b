// SPDX-License-Identifier: MIT
#include "service/recorder.h"

#include "base/thread.h"
#include "history/archive.h"
#include "sampler/extract.h"
#include "service/complaints.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

/* Without a history, windows are taken this often, so that they stay small. */
#define TAKE_INTERVAL (2 * NS_PER_SECOND)
/*
 * Each flush writes a file for every busy target, so a flush waits until then.
 */
#define SHORTEST_WINDOW NS_PER_SECOND

/*
 * It belongs to the recorder's thread from its submission until `done` is set.
 */
struct recording {
  LIST_ENTRY(recording) link;
  const char *target; /* NULL if it only asks for a flush */
  uint64_t length;
  int done; /* an eventfd */
  atomic_bool is_cancelled;

  uint64_t end;        /* 0 until it has begun */
  struct roster known; /* its target, with each cgroup that it has had */
  struct extract extract;
  int status;
  struct error error;
};

LIST_HEAD(recordings, recording);

struct recorder {
  struct recorder_setup setup;
  pthread_t thread;
  bool has_thread;
  int wake; /* an eventfd */
  atomic_bool targets_changed;

  pthread_mutex_t lock; /* around these two */
  struct recordings submitted;
  bool is_stopping;

  /* The thread's own. */
  struct sampler *sampler;
  struct recordings running;
  struct batch batch;
  uint64_t next_take, last_store;
  struct complaints complaints;
};

static bool is_self(const struct recording *recording) {
  return strcmp(recording->target, NAME_SELF) == 0;
}

/* In the recorder's thread */

static void finish(struct recording *recording) {
  LIST_REMOVE(recording, link);
  roster_done(&recording->known);
  eventfd_write(recording->done, 1);
}

static void fail_all(struct recorder *recorder, int status,
                     const struct error *error) {
  struct recording *recording;

  LIST_FOREACH (recording, &recorder->running, link) {
    recording->status = status;
    recording->error = *error;
  }
  if (recorder->setup.keeper &&
      complaints_allow(&recorder->complaints, status, error->text))
    log_message(LOG_ERR, "the profile history has a gap: %s", error->text);
}

/* A cgroup stays in the scope until its last samples have been given out. */
static int list_scope(struct recorder *recorder, struct scope *scope,
                      strings_t *cgroups) {
  const struct recorder_setup *setup = &recorder->setup;
  struct recording *recording;
  int status = 0;

  LIST_FOREACH (recording, &recorder->running, link) {
    if (recording->target && is_self(recording))
      scope->pid = setup->self;
    else if (recording->target && status == 0)
      status =
          registry_copy(setup->registry, recording->target, &recording->known);
    if (status == 0)
      status = roster_paths(&recording->known, cgroups);
  }
  if (status < 0 || !setup->keeper)
    return status;
  scope->pid = setup->self;
  status = registry_copy(setup->registry, NULL, &recorder->batch.targets);
  return status < 0 ? status : roster_paths(&recorder->batch.targets, cgroups);
}

static void drop_sampler(struct recorder *recorder) {
  sampler_free(recorder->sampler);
  recorder->sampler = NULL;
}

static int start_sampler(struct recorder *recorder, const struct scope *scope,
                         struct error *error) {
  int status =
      sampler_new(recorder->setup.host, scope, &recorder->setup.sampling,
                  &recorder->sampler, error);

  if (status == 0 &&
      (status = sampler_run_in_background(recorder->sampler, error)) < 0)
    drop_sampler(recorder);
  return status;
}

/* Starts, changes or ends the sampler, to fit what is wanted now. */
static void aim(struct recorder *recorder) {
  strings_t cgroups = {0};
  struct scope scope = {.cgroups = &cgroups};
  struct error error;
  int status = list_scope(recorder, &scope, &cgroups);

  if (status < 0)
    fail_errno(&error, status);
  else if (!recorder->setup.keeper && LIST_EMPTY(&recorder->running))
    drop_sampler(recorder);
  else if (recorder->sampler)
    status = sampler_set_scope(recorder->sampler, &scope, &error);
  else
    status = start_sampler(recorder, &scope, &error);
  if (status < 0)
    fail_all(recorder, status, &error);
  strings_done(&cgroups);
}

static void give_out(struct recorder *recorder, const struct window *window) {
  struct recording *recording;

  LIST_FOREACH (recording, &recorder->running, link) {
    if (!recording->end || recording->status < 0 || !recording->target)
      continue;

    struct choice choice = {.targets = recording->known.entries.items,
                            .nr_targets = recording->known.entries.count,
                            .process = is_self(recording) ? NAME_SELF : NULL};
    if (extract_add(&recording->extract, window, &choice) < 0)
      recording->status = fail_errno(&recording->error, -ENOMEM);
  }
}

/* Returns false if the window is lost. */
static bool take_window(struct recorder *recorder) {
  struct window *window = NULL;
  struct error error;

  if (!recorder->sampler)
    return false;

  int status = sampler_take(recorder->sampler, &window, &error);
  if (status < 0) {
    fail_all(recorder, status, &error);
    return false;
  }
  give_out(recorder, window);
  if (recorder->setup.keeper &&
      array_push(&recorder->batch.windows, window) == 0)
    return true;
  window_free(window);
  return false;
}

static uint64_t time_of_next_take(const struct recorder *recorder) {
  uint64_t period = HISTORY_WINDOW_MS * NS_PER_MS;

  return clock_now() + (recorder->setup.keeper ? period - clock_date() % period
                                               : TAKE_INTERVAL);
}

/* Returns whether it is to stop. */
static bool accept_submitted(struct recorder *recorder) {
  pthread_mutex_lock(&recorder->lock);
  for (struct recording *next; (next = LIST_FIRST(&recorder->submitted));) {
    LIST_REMOVE(next, link);
    LIST_INSERT_HEAD(&recorder->running, next, link);
  }

  bool is_stopping = recorder->is_stopping;
  pthread_mutex_unlock(&recorder->lock);
  return is_stopping;
}

static bool is_over(const struct recording *recording, uint64_t now) {
  return recording->status < 0 || (recording->end && recording->end <= now);
}

/* Returns whether there was any. */
static bool finish_those_over(struct recorder *recorder, uint64_t now) {
  bool found = false;

  for (struct recording *recording = LIST_FIRST(&recorder->running), *next;
       recording; recording = next) {
    next = LIST_NEXT(recording, link);
    if (is_over(recording, now)) {
      finish(recording);
      found = true;
    }
  }
  return found;
}

/* What a turn must do. */
struct duties {
  bool aim, has_newcomer;
  bool take;  /* a recording begins or ends, and so does a window */
  bool store; /* a window of the history ends */
};

static struct duties find_duties(struct recorder *recorder, uint64_t now,
                                 bool is_stopping) {
  struct duties duties = {
      .aim = atomic_exchange(&recorder->targets_changed, false),
      .store = is_stopping || now >= recorder->next_take};
  struct recording *recording;

  LIST_FOREACH (recording, &recorder->running, link) {
    if (is_stopping || recording->is_cancelled)
      recording->status =
          fail(&recording->error, ECANCELED, "the recording was cancelled");
    duties.has_newcomer |= !recording->end;
    if (recording->end && recorder->sampler &&
        sampler_has_backed_off(recorder->sampler))
      recording->end = now;
    if (!recording->target && !recording->end)
      recording->end = MAX(now, recorder->last_store + SHORTEST_WINDOW);
    duties.take |= !recording->end || recording->end <= now;
    duties.store |= !recording->target && recording->end <= now;
  }
  duties.aim |= duties.has_newcomer;
  duties.take |= duties.store;
  return duties;
}

/* Returns when the next turn is due. */
static uint64_t take_turn(struct recorder *recorder, bool is_stopping) {
  uint64_t now = clock_now();
  struct duties duties = find_duties(recorder, now, is_stopping);
  struct recording *recording;

  if (duties.aim && !is_stopping)
    aim(recorder);

  /* A tracker's first window has the waits that were already under way. */
  uint64_t cut = clock_now();
  if (type_is_tracked(recorder->setup.sampling.type) && duties.has_newcomer)
    duties.take = false;
  if (duties.take && !take_window(recorder))
    duties.store = true;
  if (duties.store) {
    if (recorder->setup.keeper)
      keeper_add(recorder->setup.keeper, &recorder->batch);
    recorder->last_store = now;
    recorder->next_take = time_of_next_take(recorder);
  }
  if ((finish_those_over(recorder, now) ||
       (duties.store && recorder->setup.keeper)) &&
      !is_stopping) {
    aim(recorder);
    finish_those_over(recorder, now);
  }

  uint64_t due = recorder->sampler || recorder->setup.keeper
                     ? recorder->next_take
                     : UINT64_MAX;
  LIST_FOREACH (recording, &recorder->running, link) {
    if (!recording->end)
      recording->end = cut + recording->length;
    due = MIN(due, recording->end);
  }
  return due;
}

static void *run(void *data) {
  struct recorder *recorder = data;
  struct pollfd woken = {.fd = recorder->wake, .events = POLLIN};

  for (bool is_stopping = false; !is_stopping;) {
    is_stopping = accept_submitted(recorder);

    uint64_t due = take_turn(recorder, is_stopping), now = clock_now();
    struct timespec timeout = clock_timespec(due - MIN(now, due));
    if (!is_stopping && ppoll(&woken, 1, &timeout, NULL) > 0)
      eventfd_read(recorder->wake, &(eventfd_t){0});
  }
  drop_sampler(recorder);
  batch_done(&recorder->batch);
  return NULL;
}

/* In other threads */

static int submit(struct recorder *recorder, struct recording *recording,
                  int cancel) {
  struct pollfd fds[] = {
      {.fd = recording->done = eventfd(0, EFD_CLOEXEC), .events = POLLIN},
      {.fd = cancel, .events = POLLIN}};

  if (recording->done < 0)
    return fail_errno(&recording->error, -errno);
  pthread_mutex_lock(&recorder->lock);

  bool is_taken = !recorder->is_stopping;
  if (is_taken)
    LIST_INSERT_HEAD(&recorder->submitted, recording, link);
  pthread_mutex_unlock(&recorder->lock);
  while (is_taken && !fds[0].revents) {
    eventfd_write(recorder->wake, 1);
    poll(fds, recording->is_cancelled ? 1 : COUNT_OF(fds), -1);
    recording->is_cancelled = fds[1].revents;
  }
  eventfd_read(is_taken ? recording->done : -1, &(eventfd_t){0});
  close(recording->done);
  return is_taken ? recording->status
                  : fail(&recording->error, ECANCELED, "the service is ending");
}

int recorder_record(struct recorder *recorder, const char *target,
                    uint64_t nanoseconds, int cancel, struct profile **ret,
                    struct error *error) {
  struct recording recording = {.target = target, .length = nanoseconds};
  int status = submit(recorder, &recording, cancel);

  if (status < 0)
    *error = recording.error;
  else if (!recording.extract.profile)
    status = fail(error, EIO, "the sampler could not be started");
  else if ((status = extract_finish(&recording.extract, true, ret)) < 0)
    fail_errno(error, status);
  extract_done(&recording.extract);
  return status;
}

void recorder_flush(struct recorder *recorder) {
  /* A keeper that is behind must not be given still more. */
  if (!recorder->setup.keeper || !keeper_wait(recorder->setup.keeper))
    return;
  submit(recorder, &(struct recording){0}, -1);
  keeper_wait(recorder->setup.keeper);
}

void recorder_follow_targets(struct recorder *recorder) {
  recorder->targets_changed = true;
  eventfd_write(recorder->wake, 1);
}

int recorder_new(const struct recorder_setup *setup, struct recorder **ret,
                 struct error *error) {
  struct recorder *recorder = malloc(sizeof(*recorder));

  if (!recorder)
    return fail_errno(error, -ENOMEM);
  *recorder = (struct recorder){.setup = *setup,
                                .wake = eventfd(0, EFD_CLOEXEC),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .complaints = COMPLAINTS_INITIALIZER};

  int status = recorder->wake < 0 ? fail_errno(error, -errno)
                                  : thread_start("cgperf record", run, recorder,
                                                 &recorder->thread, error);
  if (status < 0) {
    recorder_free(recorder);
    return status;
  }
  recorder->has_thread = true;
  recorder_flush(recorder);
  *ret = recorder;
  return 0;
}

void recorder_stop(struct recorder *recorder) {
  if (!recorder || !recorder->has_thread)
    return;
  pthread_mutex_lock(&recorder->lock);
  recorder->is_stopping = true;
  pthread_mutex_unlock(&recorder->lock);
  eventfd_write(recorder->wake, 1);
  pthread_join(recorder->thread, NULL);
  recorder->has_thread = false;
}

void recorder_free(struct recorder *recorder) {
  recorder_stop(recorder);
  if (recorder && recorder->wake >= 0)
    close(recorder->wake);
  free(recorder);
}
