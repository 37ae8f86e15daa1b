// SPDX-License-Identifier: MIT
#include "run/collector.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/model.h"
#include "base/signals.h"
#include "base/text.h"
#include "run/control.h"
#include "run/folder.h"
#include "run/prometheus.h"
#include "run/scraper.h"
#include "run/watch.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define MAX_RUN_DAYS 7 /* for one that was forgotten */
#define MAX_TOKEN_BYTES 16384

struct collector {
  struct collection collection;
  struct watch watch;
  size_t nr_scrapers;
  struct scraper scrapers[RUN_MAX_SOURCES];

  struct remote prometheus;
  struct busy_time busy_before;

  sigset_t caught;
  int folder, signals, control, events, stop_scrapers;
  struct wrapped *command;
  int ready;
  bool begun, said_unsaved;
};

static int add_url(struct collector *collector, const char *url,
                   struct progress progress, struct error *error) {
  struct scraper *scraper = &collector->scrapers[collector->nr_scrapers++];
  struct run_source *source = progress.source;
  const bool *wanted = collector->collection.plan.wanted;

  scraper->progress = progress;
  if (!wanted[KIND_CPU] && !wanted[KIND_HEAP])
    return fail(error, EINVAL,
                "a URL gives only the modes cpu and heap; offcpu and allocs "
                "need a target on this host");

  int status = remote_parse(url, REMOTE_PPROF, &scraper->remote, error);
  text_format(source->origin, sizeof(source->origin), "%s",
              scraper->remote.shown);
  if (!*source->label)
    text_format(source->label, sizeof(source->label), "%s",
                scraper->remote.label);
  return status;
}

static int add_cgroup(struct collector *collector, const char *cgroup,
                      struct progress progress, struct error *error) {
  struct run_source *source = progress.source;
  const char *port = strrchr(cgroup, ':'), *password = strchr(cgroup, ':');

  if (!*cgroup)
    return fail(error, EINVAL, "it is empty");
  /* Or it would be awaited as a cgroup, and its password put on record. */
  if (*cgroup != '/' && port &&
      (strspn(port + 1, TEXT_DIGITS) || strchr(password, '@')))
    return fail(error, EINVAL, "a URL begins with http:// or https://");
  text_format(source->origin, sizeof(source->origin), "%s", cgroup);
  if (!*source->label)
    label_from(cgroup, source->label);
  return watch_add(&collector->watch, cgroup, progress, error);
}

int collector_add(struct collector *collector, const char *argument,
                  struct error *error) {
  struct run *run = &collector->collection.run;
  size_t length = strcspn(argument, "=/:");
  int status = 0;

  if (run->nr_sources == RUN_MAX_SOURCES)
    return fail(error, EINVAL, "a run has at most %d sources", RUN_MAX_SOURCES);

  struct run_source *source = &run->sources[run->nr_sources++];
  struct progress progress = {.collection = &collector->collection,
                              .source = source};
  if (argument[length] == '=') {
    if (!text_format(source->label, RUN_NAME_SIZE, "%.*s", (int)length,
                     argument))
      *source->label = '\0';
    status = run_check_name(source->label, "a label", error);
    argument += length + 1;
  }
  if (status == 0)
    status = strstr(argument, "://")
                 ? add_url(collector, argument, progress, error)
                 : add_cgroup(collector, argument, progress, error);
  for (struct run_source *other = run->sources; !status && other < source;
       other++)
    if (strcmp(other->label, source->label) == 0)
      status = fail(error, EINVAL,
                    "the label \"%s\" is taken; give another with LABEL=SOURCE",
                    source->label);
  /* By number, since a URL may hold a password. */
  return status < 0 ? fail_in(error, status, "source %zu", run->nr_sources) : 0;
}

int collector_add_command(struct collector *collector, const char *cgroup,
                          struct error *error) {
  char source[PATH_MAX + 16];

  collector->collection.run.command.is_source = true;
  text_format(source, sizeof(source), "command=%s", cgroup);
  return collector_add(collector, source, error);
}

static int add_prometheus(struct collector *collector, struct error *error) {
  struct alerts *alerts = &collector->collection.run.alerts;

  int status = remote_parse(collector->collection.plan.prometheus,
                            REMOTE_PROMETHEUS, &collector->prometheus, error);
  text_format(alerts->origin, sizeof(alerts->origin), "%s",
              collector->prometheus.shown);
  fail(&alerts->problem, EAGAIN, "they are read when the run ends");
  return status < 0 ? fail_in(error, status, "--prometheus") : 0;
}

static int read_token(struct collector *collector, struct error *error) {
  const char *path = collector->collection.plan.token_file, *token;
  char *text;

  if (file_read_text(AT_FDCWD, path, MAX_TOKEN_BYTES, &text, error) < 0)
    return fail_in(error, -EIO, "cannot read %s", path);

  size_t length = text_only_word(text, &token);
  collector->collection.token = strndup(token, length);
  free(text);
  if (length == 0)
    return fail(error, EIO, "%s must hold one word of ASCII, the token", path);
  return collector->collection.token ? 0 : fail_errno(error, -ENOMEM);
}

