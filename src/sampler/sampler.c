// SPDX-License-Identifier: MIT
#include "sampler/sampler.h"

#include "base/clock.h"
#include "base/text.h"
#include "sampler/budget.h"
#include "sampler/plan.h"
#include "sampler/tracer.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define MAX_READ_AHEAD 256 /* processes, before their first samples */
#define MAX_DEAD_IDS 65536

#define READ_INTERVAL (100 * NS_PER_MS)
#define MIN_READ_INTERVAL (4 * NS_PER_MS) /* however many processes start */
#define SWEEP_INTERVAL (250 * NS_PER_MS)

/* A workload's files can make each sample slow to take in. */
#define MAX_READ_TIME (100 * NS_PER_MS)  /* before the deadline is looked at */
#define MAX_LAST_READ_TIME NS_PER_SECOND /* before the rest count as lost */

struct sampler {
  struct subject subject;
  struct cpus cpus;
  struct plan plan;
  struct rings *rings;
  struct ring_totals settled; /* what of theirs is already in some window */
  struct processes processes;
  struct tracer *tracer;
  uint64_t next_sweep;
  uint64_t marked;   /* when the sweep that is under way began, or 0 */
  uint64_t read_end; /* when the read that is under way must end */
  bool missed_news;
  bool drained; /* the subject had ended before the last sweep read the rings */

  /* The window. */
  struct profile *profile;
  uint64_t began;
  struct sampler_counts counts;
  struct ring_totals totals;
  uint64_t skipped; /* samples for which there was no time */
  uint64_t others;  /* samples that were not of the subject */
};

void sampler_free(struct sampler *sampler) {
  if (!sampler)
    return;
  rings_close(sampler->rings);
  tracer_free(sampler->tracer);
  processes_done(&sampler->processes);
  profile_free(sampler->profile);
  cpus_done(&sampler->cpus);
  subject_done(&sampler->subject);
  free(sampler);
}

/* Leaves the last window's profile to the caller. */
static int begin_window(struct sampler *sampler, uint64_t now) {
  const struct plan *plan = &sampler->plan;
  struct profile *profile = profile_new();

  if (!profile || profile_add_type(profile, "samples", "count") < 0 ||
      profile_add_type(profile, plan->type, plan->unit) < 0 ||
      profile_set_period_type(profile, plan->type, plan->unit) < 0) {
    profile_free(profile);
    return -ENOMEM;
  }
  profile->time = (int64_t)clock_date();
  profile->period = (int64_t)plan->period;
  profile->max_bytes = BUDGET_PROFILE;

  sampler->profile = profile;
  sampler->began = now;
  sampler->counts = (struct sampler_counts){0};
  sampler->totals = (struct ring_totals){0};
  sampler->skipped = sampler->others = 0;
  tracer_begin(sampler->tracer, profile);
  return 0;
}

/* One that is already there may exit before we get to its first sample. */
static int read_ahead(void *data, pid_t pid, const char *cgroup) {
  struct processes *processes = data;
  pid_t thread;

  (void)cgroup;
  if (proc_living_thread(processes->images.host, pid, &thread) == 0)
    processes_get(processes, pid, thread);
  return processes->by_pid.count >= MAX_READ_AHEAD;
}

static bool picks_by_id(const struct sampler *sampler) {
  return sampler->plan.trigger.host_wide && !sampler->subject.pid;
}

static int list_ids(struct sampler *sampler, struct error *error) {
  int status = picks_by_id(sampler) ? subject_list_ids(&sampler->subject) : 0;

  sampler->missed_news = false;
  return status < 0 ? fail(error, -status, "cannot list the cgroups: %s",
                           strerror(-status))
                    : 0;
}

