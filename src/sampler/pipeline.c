// SPDX-License-Identifier: MIT
#include "sampler/pipeline.h"

#include "base/clock.h"
#include "base/text.h"
#include "sampler/opener.h"

#include <string.h>
#include <sys/param.h>

/* Beyond the first, samples are queued without their stacks. */
#define MAX_BYTES_WITH_STACKS ((size_t)24 << 20)
#define MAX_BYTES ((size_t)40 << 20)
#define SEND_AT_ONCE ((size_t)256 << 10)
#define START_PATIENCE_MS 60000
#define RESTART_PAUSE NS_PER_SECOND
/* As when a helper has been stopped, or a mount is slow at every step. */
#define MAX_SILENCE (30 * NS_PER_SECOND)

/* A message for the opener. A sample's kernel frames and path follow it. */
struct job {
  STAILQ_ENTRY(job) link;
  uint32_t type;
  bool is_given_up;   /* it is in a window already, so its answer is dropped */
  size_t size, bytes; /* of the message, and of the whole job */
  struct pending_sample sample;
  uint64_t message[];
};

int pipeline_init(struct pipeline *pipeline, const struct host *host,
                  struct kernel_names *kernel,
                  const struct helper_settings *settings, struct copier *copier,
                  struct error *error) {
  *pipeline = (struct pipeline){.frames = frames_new(kernel), .copier = copier};
  STAILQ_INIT(&pipeline->jobs);
  helpers_init(&pipeline->helpers, host, settings);
  return pipeline->frames ? helpers_start(&pipeline->helpers, error)
                          : fail_errno(error, -ENOMEM);
}

int pipeline_await_helpers(struct pipeline *pipeline, struct error *error) {
  struct message ready;

  if (channel_await(&pipeline->helpers.from_stacks, START_PATIENCE_MS,
                    &ready) <= 0)
    return fail(error, EIO, "the helper that names stacks did not start");

  const char *failure = message_text(&ready, &(size_t){0});
  return failure
             ? fail(error, EPERM, "the helper that names stacks: %s", failure)
             : 0;
}

static bool gets_answer(const struct job *job) {
  return job->type >= TO_OPENER_SAMPLE;
}

static void drop_first(struct pipeline *pipeline) {
  struct job *job = STAILQ_FIRST(&pipeline->jobs);

  if (pipeline->unsent == job)
    pipeline->unsent = STAILQ_NEXT(job, link);
  STAILQ_REMOVE_HEAD(&pipeline->jobs, link);
  pipeline->bytes -= job->bytes;
  pipeline->awaited -= gets_answer(job);
  pipeline->is_sweeping &= job->type != TO_OPENER_SWEEP;
  pipeline->is_surveying &= job->type != TO_OPENER_END_SURVEYS;
  if (job->type == TO_OPENER_SCOPE) {
    free(pipeline->scope);
    pipeline->scope = job;
  } else {
    free(job);
  }
}

void pipeline_done(struct pipeline *pipeline) {
  if (!pipeline->helpers.host)
    return;
  helpers_done(&pipeline->helpers);
  while (!STAILQ_EMPTY(&pipeline->jobs))
    drop_first(pipeline);
  free(pipeline->scope);
  frames_free(pipeline->frames);
}

/* The queue */

/* The caller fills in its message, and then the `extra` bytes after that. */
static struct job *add_job(struct pipeline *pipeline, uint32_t type,
                           size_t size, size_t extra) {
  size_t bytes = sizeof(struct job) + roundup(size, sizeof(uint64_t)) + extra;
  bool may_drop = type != TO_OPENER_SCOPE && type != TO_OPENER_SWEEP;
  struct job *job =
      may_drop && pipeline->bytes > MAX_BYTES ? NULL : malloc(bytes);

  if (!job)
    return NULL;
  *job = (struct job){.type = type, .size = size, .bytes = bytes};
  STAILQ_INSERT_TAIL(&pipeline->jobs, job, link);
  pipeline->bytes += bytes;
  pipeline->awaited += gets_answer(job);
  if (!pipeline->unsent)
    pipeline->unsent = job;
  return job;
}

