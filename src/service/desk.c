// SPDX-License-Identifier: MIT
#include "service/desk.h"

#include "base/json_members.h"
#include "base/text.h"
#include "base/thread.h"
#include "profile/save.h"
#include "sampler/heap.h"
#include "service/diagnosis.h"
#include "service/store.h"
#include "service/timeline.h"
#include "why/print.h"

#include <malloc.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Beyond MaxConnections, for orders that outlive their clients. */
#define SPARE_ORDERS 32
#define ORDER_PATIENCE_MS 10000
#define MAX_STUCK_SNAPSHOTS 8

/* One order that is being carried out. */
struct errand {
  struct desk *desk;
  struct channel channel;
  struct order order;
  FILE *body; /* in memory */
  struct error error;
};

static struct registry *registry_of(const struct errand *errand) {
  return errand->desk->setup.registry;
}

/* Whether it has stopped or is unknown, which only the history may tell. */
static int require_target(struct errand *errand) {
  const char *target = errand->order.target;
  const char *directory = errand->desk->settings->directory;
  int status = registry_require(registry_of(errand), target, &errand->error);
  struct history_dir history;

  if (status != -ENXIO || !*directory ||
      history_open(&history, directory, &(struct error){0}) < 0)
    return status;
  if (history_has_target(&history, target))
    status =
        fail(&errand->error, ESRCH, "the target \"%s\" has stopped", target);
  history_close(&history);
  return status;
}

/* Recording */

static int take_snapshot(struct errand *errand, struct profile **ret) {
  const struct recorder_setup *setup = &errand->desk->setup;
  const char *target = errand->order.target;
  struct roster found = {0};
  strings_t cgroups = {0};
  struct scope scope = {&cgroups,
                        strcmp(target, NAME_SELF) == 0 ? setup->self : 0};
  int status = registry_copy(setup->registry, target, &found);

  if (status == 0)
    status = roster_paths(&found, &cgroups);
  status = status < 0 ? fail_errno(&errand->error, status)
                      : heap_snapshot(setup->host, &scope, ret, &errand->error);
  if (status == -ENOENT)
    status =
        fail(&errand->error, ESRCH, "the target \"%s\" has stopped", target);
  strings_done(&cgroups);
  roster_done(&found);
  return status;
}

struct snapshot_in_progress {
  LIST_ENTRY(snapshot_in_progress) link;
  const char *target;
  uint64_t deadline;
};

/*
 * Reading smaps waits for a process that is stuck on a dead mount, and cannot
 * be cancelled. A scraper's further requests must not get stuck behind that.
 */
static int take_snapshot_unless_stuck(struct errand *errand,
                                      struct profile **ret) {
  struct desk *desk = errand->desk;
  uint64_t now = clock_now();
  struct snapshot_in_progress *other,
      own = {.target = errand->order.target,
             .deadline = now + desk->settings->timeout * NS_PER_SECOND};
  size_t stuck = 0;

  pthread_mutex_lock(&desk->lock);
  LIST_FOREACH (other, &desk->snapshots, link)
    if (other->deadline < now)
      stuck += strcmp(other->target, own.target) == 0 ? MAX_STUCK_SNAPSHOTS : 1;
  LIST_INSERT_HEAD(&desk->snapshots, &own, link);
  pthread_mutex_unlock(&desk->lock);

  int status = stuck < MAX_STUCK_SNAPSHOTS
                   ? take_snapshot(errand, ret)
                   : fail(&errand->error, EBUSY,
                          "an earlier heap profile is still waiting for a "
                          "process, which may be stuck on a dead mount");
  pthread_mutex_lock(&desk->lock);
  LIST_REMOVE(&own, link);
  pthread_mutex_unlock(&desk->lock);
  return status;
}

/* A descriptor that is readable once the client leaves or the service ends. */
static int open_cancel(const struct errand *errand) {
  struct epoll_event readable = {.events = EPOLLIN};
  int fd = epoll_create1(EPOLL_CLOEXEC);

  epoll_ctl(fd, EPOLL_CTL_ADD, errand->channel.fd, &readable);
  epoll_ctl(fd, EPOLL_CTL_ADD, errand->desk->stop, &readable);
  return fd;
}