int collector_new(const struct run_plan *plan, struct collector **ret,
                  struct error *error) {
  struct collector *collector = calloc(1, sizeof(*collector));
  if (!collector)
    return fail_errno(error, -ENOMEM);

  collector->folder = collector->signals = collector->control =
      collector->events = collector->stop_scrapers = -1;
  collector->collection.plan = *plan;
  collector->collection.run.interval = clock_seconds(plan->interval);
  collector->watch.collection = collector->watch.samplers.collection =
      &collector->collection;
  pthread_mutex_init(&collector->collection.lock, NULL);

  int status = run_check_name(plan->name, "the name of a run", error);
  if (status == 0 && plan->prometheus)
    status = add_prometheus(collector, error);
  if (status == 0 && plan->token_file)
    status = read_token(collector, error);
  if (status == 0 && plan->ca_file && access(plan->ca_file, R_OK) < 0)
    status =
        fail(error, EIO, "cannot read %s: %s", plan->ca_file, strerror(errno));
  if (status < 0)
    collector_free(collector);
  else
    *ret = collector;
  return status;
}

static void close_control(struct collector *collector) {
  if (collector->control >= 0)
    control_close(&collector->collection.run, collector->control);
  collector->control = -1;
}

void collector_free(struct collector *collector) {
  if (!collector)
    return;

  const int fds[] = {collector->folder, collector->signals, collector->events,
                     collector->stop_scrapers};
  watch_done(&collector->watch);
  close_control(collector);
  if (collector->folder >= 0 && !collector->begun)
    run_discard(&collector->collection.run);
  for (size_t i = 0; i < COUNT_OF(fds); i++)
    if (fds[i] >= 0)
      close(fds[i]);
  run_done(&collector->collection.run);
  pthread_mutex_destroy(&collector->collection.lock);
  free(collector->collection.token);
  free(collector);
}

const struct run *collector_run(const struct collector *collector) {
  return &collector->collection.run;
}

static int open_events(struct collector *collector, struct error *error) {
  struct epoll_event readable = {.events = EPOLLIN};

  collector->signals =
      signals_catch((const int[]){SIGQUIT, SIGCHLD, 0}, &collector->caught);
  collector->stop_scrapers = eventfd(0, EFD_CLOEXEC);
  collector->events = collector->watch.events = epoll_create1(EPOLL_CLOEXEC);
  if (collector->signals < 0 || collector->stop_scrapers < 0 ||
      collector->events < 0 ||
      epoll_ctl(collector->events, EPOLL_CTL_ADD, collector->signals,
                &readable) ||
      epoll_ctl(collector->events, EPOLL_CTL_ADD, collector->control,
                &readable))
    return fail_errno(error, -errno);
  return 0;
}

/* A mistyped URL should be seen now, though the server may come up later. */
static void try_prometheus(const struct collector *collector) {
  struct alerts trial = collector->collection.run.alerts;

  prometheus_read_alerts(collector->prometheus.base,
                         &collector->collection.plan, 1, &trial);
  alerts_done(&trial);
}

int collector_open(struct collector *collector, struct error *error) {
  const struct run_plan *plan = &collector->collection.plan;
  struct run *run = &collector->collection.run;

  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  if ((collector->nr_scrapers || plan->prometheus) &&
      curl_global_init(CURL_GLOBAL_DEFAULT))
    return fail(error, EIO, "libcurl cannot start");
  if (plan->prometheus)
    try_prometheus(collector);
  collector->folder = run_create(run, plan->dir, plan->name, error);
  if (collector->folder < 0)
    return collector->folder;
  collector->collection.began = clock_now();
  collector->control = control_open(run, error);
  if (collector->control < 0)
    return collector->control;

  int status = open_events(collector, error);
  return status < 0 ? status : watch_try(&collector->watch, error);
}

/* With a command, a signal is the command's business, and its end is ours. */
static bool take_signals(struct collector *collector) {
  struct wrapped *command = collector->command;
  struct signalfd_siginfo signal;
  bool ends = false;

  while (read(collector->signals, &signal, sizeof(signal)) > 0) {
    if (signal.ssi_signo == SIGCHLD)
      continue;
    ends = true;
    /* The terminal has told the command itself. */
    if (command && command->command && signal.ssi_code != SI_KERNEL)
      kill(command->command, (int)signal.ssi_signo);
  }
  return command ? wrapped_has_ended(command) : ends;
}

static bool is_to_stop(struct collector *collector) {
  return take_signals(collector) || read(collector->control, &(char){0}, 1) > 0;
}