int pipeline_add_scope(struct pipeline *pipeline,
                       const struct subject *subject) {
  struct opener_scope scope = {subject->tree ? subject->tree->version : 0};
  size_t size = sizeof(scope);

  ARRAY_FOREACH (path, &subject->paths)
    size += strlen(*path) + 1;

  struct job *job = add_job(pipeline, TO_OPENER_SCOPE, size, 0);
  if (!job)
    return -ENOMEM;

  char *at = mempcpy(job->message, &scope, sizeof(scope));
  ARRAY_FOREACH (path, &subject->paths)
    at = mempcpy(at, *path, strlen(*path) + 1);
  return 0;
}

void pipeline_add_process(struct pipeline *pipeline, pid_t pid) {
  struct job *job = add_job(pipeline, TO_OPENER_PROCESS, sizeof(pid), 0);

  if (job)
    memcpy(job->message, &pid, sizeof(pid));
}

static bool queue_change(struct pipeline *pipeline,
                         const struct record *record) {
  const char *text = record->type == PERF_RECORD_MMAP2  ? record->area.path
                     : record->type == PERF_RECORD_COMM ? record->comm.name
                                                        : "";
  size_t size = strlen(text) + 1;
  struct job *job =
      add_job(pipeline, TO_OPENER_CHANGE, sizeof(*record) + size, 0);

  if (job)
    memcpy(mempcpy(job->message, record, sizeof(*record)), text, size);
  return job;
}

/* The opener must hear of a loss before it goes on with what it knows. */
static bool has_told_of_losses(struct pipeline *pipeline) {
  if (pipeline->has_dropped_changes &&
      queue_change(pipeline, &(struct record){.type = PERF_RECORD_LOST}))
    pipeline->has_dropped_changes = false;
  return !pipeline->has_dropped_changes;
}

void pipeline_add_change(struct pipeline *pipeline,
                         const struct record *record) {
  if (has_told_of_losses(pipeline) && queue_change(pipeline, record))
    return;
  pipeline->has_dropped_changes = true;
  pipeline->window->totals.lost_changes++;
}

static struct user_state user_state_of(const struct record *record) {
  const struct sample *sample = &record->sample;
  struct user_state user = {
      .mode = sample->abi == PERF_SAMPLE_REGS_ABI_64   ? USER_64_BITS
              : sample->abi == PERF_SAMPLE_REGS_ABI_32 ? USER_32_BITS
                                                       : USER_NONE,
      .pid = record->pid,
      .tid = record->tid,
      .stack_size = (uint32_t)sample->stack_size,
      .extra_size = (uint32_t)sample->extra_size,
      .in_kernel = sample->in_kernel,
      .is_after_call = sample->is_after_call,
      .has_all_stack = sample->has_all_stack,
      .address_space = sample->address_space};

  memcpy(user.registers, sample->registers, sizeof(user.registers));
  if (sample->thread)
    text_format(user.names.thread, COMM_SIZE, "%.15s", sample->thread);
  return user;
}

void pipeline_add_sample(struct pipeline *pipeline, const struct record *record,
                         struct pending_sample sample) {
  struct user_state user = user_state_of(record);
  size_t kernel_size = sample.nr_kernel * sizeof(*sample.kernel);
  size_t path_size = strlen(sample.cgroup_path) + 1;

  if (pipeline->bytes > MAX_BYTES_WITH_STACKS) {
    user.stack_size = user.extra_size = 0;
    user.has_all_stack = false;
    pipeline->window->notes |= NOTE_BEHIND;
  }

  struct job *job =
      has_told_of_losses(pipeline)
          ? add_job(pipeline, TO_OPENER_SAMPLE,
                    sizeof(user) + user.extra_size + user.stack_size,
                    kernel_size + path_size)
          : NULL;
  if (!job) {
    pipeline->window->totals.lost_samples++;
    return;
  }

  char *stack = mempcpy(job->message, &user, sizeof(user));
  uint64_t *kernel = job->message + howmany(job->size, 8);
  if (user.extra_size)
    stack = mempcpy(stack, record->sample.extra, user.extra_size);
  if (user.stack_size)
    memcpy(stack, record->sample.stack, user.stack_size);
  if (kernel_size)
    memcpy(kernel, sample.kernel, kernel_size);
  job->sample = sample;
  job->sample.kernel = kernel;
  job->sample.cgroup_path =
      memcpy(kernel + sample.nr_kernel, sample.cgroup_path, path_size);
}