/* All recordings of CPU time share one recorder. Any other has its own. */
static int sample(struct errand *errand, struct profile **ret) {
  const struct order *order = &errand->order;
  struct recorder_setup setup = errand->desk->setup;
  struct recorder *own = NULL;

  setup.sampling.type = order->type;

  int status =
      order->type == TYPE_CPU ? 0 : recorder_new(&setup, &own, &errand->error);
  if (status < 0)
    return status;

  int cancel = open_cancel(errand);
  status = recorder_record(own ? own : errand->desk->recorder, order->target,
                           order->seconds * NS_PER_SECOND, cancel, ret,
                           &errand->error);
  if (cancel >= 0)
    close(cancel);
  recorder_free(own);
  return status;
}

/* The caller must decrement `recordings` afterwards, even if this fails. */
static int count_recording(struct errand *errand) {
  size_t most = errand->desk->settings->max_recordings;

  return errand->desk->recordings++ < most
             ? 0
             : fail(&errand->error, EBUSY,
                    "too many recordings at once (MaxRecordings is %zu); try "
                    "again",
                    most);
}

/* A heap snapshot and a part of the continuous samples are no new recording. */
static int make_profile(struct errand *errand, struct profile **ret) {
  struct desk *desk = errand->desk;
  int status = require_target(errand);

  if (status < 0)
    return status;
  if (errand->order.type == TYPE_HEAP)
    return take_snapshot_unless_stuck(errand, ret);
  if (errand->order.type == TYPE_CPU && desk->settings->continuous)
    return sample(errand, ret);
  status = count_recording(errand);
  if (status == 0)
    status = sample(errand, ret);
  desk->recordings--;
  return status;
}

static int record(struct errand *errand) {
  const struct order *order = &errand->order;
  struct profile *profile = NULL;
  char id[SAVED_ID_SIZE];

  if (order->is_alloys_default &&
      !atomic_flag_test_and_set(&errand->desk->has_warned_of_alloy))
    log_message(
        LOG_WARNING,
        "Alloy asks for a profile without a target, and so gets collectd's "
        "own; older versions ignore __profile_path_prefix__, so put "
        "/target/NAME into each path");

  int status = make_profile(errand, &profile);
  if (status == 0 && order->kind == ORDER_RECORD)
    status = profile_write(profile, PROFILE_PPROF, NULL, errand->body,
                           &errand->error);
  else if (status == 0 &&
           (status = saved_add(errand->desk->saved, order->target, order->type,
                               profile, id, &errand->error)) == 0)
    fprintf(errand->body, "{\"saved\": \"%s\"}\n", id);
  profile_free(profile);
  return status;
}

static int explain(struct errand *errand) {
  struct desk *desk = errand->desk;
  struct evidence *evidence = NULL;
  int status = require_target(errand);

  if (status < 0)
    return status;

  int cancel = open_cancel(errand);
  status = count_recording(errand);
  if (status == 0)
    status = diagnosis_gather(desk->settings, &desk->setup,
                              errand->order.target, errand->order.seconds,
                              cancel, &evidence, &errand->error);
  desk->recordings--;
  if (status == 0 && (status = why_print_json(evidence, errand->body)) < 0)
    fail_errno(&errand->error, status);
  if (cancel >= 0)
    close(cancel);
  free(evidence);
  return status;
}

/* What is stored */

static int send_saved(struct errand *errand) {
  char *bytes;
  size_t size;
  int status =
      saved_read(errand->desk->saved, errand->order.target, errand->order.saved,
                 STORE_PPROF, &bytes, &size, &errand->error);

  if (status < 0)
    return status;
  fwrite(bytes, 1, size, errand->body);
  free(bytes);
  return 0;
}

static int send_saved_diagnosis(struct errand *errand) {
  char *text;
  int status =
      saved_read(errand->desk->saved, errand->order.target, errand->order.saved,
                 STORE_WHY, &text, &(size_t){0}, &errand->error);

  if (status < 0)
    return status;

  yajl_gen json = json_writer(errand->body);
  if (json) {
    yajl_gen_map_open(json);
    put_string(json, "text", text);
    yajl_gen_map_close(json);
    yajl_gen_free(json);
  }
  free(text);
  return json ? 0 : fail_errno(&errand->error, -ENOMEM);
}

static int put_excerpt(struct channel *channel, const struct excerpt *excerpt) {
  int status = channel_put(channel, MESSAGE_SPANS, excerpt->recorded.items,
                           excerpt->recorded.count * sizeof(struct span));

  ARRAY_FOREACH (window, &excerpt->windows) {
    const struct iovec parts[] = {{&window->span, sizeof(window->span)},
                                  {window->bytes, window->size}};

    if (status == 0)
      status =
          channel_put_parts(channel, MESSAGE_WINDOW, parts, COUNT_OF(parts));
    if (status == 0)
      status = channel_flush(channel);
  }
  return status;
}