static void save_manifest(struct collector *collector) {
  struct error error;

  if (collection_save(&collector->collection, &error) < 0)
    log_once(&collector->said_unsaved, LOG_WARNING, "%s", error.text);
}

static void begin_to_watch_host(struct collector *collector) {
  const struct host *host = collector->collection.plan.host;
  struct run_host *about = &collector->collection.run.host;
  struct model model;

  about->is_known = model_detect(host, &model) == 0 &&
                    host_busy_time(host, NULL, &collector->busy_before) == 0;
  about->may_be_vm = about->is_known && model.may_be_vm;
}

static double seconds_between(uint64_t before, uint64_t after) {
  return clock_seconds(after - MIN(before, after));
}

static void note_times(struct collector *collector) {
  const struct busy_time *before = &collector->busy_before;
  struct run *run = &collector->collection.run;
  struct busy_time now;

  run->seconds = collection_seconds(&collector->collection);
  if (host_busy_time(collector->collection.plan.host, NULL, &now) == 0) {
    run->host.busy = seconds_between(before->total, now.total);
    run->host.stolen = seconds_between(before->stolen, now.stolen);
  }
}

static int take_rounds(struct collector *collector, struct error *error) {
  struct collection *collection = &collector->collection;
  uint64_t interval = collection->plan.interval;
  uint64_t tick = collection->began + interval;

  while (!is_to_stop(collector) && collection_is_open(collection)) {
    if (clock_now() >= tick) {
      watch_tick(&collector->watch);
      note_times(collector);
      save_manifest(collector);
      tick += ((clock_now() - tick) / interval + 1) * interval;
    }
    if (collection->run.seconds > MAX_RUN_DAYS * 86400.0)
      return fail(error, ETIME, "a run ends after %d days", MAX_RUN_DAYS);
    watch_wait(&collector->watch, tick);
  }
  return 0;
}

/* Returns false if it was stopped meanwhile. */
static bool sit_out_delay(struct collector *collector) {
  uint64_t end = clock_now() + collector->collection.plan.delay;

  while (clock_now() < end) {
    if (is_to_stop(collector))
      return false;
    watch_wait(&collector->watch, end);
  }
  return true;
}

static void let_work_begin(struct collector *collector) {
  if (collector->command)
    wrapped_release(collector->command);
  if (collector->ready >= 0 && write(collector->ready, "", 1) == 1)
    collector->ready = -1;
}

static int collect(struct collector *collector, struct error *error) {
  int status = 0;

  if (collector->collection.plan.delay > 0)
    let_work_begin(collector);
  if (!sit_out_delay(collector)) {
    log_message(LOG_WARNING, "the run ended within its --delay");
    return 0;
  }
  collector->collection.began = UINT64_MAX; /* what is stored now is at 0 */
  watch_begin(&collector->watch);
  begin_to_watch_host(collector);
  collector->collection.began = clock_now();
  for (size_t i = 0; status == 0 && i < collector->nr_scrapers; i++)
    status = scraper_start(&collector->scrapers[i], collector->stop_scrapers);
  let_work_begin(collector);
  status =
      status < 0 ? fail_errno(error, status) : take_rounds(collector, error);

  note_times(collector);
  eventfd_write(collector->stop_scrapers, 1);
  watch_finish(&collector->watch);
  save_manifest(collector);

  /* A first download is waited for, unless a further signal comes. */
  if (take_signals(collector) || !collector->command)
    sigprocmask(SIG_UNBLOCK, &collector->caught, NULL);
  for (size_t i = 0; i < collector->nr_scrapers; i++)
    scraper_join(&collector->scrapers[i]);
  return status;
}

static void wait_for_command(struct collector *collector) {
  const struct wrapped *command = collector->command;
  struct run_command *about = &collector->collection.run.command;

  while (!take_signals(collector))
    poll(&(struct pollfd){.fd = collector->signals, .events = POLLIN}, 1, -1);
  about->has_ended = true;
  about->status = command->status;
  about->seconds =
      seconds_between(collector->collection.began, command->ended_at);
  collector->begun = !command->could_not_start;
}

int collector_collect(struct collector *collector, struct wrapped *command,
                      int ready, struct error *error) {
  struct collection *collection = &collector->collection;

  collector->begun = true;
  collector->ready = ready;
  collector->command = command;
  collection->run.command.is_on_record = command != NULL;

  int status = collect(collector, error);
  if (collection->plan.prometheus)
    prometheus_read_alerts(collector->prometheus.base, &collection->plan,
                           collection_seconds(collection),
                           &collection->run.alerts);
  collection->run.finished = status == 0;
  if (command && wrapped_has_ended(command))
    wait_for_command(collector);
  save_manifest(collector);
  close_control(collector);
  if (command && !collection->run.command.has_ended) {
    wait_for_command(collector);
    save_manifest(collector);
  }
  sigprocmask(SIG_UNBLOCK, &collector->caught, NULL);
  return status;
}
