// SPDX-License-Identifier: MIT
#include "plugin/supervisor.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "plugin/notifications.h"
#include "plugin/service_process.h"
#include "service/feed.h"
#include "service/messages.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define START_PATIENCE (5 * NS_PER_SECOND)
#define END_PATIENCE_MS 10000
#define MAX_SILENCE (NS_PER_SECOND * 6 * SECONDS_BETWEEN_HEARTBEATS)
#define TURN NS_PER_SECOND
/* The pause before a restart doubles while the service keeps dying young. */
#define FIRST_PAUSE (100 * NS_PER_MS)
#define LONGEST_PAUSE (60 * NS_PER_SECOND)
#define MAX_WARNINGS 256 /* that wait to be sent */

struct supervisor {
  const struct profile_settings *settings;
  struct monitor_access access;
  struct environment environment;
  pthread_t thread;
  int wake; /* an eventfd */
  atomic_bool is_stopping;

  pthread_mutex_t lock; /* around the next five */
  pthread_cond_t has_started;
  bool has_tried; /* the first service is up, or has failed */
  loads_t loads;
  bool has_loads;
  strings_t warnings;

  /* The thread's own. */
  struct service_process process;
  struct target_feed feed;
};

static uint64_t time_now(void) {
  return clock_read(CLOCK_BOOTTIME);
}

/* In other threads */

void supervisor_wake(struct supervisor *supervisor) {
  eventfd_write(supervisor->wake, 1);
}

/* Only the index page shows them. */
void supervisor_tell_loads(struct supervisor *supervisor,
                           const struct snapshot *snapshot) {
  if (supervisor->settings->address.size) {
    pthread_mutex_lock(&supervisor->lock);
    supervisor->has_loads = loads_of(snapshot, &supervisor->loads) == 0;
    pthread_mutex_unlock(&supervisor->lock);
  }
  supervisor_wake(supervisor);
}

void supervisor_tell_warning(struct supervisor *supervisor,
                             const char *target) {
  strings_t *warnings = &supervisor->warnings;
  bool is_new = true;

  if (!supervisor->settings->on_notification ||
      !text_is_made_of(target, NAME_CHARACTERS) ||
      strlen(target) >= NAME_SIZE ||
      (name_is_reserved(target) && strcmp(target, NAME_SELF) != 0))
    return;
  pthread_mutex_lock(&supervisor->lock);
  ARRAY_FOREACH (waiting, warnings)
    is_new &= strcmp(*waiting, target) != 0;
  if (is_new && warnings->count < MAX_WARNINGS)
    strings_add(warnings, target);
  pthread_mutex_unlock(&supervisor->lock);
  supervisor_wake(supervisor);
}

/* In the supervisor's thread */

static void note_attempt(struct supervisor *supervisor) {
  pthread_mutex_lock(&supervisor->lock);
  supervisor->has_tried = true;
  pthread_cond_signal(&supervisor->has_started);
  pthread_mutex_unlock(&supervisor->lock);
}

/*
 * Nothing is added until the service has taken the rest, so one that hangs
 * costs no memory. Returns the ns after which to try again.
 */
static uint64_t put_updates(struct supervisor *supervisor) {
  struct channel *channel = &supervisor->process.channel;
  const struct monitor_access *access = &supervisor->access;

  if (channel_unsent(channel))
    return TURN;
  access->lock(access->data);
  uint64_t pause =
      target_feed_update(&supervisor->feed, access->monitor, channel);
  access->unlock(access->data);
  /*
   * The service wants the targets first, and a warning may be about a new one.
   */
  if (!supervisor->feed.told)
    return pause;

  pthread_mutex_lock(&supervisor->lock);
  if (supervisor->has_loads)
    loads_put(channel, &supervisor->loads);
  supervisor->has_loads = false;
  ARRAY_FOREACH (target, &supervisor->warnings)
    channel_put_text(channel, MESSAGE_WARNING, *target);
  strings_done(&supervisor->warnings);
  pthread_mutex_unlock(&supervisor->lock);
  return pause;
}

static void take_message(struct supervisor *supervisor,
                         const struct message *message) {
  size_t offset = message->type == MESSAGE_LOG ? sizeof(int32_t) : 0;
  const char *text = message_text(message, &offset);

  if (message->type == MESSAGE_ALIVE) {
    note_attempt(supervisor);
  } else if (message->type == MESSAGE_LOG && text) {
    log_message(*(const int32_t *)message->data, "%s", text);
  } else if (message->type == MESSAGE_RECORDED) {
    const char *pprof = message_text(message, &offset);
    const char *svg = message_text(message, &offset);
    const char *why = message_text(message, &offset);

    if (why && strchr(svg, '/'))
      notify_recorded(text, pprof, svg, why);
  }
}

static int take_messages(struct supervisor *supervisor) {
  struct channel *channel = &supervisor->process.channel;
  int ending = channel_receive(channel), status;
  struct message message;

  while ((status = channel_next(channel, &message)) > 0)
    take_message(supervisor, &message);
  return status < 0 ? status : ending;
}