static int open_rings(struct sampler *sampler, struct error *error) {
  int status = rings_open(&sampler->subject, &sampler->cpus,
                          &sampler->plan.trigger, &sampler->rings);

  sampler->settled = (struct ring_totals){0};
  if (status < 0)
    return plan_explain(&sampler->plan, &sampler->cpus, status, error);

  size_t taken = rings_bytes(sampler->rings) + tracer_bytes(sampler->tracer);
  sampler->processes.images.max_bytes =
      MAX(BUDGET_SHARED - MIN(taken, BUDGET_SHARED), BUDGET_LEAST_FOR_NAMES);
  return list_ids(sampler, error);
}

static int set_up(struct sampler *sampler, const struct host *host,
                  const struct scope *scope, const struct sampling *sampling,
                  struct error *error) {
  processes_init(&sampler->processes, host);

  int status = cpus_init(&sampler->cpus, host, sampling->ignored_cpus, error);
  sampler->cpus.event_table = sampling->event_table;
  if (status == 0)
    status = subject_init(&sampler->subject, host, scope, error);
  if (status == 0)
    status = plan_make(sampling, &sampler->subject, &sampler->cpus,
                       &sampler->plan, error);
  if (status < 0)
    return status;

  sampler->tracer = tracer_new(&sampler->processes);
  status =
      sampler->tracer ? open_rings(sampler, error) : fail_errno(error, -ENOMEM);
  if (status < 0)
    return status;
  if (begin_window(sampler, clock_now()) < 0)
    return fail_errno(error, -ENOMEM);
  subject_visit(&sampler->subject, read_ahead, &sampler->processes);
  return 0;
}

int sampler_new(const struct host *host, const struct scope *scope,
                const struct sampling *sampling, struct sampler **ret,
                struct error *error) {
  struct sampler *sampler = calloc(1, sizeof(*sampler));
  if (!sampler)
    return fail_errno(error, -ENOMEM);

  int status = set_up(sampler, host, scope, sampling, error);
  if (status < 0) {
    sampler_free(sampler);
    return status;
  }
  *ret = sampler;
  return 0;
}

/*
 * Strangers' files are left alone. One that joins is read at its first sample.
 */
static bool concerns_us(const struct sampler *sampler,
                        const struct record *record) {
  const struct subject *subject = &sampler->subject;

  if (subject->pid)
    return record->pid == subject->pid && !sampler->drained;
  if (!picks_by_id(sampler))
    return true;
  if (record->type == PERF_RECORD_SAMPLE)
    return subject_has_id(subject, record->sample.cgroup);

  bool is_fork =
      record->type == PERF_RECORD_FORK && record->pid != record->parent;
  bool is_exec = record->type == PERF_RECORD_COMM && record->comm.is_exec;
  pid_t pid = is_fork ? record->parent : record->pid;
  return processes_know(&sampler->processes, pid) ||
         ((is_fork || is_exec) && subject_may_hold(subject, pid));
}

static int take_record(struct sampler *sampler, const struct record *record) {
  if (record->type == PERF_RECORD_CGROUP)
    return subject_add_id(&sampler->subject, record->cgroup.id,
                          record->cgroup.path);
  if (record->type == PERF_RECORD_LOST) {
    processes_doubt(&sampler->processes);
    sampler->missed_news = true;
    return 0;
  }
  if (!concerns_us(sampler, record)) {
    sampler->others += record->type == PERF_RECORD_SAMPLE;
    return 0;
  }
  if (record->type != PERF_RECORD_SAMPLE) {
    processes_apply(&sampler->processes, record);
    return 0;
  }

  uint64_t weight =
      sampler->plan.period ? sampler->plan.period : record->sample.period;
  int truncated = tracer_add(sampler->tracer, record, (int64_t)weight);
  sampler->counts.samples++;
  sampler->counts.truncated += truncated > 0;
  return MIN(truncated, 0);
}

/* When time is up, leaves the rest for the next read. */
static int take_or_stop(void *data, const struct record *record) {
  struct sampler *sampler = data;
  int status = take_record(sampler, record);

  return status < 0 ? status : clock_now() > sampler->read_end;
}

