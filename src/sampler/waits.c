// SPDX-License-Identifier: MIT
/* The tracker of `--type offcpu`. waits.bpf.h says how waits are sampled. */
#include "sampler/tracker.h"

#include "base/clock.h"
#include "base/fd.h"
#include "bpf/load.h"

#include "sampler/copier.skel.h"

#include <string.h>
#include <sys/param.h>

/* A look visits every thread of the host, and may take 1% of a CPU. */
#define LOOK_INTERVAL (50 * NS_PER_MS)
#define LOOK_TIME_DIVISOR 100
#define HURRIED_INTERVAL (20 * NS_PER_MS) /* while old waits are left */
#define LOOK_PATIENCE NS_PER_SECOND

#define LEAST_AGE (5 * NS_PER_MS)
#define OLD_BUDGET 256
#define NEW_BUDGET 64

enum { BEGIN_WAIT, END_WAIT, NR_TRACEPOINTS };

struct wait_tracker {
  struct tracker tracker;
  int map, look;
  int programs[NR_TRACEPOINTS], links[NR_TRACEPOINTS];
  atomic_uint looks;
  _Atomic uint64_t looking_since; /* or 0 between two looks */
  atomic_bool has_missed;         /* a look has failed, or has left old waits */
};

/* Returns how long to wait before the next. */
static uint64_t look(struct wait_tracker *waits) {
  volatile struct copier_control *control = waits->tracker.control;
  uint64_t began = clock_now(), before = clock_read(CLOCK_THREAD_CPUTIME_ID);

  control->old_budget = OLD_BUDGET;
  control->new_budget = NEW_BUDGET;
  waits->looking_since = began;
  waits->has_missed = bpf_iterate(waits->look) < 0 || control->old_budget < 0;
  waits->looking_since = 0;
  waits->looks++;
  control->last_look = began;

  /* The budget should go to the longest waits. */
  if (control->new_budget < 0)
    control->least_age *= 2;
  else if (control->new_budget > NEW_BUDGET / 2)
    control->least_age = MAX(control->least_age / 2, LEAST_AGE);

  uint64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
  return control->old_budget < OLD_BUDGET
             ? HURRIED_INTERVAL
             : MAX(LOOK_INTERVAL, cost * LOOK_TIME_DIVISOR);
}

static void run(struct tracker *tracker) {
  while (tracker_pause(tracker, look((struct wait_tracker *)tracker)))
    continue;
}

/* The end comes first, so that no wait is seen to begin and not to end. */
static int start(struct tracker *tracker, struct error *error) {
  struct wait_tracker *waits = (struct wait_tracker *)tracker;

  for (int i = END_WAIT; i >= BEGIN_WAIT; i--)
    if ((waits->links[i] = bpf_attach(waits->programs[i], NULL)) < 0)
      return fail(error, -waits->links[i],
                  "cannot attach to the scheduler's tracepoints: %s",
                  strerror(-waits->links[i]));

  uint64_t began = tracker->control->last_look = clock_now();
  tracker->control->least_age = LEAST_AGE;
  tracker->control->is_on = true;

  int status = tracker_start_thread(tracker, error);
  while (status == 0 && !waits->looks && clock_now() - began < LOOK_PATIENCE)
    nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
  return status;
}

struct waits_settlement {
  struct window *window;
  uint64_t now;
};

static void add_open_wait(void *data, const void *key, const void *value) {
  const struct waits_settlement *settlement = data;
  const struct thread_wait *wait = value;

  (void)key;
  if (wait->id && wait->start && wait->start < settlement->now)
    window_amend(
        settlement->window, &settlement->window->open_waits,
        (struct amendment){wait->id, (int64_t)((settlement->now - wait->start) *
                                               wait->factor)});
}

static void settle(struct tracker *tracker, struct window *window) {
  struct wait_tracker *waits = (struct wait_tracker *)tracker;

  /* A look is stuck if it waits for the memory of a process that is. */
  uint64_t since = waits->looking_since;
  window->misses_waits =
      tracker_visit(waits->map, sizeof(uint32_t), sizeof(struct thread_wait),
                    add_open_wait,
                    &(struct waits_settlement){window, clock_now()}) < 0 ||
      waits->has_missed || !waits->looks ||
      (since && clock_now() - since > LOOK_PATIENCE);
}

static void detach(struct tracker *tracker) {
  struct wait_tracker *waits = (struct wait_tracker *)tracker;

  for (size_t i = 0; i < NR_TRACEPOINTS; i++)
    fd_drop(&waits->links[i]);
}

static void destroy(struct tracker *tracker) {
  struct wait_tracker *waits = (struct wait_tracker *)tracker;

  for (size_t i = 0; i < NR_TRACEPOINTS; i++)
    fd_drop(&waits->programs[i]);
  fd_drop(&waits->map);
  fd_drop(&waits->look);
  free(waits);
}

int waits_new(const struct sampler_bpf *loaded, struct tracker **ret) {
  static const struct tracker_kind kind = {.start = start,
                                           .settle = settle,
                                           .run = run,
                                           .detach = detach,
                                           .destroy = destroy,
                                           .end_patience = 2};
  struct wait_tracker *waits = malloc(sizeof(*waits));

  if (!waits)
    return -ENOMEM;
  *waits = (struct wait_tracker){
      .map = bpf_keep_map(loaded->maps.waits),
      .look = bpf_keep_program(loaded->progs.look_at_thread),
      .programs = {bpf_keep_program(loaded->progs.begin_wait),
                   bpf_keep_program(loaded->progs.end_wait)},
      .links = {-1, -1}};
  *ret = &waits->tracker;

  int status = tracker_init(*ret, &kind, loaded);
  return MIN(MIN(status, MIN(waits->map, waits->look)),
             MIN(waits->programs[BEGIN_WAIT], waits->programs[END_WAIT]));
}
