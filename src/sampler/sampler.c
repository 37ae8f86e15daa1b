// SPDX-License-Identifier: MIT
#include "sampler/sampler.h"

#include "base/clock.h"
#include "base/thread.h"
#include "sampler/capture.h"
#include "sampler/fetcher.h"
#include "sampler/opener.h"
#include "stacks/helper.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define MIB(count) ((uint64_t)(count) << 20)
/* The helper's program and libraries, and what libdw needs while it parses. */
#define HELPER_MEMORY_BESIDE_TABLES MIB(80)
#define PUMP_INTERVAL_MS 100
#define MAX_TAKE_TIME (5 * NS_PER_SECOND)
#define MAX_BACKLOG_TIME NS_PER_SECOND
#define MAX_SURVEY_TIME (3 * NS_PER_SECOND)

struct pace {
  uint64_t least, most; /* between two reads of the rings */
  uint64_t sweep;       /* between two sweeps */
  uint64_t download;    /* the longest wait for one debug file */
  uint64_t table_bytes, dwarf_bytes;
};

/* The sooner we hear of a process, the likelier its files are still there. */
static const struct pace recording_pace = {4 * NS_PER_MS,   100 * NS_PER_MS,
                                           250 * NS_PER_MS, 25 * NS_PER_SECOND,
                                           MIB(96),         MIB(512)};
static const struct pace continuous_pace = {100 * NS_PER_MS, 250 * NS_PER_MS,
                                            NS_PER_SECOND,   2 * NS_PER_SECOND,
                                            MIB(64),         MIB(32)};

struct sampler {
  pthread_mutex_t lock; /* around all the rest */
  pthread_t thread;
  int stop; /* ends the thread; -1 if there is none */

  const struct pace *pace;
  struct capture capture;
  struct pipeline pipeline;
  struct kernel_names kernel;
  uint64_t last_read, last_sweep;

  struct window *window;
  uint64_t began;
  int failure; /* the first in this window, which `error` describes */
  struct error error;
};

void sampler_become_helper(const char *name) {
  if (strcmp(name, OPENER_NAME) == 0)
    opener_main();
  if (strcmp(name, STACKS_HELPER_NAME) == 0)
    stacks_helper_main();
  if (strcmp(name, FETCHER_NAME) == 0)
    fetcher_main();
}

void sampler_free(struct sampler *sampler) {
  if (!sampler)
    return;
  if (sampler->stop >= 0) {
    eventfd_write(sampler->stop, 1);
    pthread_join(sampler->thread, NULL);
    close(sampler->stop);
  }
  capture_done(&sampler->capture);
  pipeline_done(&sampler->pipeline);
  kernel_names_done(&sampler->kernel);
  window_free(sampler->window);
  free(sampler);
}

/*
 * Among thousands of busy threads, this thread's fair share of a CPU would come
 * only after the rings are full. Returns its previous nice value. A thread that
 * was started with a lower priority keeps that.
 */
static int become_urgent(void) {
  int before = getpriority(PRIO_PROCESS, 0);

  if (before <= 0)
    setpriority(PRIO_PROCESS, 0, MOST_URGENT);
  return before;
}

/*
 * Takes the lock, and a high priority so that the lock is soon free again.
 * Returns the nice value to give to leave().
 */
static int enter(struct sampler *sampler) {
  int nice = become_urgent();

  pthread_mutex_lock(&sampler->lock);
  return nice;
}

static void leave(struct sampler *sampler, int nice) {
  pthread_mutex_unlock(&sampler->lock);
  setpriority(PRIO_PROCESS, 0, nice);
}

static void set_start(struct sampler *sampler, uint64_t now) {
  sampler->window->places->time = (int64_t)(clock_date() - (clock_now() - now));
  sampler->began = now;
}

static void begin_window(struct sampler *sampler, struct window *window,
                         uint64_t now) {
  sampler->window = window;
  set_start(sampler, now);
  sampler->failure = 0;
  pipeline_use_window(&sampler->pipeline, window);
}

static struct helper_settings choose_settings(const struct pace *pace,
                                              const struct sampling *sampling) {
  uint64_t others = pace->table_bytes + HELPER_MEMORY_BESIDE_TABLES;
  /* DWARF takes room twice while it is being decompressed. */
  uint64_t memory = others + 2 * pace->dwarf_bytes;

  if (sampling->max_memory)
    memory = MIN(memory, sampling->max_memory);

  struct helper_settings settings = {
      .table_bytes = pace->table_bytes,
      .dwarf_bytes = (memory - MIN(others, memory)) / 2,
      .max_memory = memory,
      .debuginfod.patience = pace->download,
      .wants_allocators = sampling->type == TYPE_ALLOCS};
  fetcher_configure(sampling->debuginfod, &settings.debuginfod);
  return settings;
}

static uint64_t patience_for(const struct sampler *sampler, uint64_t usual) {
  return usual + (*sampler->pipeline.helpers.settings.debuginfod.urls
                      ? sampler->pace->download
                      : 0);
}