void pipeline_end_surveys(struct pipeline *pipeline) {
  pipeline->is_surveying = add_job(pipeline, TO_OPENER_END_SURVEYS, 0, 0);
}

void pipeline_add_sweep(struct pipeline *pipeline) {
  if (!pipeline->is_sweeping)
    pipeline->is_sweeping = add_job(pipeline, TO_OPENER_SWEEP, 0, 0);
  helpers_tidy(&pipeline->helpers, clock_now());
}

/* Windows */

static bool is_open_sample(const struct job *job) {
  return job->type == TO_OPENER_SAMPLE && !job->is_given_up;
}

static void give_up_sample(struct pipeline *pipeline, struct job *job) {
  const struct user_state *user = (const void *)job->message;
  struct stack_facts facts = {.names = user->names,
                              .is_whole = user->mode == USER_NONE};

  text_format(facts.names.process, COMM_SIZE, "%s",
              *user->names.thread && user->tid == user->pid ? user->names.thread
                                                            : "[unknown]");
  frames_add_sample(pipeline->frames, &job->sample, &facts, NULL, 0);
  pipeline->owed -= pipeline->owed > 0;
  job->is_given_up = true;
}

void pipeline_end_window(struct pipeline *pipeline) {
  const struct job *job;

  pipeline->is_ending_window = true;
  pipeline->restart_at = 0;
  STAILQ_FOREACH(job, &pipeline->jobs, link)
  pipeline->owed += is_open_sample(job);
}

void pipeline_give_up(struct pipeline *pipeline) {
  struct job *job;

  if (!pipeline->owed)
    return;
  pipeline->window->notes |= NOTE_BEHIND;
  STAILQ_FOREACH(job, &pipeline->jobs, link)
  if (pipeline->owed && is_open_sample(job))
    give_up_sample(pipeline, job);
}

void pipeline_use_window(struct pipeline *pipeline, struct window *window) {
  pipeline->window = window;
  pipeline->is_ending_window = false;
  if (helpers_have_bars(&pipeline->helpers))
    window->notes |= NOTE_HELPER_FAILED;
  frames_use_window(pipeline->frames, window);
}

/* Talking to the helpers */

/*
 * Drops the changes before the next job that gets an answer, and returns that.
 */
static struct job *next_awaited(struct pipeline *pipeline) {
  struct job *job;

  while ((job = STAILQ_FIRST(&pipeline->jobs)) != pipeline->unsent &&
         !gets_answer(job))
    drop_first(pipeline);
  return job == pipeline->unsent ? NULL : job;
}

static int finish_sample(struct pipeline *pipeline, const struct job *job,
                         const struct message *message) {
  const struct stack_facts *facts = (const void *)message->data;

  if (message->size < sizeof(*facts))
    return -EBADMSG;

  int status = frames_add_sample(
      pipeline->frames, &job->sample, facts, (const void *)(facts + 1),
      (message->size - sizeof(*facts)) / sizeof(uint32_t));
  pipeline->owed -= status == 0 && pipeline->owed > 0;
  return status;
}

static int take_answer(struct pipeline *pipeline,
                       const struct message *message) {
  static const uint32_t answers[] = {[TO_OPENER_SAMPLE] = FROM_STACKS_SAMPLE,
                                     [TO_OPENER_SWEEP] = FROM_STACKS_SWEPT,
                                     [TO_OPENER_END_SURVEYS] =
                                         FROM_STACKS_SURVEYED};

  switch (message->type) {
  case FROM_STACKS_READY:
    return 0;
  case FROM_STACKS_PLACE:
    return frames_define_place(pipeline->frames, message);
  case FROM_STACKS_PYTHON:
  case FROM_STACKS_ALLOCATOR:
    return pipeline->copier ? copier_take_finding(pipeline->copier, message)
                            : 0;
  default:
    break;
  }

  struct job *job = next_awaited(pipeline);
  int status = job && message->type == answers[job->type] ? 0 : -EBADMSG;
  if (status == 0 && is_open_sample(job))
    status = finish_sample(pipeline, job, message);
  if (status < 0)
    return status;
  drop_first(pipeline);
  pipeline->helpers.silence = 0;
  return 0;
}