static int send_history(struct errand *errand) {
  const char *directory = errand->desk->settings->directory;
  const struct order *order = &errand->order;
  struct excerpt excerpt = {.wanted = order->span};
  struct history_dir history;

  if (!*directory)
    return fail(&errand->error, ENOENT,
                "there is no history; \"Continuous true\" keeps one");
  if (require_target(errand) == -ENXIO)
    return -ENXIO;

  int status = history_open(&history, directory, &errand->error);
  if (status == 0 && history_lacks_end_of(&history, order->span))
    recorder_flush(errand->desk->recorder);
  if (status == 0)
    status = excerpt_read(&excerpt, &history, order->target, &errand->error);
  if (status == 0 && (status = put_excerpt(&errand->channel, &excerpt)) < 0)
    fail_errno(&errand->error, status);
  excerpt_done(&excerpt);
  history_close(&history);
  return status;
}

/* Any order */

static int carry_out(struct errand *errand) {
  struct desk *desk = errand->desk;
  int status;

  switch (errand->order.kind) {
  case ORDER_TARGETS:
    status = registry_put(registry_of(errand), &errand->channel);
    return status < 0 ? fail_errno(&errand->error, status) : 0;
  case ORDER_TIMELINE:
    return timeline_write(desk->settings, registry_of(errand), desk->saved,
                          &errand->order, errand->body, &errand->error);
  case ORDER_SAVED:
    return send_saved(errand);
  case ORDER_HISTORY:
    return send_history(errand);
  case ORDER_WHY:
    return *errand->order.saved ? send_saved_diagnosis(errand)
                                : explain(errand);
  case ORDER_FLUSH:
    if (errand->order.span.until)
      recorder_flush(desk->recorder);
    fputs(desk->settings->directory, errand->body);
    return 0;
  default:
    return record(errand);
  }
}

/* The HTTP helper has checked it too, but may have been taken over. */
static bool take_order(struct errand *errand) {
  struct order *order = &errand->order;
  struct message message;

  if (channel_await(&errand->channel, ORDER_PATIENCE_MS, &message) <= 0 ||
      message.size != sizeof(*order))
    return false;
  memcpy(order, message.data, sizeof(*order));
  order->target[NAME_SIZE - 1] = order->saved[SAVED_ID_SIZE - 1] = '\0';
  return order->kind < NR_ORDER_KINDS && order->type < NR_TYPES &&
         order->seconds <= errand->desk->settings->max_seconds &&
         order->span.from >= 0 && order->span.until >= order->span.from &&
         text_is_made_of(order->target, NAME_CHARACTERS);
}

static void answer(struct errand *errand) {
  struct ending ending = {0};
  char *body = NULL;
  size_t size = 0;

  errand->body = open_memstream(&body, &size);
  if (!errand->body)
    return;
  ending.status = carry_out(errand);

  bool is_whole = !ferror(errand->body);
  is_whole &= fclose(errand->body) == 0;
  if (ending.status == 0 &&
      (!is_whole ||
       channel_put(&errand->channel, MESSAGE_BODY, body, size) < 0))
    ending.status = fail_errno(&errand->error, -ENOMEM);
  free(body);
  if (ending.status < 0)
    fail(&ending.error, 0, "%s", errand->error.text);
  if (channel_put(&errand->channel, MESSAGE_END, &ending, sizeof(ending)) == 0)
    channel_flush(&errand->channel);
}

static void *run_errand(void *data) {
  struct errand *errand = data;
  struct desk *desk = errand->desk;

  if (take_order(errand))
    answer(errand);
  channel_close(&errand->channel);
  free(errand);
  if (desk->orders == 1)
    malloc_trim(0);
  desk->orders--;
  return NULL;
}

void desk_serve(struct desk *desk, int connection) {
  struct errand *errand =
      desk->orders++ < desk->settings->max_connections + SPARE_ORDERS
          ? malloc(sizeof(*errand))
          : NULL;

  if (errand) {
    *errand = (struct errand){
        .desk = desk,
        .channel = {.fd = connection, .max_size = sizeof(struct order)}};
    if (thread_start("cgperf order", run_errand, errand, NULL,
                     &(struct error){0}) == 0)
      return;
  }
  free(errand);
  close(connection);
  desk->orders--;
}