/* When time is up, only counts the samples. */
static int take_or_skip(void *data, const struct record *record) {
  struct sampler *sampler = data;

  if (record->type != PERF_RECORD_SAMPLE || clock_now() <= sampler->read_end ||
      !concerns_us(sampler, record))
    return take_record(sampler, record);
  sampler->skipped++;
  return 0;
}

/* Returns 1 if it may have left records, as the last read never does. */
static int read_rings(struct sampler *sampler, uint64_t until, bool last,
                      struct error *error) {
  sampler->processes.jits.round++;
  sampler->read_end = clock_now() + (last ? MAX_LAST_READ_TIME : MAX_READ_TIME);

  int status = sampler->rings
                   ? rings_read(sampler->rings, until,
                                last ? take_or_skip : take_or_stop, sampler)
                   : -EBADF;
  sampler->counts.lost = sampler->totals.lost_samples + sampler->skipped;
  return status < 0 ? fail(error, -status, "cannot take in the samples: %s",
                           strerror(-status))
                    : status;
}

/* Moves what the rings have counted since the last time into the window. */
static void settle(struct sampler *sampler) {
  struct ring_totals now = rings_totals(sampler->rings);
  struct ring_totals *before = &sampler->settled, *window = &sampler->totals;

  window->events += now.events - before->events;
  window->enabled += now.enabled - before->enabled;
  window->running += now.running - before->running;
  window->lost_samples += now.lost_samples - before->lost_samples;
  window->lost_news += now.lost_news - before->lost_news;
  window->throttled += now.throttled - before->throttled;
  *before = now;
}

static int reopen(struct sampler *sampler, struct error *error) {
  int status = read_rings(sampler, clock_now(), true, error);
  if (status < 0)
    return status;
  settle(sampler);
  rings_close(sampler->rings);
  sampler->rings = NULL;
  processes_doubt(&sampler->processes);
  return open_rings(sampler, error);
}

/*
 * Forgets processes that have gone, and follows cgroups and CPUs that return.
 */
static int sweep(struct sampler *sampler, struct error *error) {
  if (!sampler->marked) {
    processes_mark(&sampler->processes);
    sampler->marked = clock_now();
  }

  int status = read_rings(sampler, sampler->marked, false, error);
  if (status != 0)
    return status;
  sampler->marked = 0;
  sampler->drained = sampler->subject.ended;
  processes_sweep(&sampler->processes);
  sampler->next_sweep = clock_now() + SWEEP_INTERVAL;

  struct subject *subject = &sampler->subject;
  bool renewed = subject_refresh(subject) && !sampler->plan.trigger.host_wide;
  if (cpus_refresh(&sampler->cpus) > 0 || renewed)
    return reopen(sampler, error);
  if (sampler->missed_news ||
      subject->ids.count > subject->nr_listed + MAX_DEAD_IDS)
    return list_ids(sampler, error);
  return 0;
}

/* Returns 1 if `stop` is readable. */
static int wait_for_records(struct sampler *const *samplers, size_t count,
                            uint64_t timeout, int stop) {
  ARRAY(struct pollfd) fds = {0};
  int status = array_push(&fds, (struct pollfd){.fd = stop, .events = POLLIN});

  for (size_t i = 0; status == 0 && i < count; i++) {
    size_t more;
    const struct pollfd *theirs = rings_pollfds(samplers[i]->rings, &more);

    for (size_t j = 0; status == 0 && j < more; j++)
      status = array_push(&fds, theirs[j]);
  }
  if (status == 0) {
    struct timespec least = clock_timespec(MIN(timeout, MIN_READ_INTERVAL));
    struct timespec most =
        clock_timespec(timeout - MIN(timeout, MIN_READ_INTERVAL));

    ppoll(fds.items, 1, &least, NULL);
    status =
        ppoll(fds.items, fds.count, &most, NULL) > 0 && fds.items[0].revents;
  }
  free(fds.items);
  return status;
}