static void pump_for_a_moment(struct sampler *sampler);

/* The BPF programs must know of Python and of allocators before they start. */
static void wait_for_surveys(struct sampler *sampler) {
  uint64_t deadline = clock_now() + patience_for(sampler, MAX_SURVEY_TIME);

  pipeline_end_surveys(&sampler->pipeline);
  for (pipeline_pump(&sampler->pipeline);
       sampler->pipeline.is_surveying && clock_now() < deadline;)
    pump_for_a_moment(sampler);
}

static int set_up(struct sampler *sampler, const struct host *host,
                  const struct scope *scope, const struct sampling *sampling,
                  struct error *error) {
  struct helper_settings settings = choose_settings(sampler->pace, sampling);
  struct capture *capture = &sampler->capture;
  int status = capture_init(capture, host, scope, sampling, error);

  if (status == 0)
    status = pipeline_init(&sampler->pipeline, host, &sampler->kernel,
                           &settings, capture->plan.copier, error);
  if (status < 0)
    return status;
  kernel_names_load(&sampler->kernel, host);
  status = pipeline_await_helpers(&sampler->pipeline, error);
  if (status < 0)
    return status;

  struct window *window = window_new(&capture->plan.rate);
  if (!window)
    return fail_errno(error, -ENOMEM);

  int nice = enter(sampler);
  begin_window(sampler, window, clock_now());
  status = capture_set_scope(capture, scope, error);
  if (status == 0 && capture->plan.copier) {
    wait_for_surveys(sampler);
    status = copier_start(capture->plan.copier, error);
    set_start(sampler, clock_now());
  }
  leave(sampler, nice);
  return status;
}

int sampler_new(const struct host *host, const struct scope *scope,
                const struct sampling *sampling, struct sampler **ret,
                struct error *error) {
  struct sampler *sampler = calloc(1, sizeof(*sampler));

  if (!sampler)
    return fail_errno(error, -ENOMEM);
  pthread_mutex_init(&sampler->lock, NULL);
  sampler->stop = -1;
  sampler->pace = sampling->is_continuous ? &continuous_pace : &recording_pace;
  sampler->capture.pipeline = &sampler->pipeline;
  sampler->capture.kernel = &sampler->kernel;

  int status = set_up(sampler, host, scope, sampling, error);
  if (status < 0) {
    sampler_free(sampler);
    return status;
  }
  *ret = sampler;
  return 0;
}

/* Capturing. These are called with the lock held. */

static void note_result(struct sampler *sampler, int status,
                        const struct error *error) {
  if (status < 0 && !sampler->failure) {
    sampler->failure = status;
    sampler->error = *error;
  }
}

static void read_rings(struct sampler *sampler) {
  uint64_t now = clock_now();
  struct error error;

  note_result(sampler, capture_read(&sampler->capture, &error), &error);
  sampler->last_read = now;
  if (now - sampler->last_sweep < sampler->pace->sweep)
    return;
  sampler->last_sweep = now;
  pipeline_add_sweep(&sampler->pipeline);
  note_result(sampler, capture_tidy(&sampler->capture, &error), &error);
}

/* What a wait listens to. The rings come last. */
enum { WAIT_STOP, WAIT_HELPERS, WAIT_COPIER = WAIT_HELPERS + 2, WAIT_RINGS };
typedef ARRAY(struct pollfd) pollfds_t;

/* Returns when the wait must end. Without memory it ends only by time. */
static uint64_t prepare_wait(struct sampler *sampler, int stop,
                             pollfds_t *fds) {
  const struct capture *capture = &sampler->capture;
  uint64_t now = clock_now(), end = sampler->last_read + sampler->pace->least;
  size_t nr_rings = 0;
  const struct pollfd *rings =
      capture->rings ? rings_pollfds(capture->rings, &nr_rings) : NULL;

  fds->count = 0;
  if (array_reserve(fds, WAIT_RINGS + nr_rings) < 0 || !fds->items)
    return now + sampler->pace->least;
  fds->items[WAIT_STOP] = (struct pollfd){.fd = stop, .events = POLLIN};
  fds->count = WAIT_COPIER;
  if (now >= end) {
    fds->items[fds->count++] = (struct pollfd){
        .fd = capture->plan.copier ? copier_fd(capture->plan.copier) : -1,
        .events = POLLIN};
    for (size_t i = 0; i < nr_rings; i++)
      fds->items[fds->count++] = rings[i];
    end = capture->has_backlog ? now : sampler->last_read + sampler->pace->most;
  }
  if (pipeline_pollfds(&sampler->pipeline, fds->items + WAIT_HELPERS))
    end = MIN(end, now + PUMP_INTERVAL_MS * NS_PER_MS);
  return end;
}

static void work(struct sampler *sampler, const pollfds_t *fds) {
  bool is_due = sampler->capture.has_backlog ||
                clock_now() - sampler->last_read >= sampler->pace->most;

  for (size_t i = WAIT_COPIER; fds->items && i < fds->count; i++)
    is_due |= fds->items[i].revents != 0;
  if (is_due)
    read_rings(sampler);
  pipeline_pump(&sampler->pipeline);
}

