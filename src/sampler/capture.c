// SPDX-License-Identifier: MIT
#include "sampler/capture.h"

#include "base/clock.h"
#include "cgroup/paths.h"
#include "sampler/opener.h"

#include <string.h>

/* Within this time the plugin has named a new cgroup, or will not. */
#define NEWBORN_TIME (10 * NS_PER_SECOND)
#define LIST_INTERVAL NS_PER_SECOND

int capture_init(struct capture *capture, const struct host *host,
                 const struct scope *scope, const struct sampling *sampling,
                 struct error *error) {
  int status = cpus_init(&capture->cpus, host, sampling->ignored_cpus, error);

  capture->cpus.event_table = sampling->event_table;
  capture->newborn_time =
      sampling->samples_new_cgroups || sampling->is_continuous ? NEWBORN_TIME
                                                               : 0;
  if (status == 0)
    status = subject_init(&capture->subject, host, error);
  if (status == 0 && sampling->samples_new_cgroups)
    status = subject_find_hierarchy(&capture->subject, error);
  return status < 0 ? status
                    : plan_make(sampling, scope, &capture->cpus, &capture->plan,
                                error);
}

void capture_done(struct capture *capture) {
  rings_close(capture->rings);
  copier_free(capture->plan.copier);
  cpus_done(&capture->cpus);
  subject_done(&capture->subject);
  free(capture->amendments.items);
}

/* The scope */

static int follow_cgroups(struct capture *capture, struct error *error) {
  int status = 0;

  if (!capture->rings) {
    capture->settled = (struct ring_totals){0};
    status = rings_open(&capture->cpus, &capture->plan.event, &capture->rings);
  }
  if (status == 0)
    status = rings_follow(capture->rings, &capture->subject);
  capture->must_follow = false;
  return status < 0
             ? plan_explain(&capture->plan, &capture->cpus, status, error)
             : 0;
}

static bool is_wanted(const struct capture *capture,
                      const struct known_cgroup *cgroup, uint64_t time) {
  return !capture->plan.event.host_wide ||
         (cgroup &&
          ((cgroup->born && time - cgroup->born < capture->newborn_time) ||
           cgroup_paths_cover(&capture->subject.paths, cgroup->path)));
}

/* Waits are too many to learn from their samples which ones nobody wants. */
static void offer(struct capture *capture, const struct known_cgroup *cgroup) {
  if (capture->plan.rate.recording == TYPE_OFFCPU && cgroup &&
      is_wanted(capture, cgroup, clock_now()))
    copier_want(capture->plan.copier, cgroup->id, true);
}

static int learn_ids(struct capture *capture, const strings_t *paths,
                     struct error *error) {
  int status = subject_learn_ids(&capture->subject, paths);

  if (capture->plan.copier)
    copier_want_anew(capture->plan.copier, capture->subject.pid);
  ARRAY_FOREACH (cgroup, &capture->subject.known)
    offer(capture, *cgroup);
  return status < 0 ? fail(error, -status, "cannot list the cgroups: %s",
                           strerror(-status))
                    : 0;
}

struct read_ahead {
  struct pipeline *pipeline;
  size_t room;
};

/* One that is already there may exit before we get to its first sample. */
static int read_ahead(void *data, pid_t pid, const char *cgroup) {
  struct read_ahead *ahead = data;

  (void)cgroup;
  pipeline_add_process(ahead->pipeline, pid);
  return --ahead->room == 0;
}

/* A process without probes gives no samples, so then all must be listed. */
static void list_processes(struct capture *capture, const strings_t *paths) {
  bool needs_all = capture->plan.rate.recording == TYPE_ALLOCS;

  capture->last_listed = clock_now();
  subject_visit(&capture->subject, paths, read_ahead,
                &(struct read_ahead){capture->pipeline,
                                     needs_all ? SIZE_MAX : MAX_READ_AHEAD});
}

/* The events come before the list of ids, so that no birth falls in between. */
int capture_set_scope(struct capture *capture, const struct scope *scope,
                      struct error *error) {
  struct subject *subject = &capture->subject;
  strings_t added = {0};
  int status = subject_set(subject, scope, &added, error);

  if (status == 0 && pipeline_add_scope(capture->pipeline, subject) < 0)
    status = fail_errno(error, -ENOMEM);
  if (status == 0)
    status = follow_cgroups(capture, error);
  if (status == 0)
    status = learn_ids(capture, &added, error);
  if (status == 0 && subject->pid)
    pipeline_add_process(capture->pipeline, subject->pid);
  if (status == 0)
    list_processes(capture, &added);
  capture->must_relist |= status < 0;
  strings_done(&added);
  return status;
}

/* Records */

static void take_sample(struct capture *capture, const struct record *record) {
  const struct sample *sample = &record->sample;
  const struct known_cgroup *cgroup =
      subject_find(&capture->subject, sample->cgroup);
  bool is_of_process =
      capture->subject.pid && record->pid == capture->subject.pid;
  uint64_t period = capture->plan.rate.period;

  if (is_of_process || is_wanted(capture, cgroup, record->time))
    pipeline_add_sample(
        capture->pipeline, record,
        (struct pending_sample){.cgroup = sample->cgroup,
                                .cgroup_path = cgroup ? cgroup->path : "",
                                .is_of_process = is_of_process,
                                .in_kernel = sample->in_kernel,
                                .in_guest = sample->in_guest,
                                .pid = record->pid,
                                .tid = record->tid,
                                .weight =
                                    (int64_t)(period ? period : sample->period),
                                .id = sample->id,
                                .wait_facts = sample->wait_facts,
                                .kernel = sample->kernel,
                                .nr_kernel = sample->nr_kernel});
  else if (capture->plan.copier)
    copier_want(capture->plan.copier, sample->cgroup, false);
  else
    capture->pipeline->window->others++;
}