int sampler_run(struct sampler *const *samplers, size_t count,
                uint64_t deadline, int stop, struct error *error) {
  for (;;) {
    uint64_t now = clock_now();
    bool behind = false;

    for (size_t i = 0; i < count; i++) {
      int status = now >= samplers[i]->next_sweep
                       ? sweep(samplers[i], error)
                       : read_rings(samplers[i], now, false, error);
      if (status < 0)
        return status;
      behind |= status > 0;
    }

    now = clock_now();
    int status = wait_for_records(
        samplers, count,
        behind ? 0 : MIN(deadline - MIN(now, deadline), READ_INTERVAL), stop);
    if (status < 0)
      return fail_errno(error, status);
    if (status > 0 || clock_now() >= deadline)
      return status;
  }
}

struct sampler_counts sampler_counts(const struct sampler *sampler) {
  return sampler->counts;
}

bool sampler_has_ended(const struct sampler *sampler) {
  return sampler->subject.ended;
}

static double percent(uint64_t part, uint64_t whole) {
  return whole ? 100.0 * (double)part / (double)whole : 0;
}

static int comment_on_counts(const struct sampler *sampler) {
  const struct sampler_counts *counts = &sampler->counts;
  const struct plan *plan = &sampler->plan;
  char rate[64];

  if (plan->is_time || !plan->period)
    text_format(rate, sizeof(rate), "at %" PRIu64 " Hz",
                plan->period ? NS_PER_SECOND / plan->period : plan->frequency);
  else
    text_format(rate, sizeof(rate), "at 1 in %" PRIu64, plan->period);
  return profile_comment(
      sampler->profile,
      "%" PRIu64 " samples of %s %s, %" PRIu64 " truncated (%.1f%%), %" PRIu64
      " lost (%.1f%%%s)",
      counts->samples, plan->event, rate, counts->truncated,
      percent(counts->truncated, counts->samples), counts->lost,
      percent(counts->lost, counts->samples + counts->lost + sampler->others),
      counts->lost && plan->trigger.host_wide ? " of the whole host's" : "");
}

static int comment(const struct sampler *sampler) {
  const struct ring_totals *totals = &sampler->totals;
  struct profile *profile = sampler->profile;
  double running = percent(totals->running, totals->enabled);

  int status = comment_on_counts(sampler);
  if (status == 0 && !sampler->plan.is_time && !sampler->subject.pid)
    status = profile_comment(profile, "%" PRIu64 " events were counted in all",
                             totals->events);
  if (status == 0 && totals->enabled && running < 99)
    status = profile_comment(profile,
                             "the event was on the PMU for %.0f%% of the time, "
                             "and the values are for that part",
                             running);
  if (status == 0 && totals->throttled)
    status =
        profile_comment(profile,
                        "the kernel paused the sampling %" PRIu64
                        " times, so the values are too low; sample less often",
                        totals->throttled);
  if (status == 0 && sampler->cpus.ignored)
    status = profile_comment(profile, "ignored CPUs were not sampled");
  if (status == 0 && sampler->subject.too_deep)
    status = profile_comment(profile, SUBJECT_TOO_DEEP);
  if (status == 0 && totals->lost_news)
    status = profile_comment(profile,
                             "%" PRIu64
                             " records of new processes, mappings and cgroups "
                             "were lost, and with them some names or samples",
                             totals->lost_news);
  return status < 0 ? status : tracer_end(sampler->tracer);
}

int sampler_take(struct sampler *sampler, struct profile **ret,
                 struct sampler_counts *ret_counts, struct error *error) {
  struct profile *profile = sampler->profile;
  uint64_t now = clock_now();

  if (sampler->rings)
    settle(sampler);

  int status = read_rings(sampler, now, true, error);
  if (status < 0)
    return status;

  struct sampler_counts counts = sampler->counts;
  profile->duration = (int64_t)(now - sampler->began);
  if (comment(sampler) < 0 || begin_window(sampler, now) < 0)
    return fail_errno(error, -ENOMEM);
  if (ret_counts)
    *ret_counts = counts;
  *ret = profile;
  return 0;
}