/* Returns 1 if the service has spoken, 0 if not, or -EPIPE if it has ended. */
static int wait_for_service(struct supervisor *supervisor, uint64_t pause) {
  enum { WAKE, CHANNEL, OUTPUT, END };
  struct service_process *process = &supervisor->process;
  struct pollfd fds[] = {
      [WAKE] = {.fd = supervisor->wake, .events = POLLIN},
      [CHANNEL] = {.fd = process->channel.fd,
                   .events = channel_unsent(&process->channel)
                                 ? POLLIN | POLLOUT
                                 : POLLIN},
      [OUTPUT] = {.fd = process->output, .events = POLLIN},
      [END] = {.fd = process->child.pidfd, .events = POLLIN}};
  struct timespec timeout = clock_timespec(MIN(pause, TURN));

  ppoll(fds, COUNT_OF(fds), &timeout, NULL);
  if (fds[WAKE].revents)
    eventfd_read(supervisor->wake, &(eventfd_t){0});
  if (fds[OUTPUT].revents)
    service_process_read_output(process);
  if (fds[CHANNEL].revents & ~POLLOUT)
    return take_messages(supervisor) < 0 ? -EPIPE : 1;
  return fds[END].revents ? -EPIPE : 0;
}

/* Returns 0 if the plugin is ending, -ETIMEDOUT for silence, or -EPIPE. */
static int converse(struct supervisor *supervisor) {
  struct channel *channel = &supervisor->process.channel;
  uint64_t silence = 0;

  while (!supervisor->is_stopping) {
    channel_send(channel);

    uint64_t pause = put_updates(supervisor), before = time_now();
    channel_send(channel);

    int heard = wait_for_service(supervisor, pause);
    if (heard < 0)
      return heard;
    /* A longer wait means that we were stopped too. */
    silence = heard ? 0 : silence + MIN(time_now() - before, TURN);
    if (silence > MAX_SILENCE)
      return -ETIMEDOUT;
  }
  return 0;
}

/* Runs one service until it fails, which this describes, or the plugin ends. */
static int run_service(struct supervisor *supervisor, struct error *error) {
  int status = service_process_start(&supervisor->process, supervisor->settings,
                                     &supervisor->environment, error);

  if (status < 0)
    return status;
  supervisor->feed = (struct target_feed){0};
  status = converse(supervisor);

  const char *last_line = service_process_end(
      &supervisor->process, status == -ETIMEDOUT ? 0 : END_PATIENCE_MS);
  if (status == -ETIMEDOUT)
    return fail(error, ETIMEDOUT, "it stopped answering, and was killed");
  return status == 0
             ? 0
             : fail(error, EPIPE, "%s",
                    *last_line ? last_line : "it crashed or was killed");
}

static void pause_for(struct supervisor *supervisor, uint64_t length) {
  struct pollfd woken = {.fd = supervisor->wake, .events = POLLIN};

  for (uint64_t end = time_now() + length, now;
       !supervisor->is_stopping && (now = time_now()) < end;) {
    struct timespec timeout = clock_timespec(end - now);

    if (ppoll(&woken, 1, &timeout, NULL) > 0)
      eventfd_read(supervisor->wake, &(eventfd_t){0});
  }
}

static void *supervise(void *data) {
  struct supervisor *supervisor = data;
  struct error error, said = {""};
  uint64_t pause = FIRST_PAUSE;

  while (!supervisor->is_stopping) {
    uint64_t began = time_now();

    if (run_service(supervisor, &error) == 0)
      break;
    if (time_now() - began > LONGEST_PAUSE)
      pause = FIRST_PAUSE;
    if (pause == FIRST_PAUSE || strcmp(error.text, said.text) != 0)
      log_message(LOG_WARNING,
                  "recordings will fail until the profile service has been "
                  "restarted: %s",
                  error.text);
    said = error;
    note_attempt(supervisor);
    pause_for(supervisor, pause);
    pause = MIN(2 * pause, LONGEST_PAUSE);
  }
  return NULL;
}

/* Starting and ending */

static void release(struct supervisor *supervisor) {
  fd_drop(&supervisor->wake);
  free(supervisor->loads.items);
  strings_done(&supervisor->warnings);
  free(supervisor);
}

int supervisor_new(const struct profile_settings *settings,
                   struct monitor_access access, struct supervisor **ret,
                   struct error *error) {
  struct supervisor *supervisor = malloc(sizeof(*supervisor));

  if (!supervisor)
    return fail(error, ENOMEM, "cannot start the profile service: %s",
                strerror(ENOMEM));
  *supervisor = (struct supervisor){.settings = settings,
                                    .access = access,
                                    .wake = fd_keep(eventfd(0, EFD_CLOEXEC)),
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .has_started = PTHREAD_COND_INITIALIZER};
  environment_copy(&supervisor->environment);

  int status = supervisor->wake < 0
                   ? supervisor->wake
                   : -plugin_thread_create(&supervisor->thread, supervise,
                                           supervisor, "cgperf service");
  if (status < 0) {
    release(supervisor);
    return fail(error, -status, "cannot start the profile service: %s",
                strerror(-status));
  }

  struct timespec deadline = clock_timespec(clock_date() + START_PATIENCE);
  pthread_mutex_lock(&supervisor->lock);
  while (!supervisor->has_tried &&
         pthread_cond_timedwait(&supervisor->has_started, &supervisor->lock,
                                &deadline) == 0)
    ;
  pthread_mutex_unlock(&supervisor->lock);
  *ret = supervisor;
  return 0;
}

void supervisor_free(struct supervisor *supervisor) {
  if (!supervisor)
    return;
  supervisor->is_stopping = true;
  supervisor_wake(supervisor);
  pthread_join(supervisor->thread, NULL);
  release(supervisor);
}
