// SPDX-License-Identifier: MIT
/*
 * The referenced group. Each read starts a walk over the processes of the
 * targets that have run, and waits a moment for it. A walk that takes longer is
 * reported by the next read.
 */
#include "monitor/source.h"

#include "usage/page_walk.h"

#include <string.h>

#define WAIT_MS 100
#define PATIENT_WAIT_MS 60000

struct target_state {
  tids_t pids;  /* in the walk that is under way */
  bool walking; /* it is in that walk */
  bool cleared; /* by a walk, so that the next one means something */
  bool has_run; /* since it was last in a walk */

  /* For this read. */
  bool fresh;
  double bytes; /* NaN if it is not known */
};

struct referenced_source {
  struct source source;
  struct page_walk *walk;
  bool said_slow, said_failure, said_threaded;
};

static struct referenced_source *self(struct source *source) {
  return (struct referenced_source *)source;
}

static struct target_state *state_of(const struct source *source,
                                     const struct target *target) {
  return source_target_state(source, target);
}

static void forget(struct source *source, struct target *target) {
  struct target_state *state = state_of(source, target);

  if (source->available) {
    free(state->pids.items);
    *state = (struct target_state){0};
  }
}

static void fail_target(struct source *source, const struct target *target,
                        int status) {
  struct target_state *state = state_of(source, target);

  *state = (struct target_state){
      .pids = state->pids, .has_run = true, .fresh = true, .bytes = NAN};
  if (status == -EOPNOTSUPP) {
    log_once(&self(source)->said_threaded, LOG_NOTICE,
             "referenced is withheld for \"%s\", a threaded cgroup: its memory "
             "belongs to the whole process, so select its parent",
             target->name);
    return;
  }
  source->errors++;
  log_once(&self(source)->said_failure, LOG_WARNING,
           "referenced is withheld for \"%s\", whose processes cannot all be "
           "read (%s); that takes root with CAP_SYS_PTRACE, in the host's PID "
           "namespace",
           target->name, strerror(-status));
}

static int append(tids_t *to, const tids_t *from) {
  if (array_reserve(to, from->count) < 0)
    return -ENOMEM;
  ARRAY_FOREACH (pid, from)
    to->items[to->count++] = *pid;
  return 0;
}

static int list_processes(const struct tree *tree, const struct target *target,
                          tids_t *ret) {
  const struct member *member;
  tids_t own = {0};
  int status = 0;

  ret->count = 0;
  LIST_FOREACH (member, &target->members, link) {
    const struct cgroup *top = member->cgroup;

    for (const struct cgroup *at = member->groups && !top->died ? top : NULL;
         at && status == 0; at = cgroup_next(at, top)) {
      int hidden = cgroup_list_processes(tree, at, &own);

      if (hidden == -EOPNOTSUPP && at != top)
        continue; /* it is threaded, and an ancestor lists its processes */
      if (hidden == 0)
        status = append(ret, &own);
      else if (hidden != -ENOENT && hidden != -ENODEV)
        status = hidden < 0 ? hidden : -ESRCH;
    }
  }
  free(own.items);
  return status;
}

static void start_walk(struct source *source) {
  const struct source_context *context = source->context;
  tids_t all = {0};

  ARRAY_FOREACH (target, &context->targets->all) {
    struct target_state *state = state_of(source, *target);

    if (!state->has_run)
      continue;
    int status = list_processes(context->tree, *target, &state->pids);
    if (status == 0)
      status = append(&all, &state->pids);
    state->walking = true;
    state->has_run = false;
    if (status < 0)
      fail_target(source, *target, status);
  }

  int status = page_walk_start(context->host, &all, &self(source)->walk);
  ARRAY_FOREACH (target, &context->targets->all)
    if (status < 0 && state_of(source, *target)->walking)
      fail_target(source, *target, status);
}

static void take_result(struct source *source, const struct target *target) {
  struct target_state *state = state_of(source, target);
  double bytes = 0;

  ARRAY_FOREACH (pid, &state->pids) {
    int64_t result = page_walk_result(self(source)->walk, *pid);

    if (result < 0) {
      fail_target(source, target, (int)result);
      return;
    }
    bytes += (double)result;
  }
  /* What its processes touched went with them, if they have all ended. */
  state->bytes = state->cleared && state->pids.count ? bytes : NAN;
  state->fresh = state->cleared = true;
  state->walking = false;
}

/* Returns whether it has ended. */
static bool finish_walk(struct source *source, int ms) {
  struct referenced_source *referenced = self(source);

  if (!page_walk_wait(referenced->walk, ms))
    return false;
  ARRAY_FOREACH (target, &source->context->targets->all)
    if (state_of(source, *target)->walking)
      take_result(source, *target);
  page_walk_free(referenced->walk);
  referenced->walk = NULL;
  return true;
}

/*
 * A sleeper is not walked: others would have set the bits of its shared pages.
 */
static bool may_have_run(const struct source *source,
                         const struct target *target) {
  const struct member *member;

  LIST_FOREACH (member, &target->members, link)
    if (engine_caches_used(source->context->engine, member->cgroup))
      return true;
  return false;
}

static void collect(struct source *source, double seconds) {
  const struct targets *targets = source->context->targets;
  struct referenced_source *referenced = self(source);

  (void)seconds;
  if (!source->available)
    return;
  ARRAY_FOREACH (target, &targets->all) {
    struct target_state *state = state_of(source, *target);

    if (!(*target)->placed || !((*target)->groups & source->groups)) {
      forget(source, *target);
      continue;
    }
    state->fresh = false;
    state->has_run |= !state->cleared || may_have_run(source, *target);
  }
  if (referenced->walk && !finish_walk(source, 0)) {
    log_once(&referenced->said_slow, LOG_WARNING,
             "referenced is withheld until the page tables of process %d have "
             "been read; if this recurs, collect it for fewer targets, or less "
             "often",
             page_walk_position(referenced->walk));
    return;
  }
  start_walk(source);
  if (referenced->walk)
    finish_walk(source,
                source->context->settings->patient ? PATIENT_WAIT_MS : WAIT_MS);
}

static enum outcome report(struct source *source, const struct target *target,
                           size_t index, struct snapshot *snapshot) {
  const struct target_state *state = state_of(source, target);
  bool slept = state->cleared && !state->walking && !state->has_run;
  double bytes = state->fresh ? state->bytes : slept ? 0 : NAN;

  source_emit(snapshot, source->context->settings->groups[index],
              target->series[index], NO_DOMAIN, &bytes);
  if (isnan(bytes))
    return OUTCOME_WITHHELD;
  return bytes > 0 ? OUTCOME_BUSY : OUTCOME_IDLE;
}

static int start(struct source *source, struct error *error) {
  struct error cause;

  (void)error;
  if (!source->groups)
    return 0;
  if (page_walk_check(source->context->host, &cause) < 0) {
    log_message(LOG_WARNING, "referenced is not collected: %s", cause.text);
    return 0;
  }
  source->available = source->groups;
  source->target_size = sizeof(struct target_state);
  return 0;
}

static void stop(struct source *source) {
  page_walk_free(self(source)->walk);
}

const struct source_ops referenced_source_ops = {
    .size = sizeof(struct referenced_source),
    .start = start,
    .stop = stop,
    .forget = forget,
    .collect = collect,
    .report = report};