static int take_birth(struct capture *capture, const struct record *record) {
  struct subject *subject = &capture->subject;

  if (!subject->tree)
    return 0;
  /* Inside a cgroup namespace, the kernel's path means nothing to us. */
  if (!subject->sees_root) {
    capture->must_relist = true;
    return 0;
  }
  capture->must_follow |=
      !capture->plan.event.host_wide &&
      cgroup_paths_cover(&subject->paths, record->cgroup.path);

  int status = subject_learn_birth(subject, record->cgroup.id,
                                   record->cgroup.path, record->time);
  offer(capture, subject_find(subject, record->cgroup.id));
  return status;
}

static int take_record(void *data, const struct record *record) {
  struct capture *capture = data;

  switch (record->type) {
  case PERF_RECORD_SAMPLE:
    take_sample(capture, record);
    break;
  case PERF_RECORD_CGROUP:
    return take_birth(capture, record);
  case PERF_RECORD_KSYMBOL:
    capture->kernel->bpf_has_changed = true;
    break;
  case PERF_RECORD_LOST:
    capture->must_relist = true;
    pipeline_add_change(capture->pipeline, record);
    break;
  case PERF_RECORD_FORK:
    if (record->pid != record->parent) /* not a thread */
      pipeline_add_change(capture->pipeline, record);
    break;
  case PERF_RECORD_MMAP2:
    pipeline_add_change(capture->pipeline, record);
    break;
  default:
    if (record->pid == record->tid)
      pipeline_add_change(capture->pipeline, record);
  }
  return 0;
}

/*
 * Whatever led to the sample, such as the mapping of its code, goes before it.
 */
static int take_copy(void *data, const struct record *record) {
  struct capture *capture = data;

  if (record->type == RECORD_AMENDMENT) {
    window_amend(
        capture->pipeline->window, &capture->amendments,
        (struct amendment){record->sample.id, (int64_t)record->sample.period});
    return 0;
  }

  int status = rings_read(capture->rings, record->time, take_record, capture);
  take_sample(capture, record);
  return status;
}

static int relist(struct capture *capture, struct error *error) {
  capture->must_relist = false;
  capture->must_follow = true;
  return learn_ids(capture, &capture->subject.paths, error);
}

int capture_read(struct capture *capture, struct error *error) {
  uint64_t now = clock_now();
  int status = capture->rings ? 0 : -EBADF;

  if (status == 0 && capture->plan.copier)
    status = copier_read(capture->plan.copier, take_copy, capture);
  capture->has_backlog = status > 0;
  /* Changes must not overtake the samples that the copier still has. */
  if (status == 0)
    status = rings_read(capture->rings, now, take_record, capture);
  if (status < 0)
    return fail(error, -status, "cannot read the samples: %s",
                strerror(-status));
  status = capture->must_relist && !capture->subject.sees_root
               ? relist(capture, error)
               : 0;
  return status == 0 && capture->must_follow ? follow_cgroups(capture, error)
                                             : status;
}

void capture_settle(struct capture *capture) {
  struct window *window = capture->pipeline->window;
  struct ring_totals *before = &capture->settled, *sum = &window->totals;
  struct ring_totals now =
      capture->rings ? rings_totals(capture->rings) : *before;
  const struct plan *plan = &capture->plan;

  sum->events += now.events - before->events;
  sum->enabled += now.enabled - before->enabled;
  sum->running += now.running - before->running;
  sum->lost_samples += now.lost_samples - before->lost_samples;
  sum->lost_changes += now.lost_changes - before->lost_changes;
  sum->throttled += now.throttled - before->throttled;
  *before = now;
  if (plan->copier) {
    uint64_t lost = copier_lost(plan->copier);

    sum->lost_samples += lost - capture->settled_by_copier;
    capture->settled_by_copier = lost;
  }
  ARRAY_FOREACH (amendment, &capture->amendments)
    window_amend(window, &window->amendments, *amendment);
  capture->amendments.count = 0;
  if (capture->cpus.ignored && !type_is_tracked(plan->rate.recording))
    window->notes |= NOTE_IGNORED_CPUS;
  if (capture->subject.too_deep)
    window->notes |= NOTE_TOO_DEEP;
  if (plan->event.host_wide && !plan->copier)
    window->notes |= NOTE_LOSSES_OF_HOST;
  if (!plan->event.host_wide && !plan->rate.is_time)
    window->notes |= NOTE_COUNTS_EVENTS;
}

int capture_tidy(struct capture *capture, struct error *error) {
  subject_prune(&capture->subject);
  /* No record tells of a process that is moved into a cgroup. */
  if (capture->plan.rate.recording == TYPE_ALLOCS &&
      clock_now() - capture->last_listed > LIST_INTERVAL)
    list_processes(capture, &capture->subject.paths);
  if (cpus_refresh(&capture->cpus) > 0 || !capture->rings) {
    capture_settle(capture);
    rings_close(capture->rings);
    capture->rings = NULL;
    take_record(capture, &(struct record){.type = PERF_RECORD_LOST});

    int status = follow_cgroups(capture, error);
    if (status < 0)
      return status;
  }
  return capture->must_relist ? relist(capture, error) : 0;
}