int sampler_run(struct sampler *sampler, uint64_t deadline, int stop) {
  pollfds_t fds = {0};
  bool is_stopped = false;

  while (!is_stopped && clock_now() < deadline) {
    pthread_mutex_lock(&sampler->lock);
    work(sampler, &fds);
    uint64_t wanted = prepare_wait(sampler, stop, &fds);
    pthread_mutex_unlock(&sampler->lock);

    uint64_t now = clock_now(), end = MIN(wanted, deadline);
    struct timespec timeout = clock_timespec(end - MIN(now, end));
    is_stopped = ppoll(fds.items, fds.count, &timeout, NULL) > 0 && fds.items &&
                 fds.items[WAIT_STOP].revents;
  }
  free(fds.items);
  return is_stopped;
}

static void *run_in_background(void *data) {
  struct sampler *sampler = data;

  become_urgent();
  sampler_run(sampler, UINT64_MAX, sampler->stop);
  return NULL;
}

int sampler_run_in_background(struct sampler *sampler, struct error *error) {
  sampler->stop = eventfd(0, EFD_CLOEXEC);
  if (sampler->stop < 0)
    return fail_errno(error, -errno);

  int status = thread_start("cgperf capture", run_in_background, sampler,
                            &sampler->thread, error);
  if (status < 0) {
    close(sampler->stop);
    sampler->stop = -1;
  }
  return status;
}

/* For the caller's thread */

int sampler_set_scope(struct sampler *sampler, const struct scope *scope,
                      struct error *error) {
  int nice = enter(sampler);

  read_rings(sampler);

  int status = capture_set_scope(&sampler->capture, scope, error);
  note_result(sampler, status, error);
  pipeline_pump(&sampler->pipeline);
  leave(sampler, nice);
  return status;
}

uint64_t sampler_count(struct sampler *sampler) {
  int nice = enter(sampler);
  uint64_t count = sampler->window->samples;

  leave(sampler, nice);
  return count;
}

/* Only this thread changes the subject's process, so it needs no lock. */
bool sampler_process_has_ended(struct sampler *sampler) {
  return subject_process_has_ended(&sampler->capture.subject);
}

bool sampler_has_backed_off(const struct sampler *sampler) {
  const struct copier *copier = sampler->capture.plan.copier;

  return copier && copier_has_stopped(copier);
}

/* The rings are still emptied meanwhile. */
static void pump_for_a_moment(struct sampler *sampler) {
  struct pollfd fds[2];

  pipeline_pollfds(&sampler->pipeline, fds);
  poll(fds, COUNT_OF(fds), PUMP_INTERVAL_MS / 4);
  if (clock_now() - sampler->last_read >= sampler->pace->least)
    read_rings(sampler);
  pipeline_pump(&sampler->pipeline);
}

static void wait_for_answers(struct sampler *sampler, uint64_t deadline) {
  struct pipeline *pipeline = &sampler->pipeline;

  pipeline_end_window(pipeline);
  for (pipeline_pump(pipeline); pipeline->owed && clock_now() < deadline;)
    pump_for_a_moment(sampler);
  pipeline_give_up(pipeline);
}

/* The slow part is done without the lock. */
static int refresh_kernel_names(struct sampler *sampler) {
  const struct host *host = sampler->capture.subject.host;
  struct kernel_names fresh;
  int nice = enter(sampler);

  if (!kernel_names_are_outdated(&sampler->kernel, host))
    return nice;
  leave(sampler, nice);
  kernel_names_load(&fresh, host);
  nice = enter(sampler);
  kernel_names_done(&sampler->kernel);
  sampler->kernel = fresh;
  return nice;
}

int sampler_take(struct sampler *sampler, struct window **ret,
                 struct error *error) {
  struct window *next = window_new(&sampler->capture.plan.rate);

  if (!next)
    return fail_errno(error, -ENOMEM);

  int nice = refresh_kernel_names(sampler);
  struct window *window = sampler->window;
  uint64_t now = clock_now();

  /* A wait that ends between these two steps is then in a record. */
  if (sampler->capture.plan.copier)
    copier_settle(sampler->capture.plan.copier, window);
  /* An amendment that was left behind would leave its sample a false value. */
  do
    read_rings(sampler);
  while (sampler->capture.has_backlog && clock_now() - now < MAX_BACKLOG_TIME);
  capture_settle(&sampler->capture);
  wait_for_answers(sampler, now + patience_for(sampler, MAX_TAKE_TIME));
  window->places->duration = (int64_t)(now - sampler->began);

  int status = sampler->failure;
  if (status < 0) {
    *error = sampler->error;
    window_free(window);
  } else {
    *ret = window;
  }
  begin_window(sampler, next, now);
  pipeline_pump(&sampler->pipeline);
  leave(sampler, nice);
  return status;
}