static bool takes_answers(const struct pipeline *pipeline) {
  return !pipeline->is_ending_window || pipeline->owed;
}

/* What a helper said before it died still counts. */
static int receive(struct pipeline *pipeline) {
  struct channel *channel = &pipeline->helpers.from_stacks;
  int ending = channel_receive(channel), status = 0;
  struct message message;

  while (status == 0 && takes_answers(pipeline) &&
         (status = channel_next(channel, &message)) > 0)
    status = take_answer(pipeline, &message);
  return status < 0 ? status : ending;
}

static int put_job(struct pipeline *pipeline, const struct job *job) {
  return channel_put(&pipeline->helpers.to_opener, job->type, job->message,
                     job->size);
}

static int send_jobs(struct pipeline *pipeline) {
  struct channel *channel = &pipeline->helpers.to_opener;
  int status = channel_send(channel);

  while (status == 0 && pipeline->unsent && !channel_unsent(channel)) {
    while (pipeline->unsent && channel_unsent(channel) < SEND_AT_ONCE &&
           (status = put_job(pipeline, pipeline->unsent)) == 0)
      pipeline->unsent = STAILQ_NEXT(pipeline->unsent, link);
    if (status == 0)
      status = channel_send(channel);
  }
  return status;
}

/*
 * With no step to blame, the first sample may be the cause, so that one goes.
 */
static void after_failure(struct pipeline *pipeline, bool has_blamed) {
  struct job *job = has_blamed ? NULL : next_awaited(pipeline);

  pipeline->window->notes |= NOTE_HELPER_FAILED;
  if (job && is_open_sample(job) && takes_answers(pipeline))
    give_up_sample(pipeline, job);
  if (job && !is_open_sample(job))
    drop_first(pipeline);
  if (!has_blamed && !pipeline->is_ending_window)
    pipeline->restart_at = clock_now() + RESTART_PAUSE;
}

static void restart(struct pipeline *pipeline) {
  frames_reset(pipeline->frames);
  pipeline->unsent = STAILQ_FIRST(&pipeline->jobs);
  if (helpers_start(&pipeline->helpers, &(struct error){0}) == 0 &&
      (!pipeline->scope || put_job(pipeline, pipeline->scope) == 0))
    return;
  helpers_stop(&pipeline->helpers);
  pipeline->restart_at = clock_now() + RESTART_PAUSE;
  pipeline_give_up(pipeline);
}

static void exchange(struct pipeline *pipeline) {
  struct helpers *helpers = &pipeline->helpers;

  if (receive(pipeline) < 0 || send_jobs(pipeline) < 0 ||
      helpers->silence > MAX_SILENCE)
    after_failure(pipeline, helpers_blame(helpers, clock_now()));
  else if (pipeline->awaited && helpers_end_if_hung(helpers, clock_now()))
    after_failure(pipeline, true);
}

void pipeline_pump(struct pipeline *pipeline) {
  if (helpers_run(&pipeline->helpers))
    exchange(pipeline);
  if (!helpers_run(&pipeline->helpers) && clock_now() >= pipeline->restart_at)
    restart(pipeline);
}

bool pipeline_pollfds(const struct pipeline *pipeline, struct pollfd ret[2]) {
  const struct helpers *helpers = &pipeline->helpers;
  bool has_unsent = pipeline->unsent || channel_unsent(&helpers->to_opener);

  ret[0] = (struct pollfd){.fd = helpers->from_stacks.fd, .events = POLLIN};
  ret[1] = (struct pollfd){.fd = has_unsent ? helpers->to_opener.fd : -1,
                           .events = POLLOUT};
  return pipeline->awaited;
}
