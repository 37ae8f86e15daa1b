// SPDX-License-Identifier: MIT
#include "cli/collector.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/signals.h"
#include "cli/watch.h"
#include "report/control.h"
#include "report/scraper.h"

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

#define LOOK_INTERVAL NS_PER_SECOND /* for cgroups that come and go */
#define MAX_RUN_DAYS 7              /* for one that was forgotten */
#define MAX_TOKEN_BYTES 16384

const struct option collector_options[] = {
    {"ca-file", required_argument, NULL, RUN_CA_FILE},
    {"delay", required_argument, NULL, RUN_DELAY},
    {"mode", required_argument, NULL, RUN_MODE},
    {"no-counters", no_argument, NULL, RUN_NO_COUNTERS},
    {"timeout", required_argument, NULL, RUN_TIMEOUT},
    {"token-file", required_argument, NULL, RUN_TOKEN_FILE},
    {"wait", required_argument, NULL, RUN_WAIT},
    OPTION_DIR,
    {0},
};

struct collector {
  const char *name;
  struct ledger ledger;
  struct watch watch;
  size_t nr_scrapers;
  struct scraper scrapers[RUN_MAX_SOURCES];
  char *token;

  sigset_t caught;
  int signals, control, events, stop_scrapers;
  struct enclosure *command;
  int ready;
  bool created, begun, said_unsaved;
};

static int add_url(struct collector *collector, const char *url,
                   struct account account, struct error *error) {
  struct scraper *scraper = &collector->scrapers[collector->nr_scrapers++];
  struct run_source *source = account.source;

  scraper->account = account;

  int status = remote_parse(url, &scraper->remote, error);
  text_format(source->origin, sizeof(source->origin), "%s",
              scraper->remote.shown);
  if (!*source->label)
    text_format(source->label, sizeof(source->label), "%s",
                scraper->remote.label);
  return status;
}

static int add_cgroup(struct collector *collector, const char *cgroup,
                      struct account account, struct error *error) {
  struct run_source *source = account.source;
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
  return watch_add(&collector->watch, cgroup, account, error);
}

int collector_add(struct collector *collector, const char *argument,
                  struct error *error) {
  struct run *run = &collector->ledger.run;
  size_t length = strcspn(argument, "=/:");
  int status = 0;

  if (run->nr_sources == RUN_MAX_SOURCES)
    return fail(error, EINVAL, "a run has at most %d sources", RUN_MAX_SOURCES);

  struct run_source *source = &run->sources[run->nr_sources++];
  struct account account = {.ledger = &collector->ledger, .source = source};
  if (argument[length] == '=') {
    if (!text_format(source->label, RUN_NAME_SIZE, "%.*s", (int)length,
                     argument))
      *source->label = '\0';
    status = run_check_name(source->label, "a label", error);
    argument += length + 1;
  }
  if (status == 0)
    status = strstr(argument, "://")
                 ? add_url(collector, argument, account, error)
                 : add_cgroup(collector, argument, account, error);
  for (struct run_source *other = run->sources; !status && other < source;
       other++)
    if (strcmp(other->label, source->label) == 0)
      status = fail(error, EINVAL,
                    "the label \"%s\" is taken; give another with LABEL=SOURCE",
                    source->label);
  /* By number, since a URL may hold a password. */
  return status < 0 ? fail_in(error, status, "source %zu", run->nr_sources) : 0;
}

static int read_token(struct collector *collector, struct error *error) {
  const char *path = run_options.token_file, *token;
  char *text;

  if (file_read_text(AT_FDCWD, path, MAX_TOKEN_BYTES, &text, error) < 0)
    return fail_in(error, -EIO, "cannot read %s", path);

  size_t length = text_only_word(text, &token);
  collector->ledger.plan.token = collector->token = strndup(token, length);
  free(text);
  if (length == 0)
    return fail(error, EIO, "%s must hold one word of ASCII, the token", path);
  return collector->token ? 0 : fail_errno(error, -ENOMEM);
}

int collector_new(struct options *options, struct collector **ret,
                  struct error *error) {
  struct collector *collector = calloc(1, sizeof(*collector));
  if (!collector)
    return fail_errno(error, -ENOMEM);

  collector->name = *options->arguments;
  collector->signals = collector->control = collector->events =
      collector->stop_scrapers = -1;
  collector->watch.options = options;
  collector->watch.with_counters = !run_options.no_counters;
  collector->ledger.run.interval = options->seconds;
  collector->ledger.plan = (struct plan){
      .wanted = {run_options.wanted[KIND_CPU], run_options.wanted[KIND_HEAP]},
      .interval = ns_of(options->seconds),
      .patience = ns_of(run_options.wait),
      .timeout = ns_of(run_options.timeout),
      .ca_file = run_options.ca_file};
  pthread_mutex_init(&collector->ledger.lock, NULL);

  int status = run_check_name(collector->name, "the name of a run", error);
  for (int i = 1; status == 0 && i < options->nr_arguments; i++)
    status = collector_add(collector, options->arguments[i], error);
  if (status == 0 && run_options.token_file)
    status = read_token(collector, error);
  if (status == 0 && run_options.ca_file &&
      access(run_options.ca_file, R_OK) < 0)
    status = fail(error, EIO, "cannot read %s: %s", run_options.ca_file,
                  strerror(errno));
  if (status < 0)
    collector_free(collector);
  else
    *ret = collector;
  return status;
}

static void close_control(struct collector *collector) {
  if (collector->control >= 0)
    control_close(&collector->ledger.run, collector->control);
  collector->control = -1;
}

void collector_free(struct collector *collector) {
  if (!collector)
    return;

  const int fds[] = {collector->signals, collector->events,
                     collector->stop_scrapers};
  watch_done(&collector->watch);
  close_control(collector);
  for (size_t i = 0; i < COUNT_OF(fds); i++)
    if (fds[i] >= 0)
      close(fds[i]);
  if (collector->created && !collector->begun)
    run_discard(&collector->ledger.run);
  run_done(&collector->ledger.run);
  pthread_mutex_destroy(&collector->ledger.lock);
  free(collector->token);
  free(collector);
}

const struct run *collector_run(const struct collector *collector) {
  return &collector->ledger.run;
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

int collector_open(struct collector *collector, struct error *error) {
  struct run *run = &collector->ledger.run;

  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  if (collector->nr_scrapers && curl_global_init(CURL_GLOBAL_DEFAULT))
    return fail(error, EIO, "libcurl cannot start");

  int status = run_create(run, run_options.dir, collector->name, error);
  if (status < 0)
    return status;
  collector->created = true;
  collector->ledger.began = clock_now();
  collector->control = control_open(run, error);
  if (collector->control < 0)
    return collector->control;
  status = open_events(collector, error);
  return status < 0 ? status : watch_try(&collector->watch, error);
}

/* With a command, a signal is the command's business, and its end is ours. */
static bool take_signals(struct collector *collector) {
  struct enclosure *command = collector->command;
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
  return command ? enclosure_has_ended(command) : ends;
}

static bool is_to_stop(struct collector *collector) {
  return take_signals(collector) || read(collector->control, &(char){0}, 1) > 0;
}

static void save_manifest(struct collector *collector) {
  struct error error;

  if (ledger_save(&collector->ledger, &error) < 0)
    log_once(&collector->said_unsaved, LOG_WARNING, "%s", error.text);
}

static void note_length(struct ledger *ledger) {
  ledger->run.seconds = clock_seconds(clock_now() - ledger->began);
}

static int take_rounds(struct collector *collector, struct error *error) {
  struct ledger *ledger = &collector->ledger;
  uint64_t interval = ledger->plan.interval, tick = ledger->began + interval;
  uint64_t look = ledger->began + LOOK_INTERVAL;

  while (!is_to_stop(collector) && ledger_is_open(ledger)) {
    uint64_t now = clock_now();

    if (now >= MIN(look, tick)) {
      watch_look(&collector->watch);
      look = clock_now() + LOOK_INTERVAL;
      if (now < tick)
        watch_prime(&collector->watch);
    }
    if (now >= tick) {
      watch_tick(&collector->watch);
      note_length(ledger);
      save_manifest(collector);
      tick += ((clock_now() - tick) / interval + 1) * interval;
    }
    if (ledger->run.seconds > MAX_RUN_DAYS * 86400.0)
      return fail(error, ETIME, "a run ends after %d days", MAX_RUN_DAYS);
    watch_wait(&collector->watch, MIN(look, tick));
  }
  return 0;
}

/* Returns false if it was stopped meanwhile. */
static bool sit_out_delay(struct collector *collector) {
  uint64_t end = clock_now() + ns_of(run_options.delay);

  while (clock_now() < end) {
    if (is_to_stop(collector))
      return false;
    watch_wait(&collector->watch, end);
  }
  return true;
}

static void let_work_begin(struct collector *collector) {
  if (collector->command && collector->command->gate >= 0)
    enclosure_release(collector->command);
  if (collector->ready >= 0 && write(collector->ready, "", 1) == 1)
    collector->ready = -1;
}

static int collect(struct collector *collector, struct error *error) {
  int status = 0;

  if (run_options.delay > 0)
    let_work_begin(collector);
  if (!sit_out_delay(collector)) {
    log_message(LOG_WARNING, "the run ended within its --delay");
    return 0;
  }
  watch_begin(&collector->watch);
  collector->ledger.began = clock_now();
  /* A command that is still held is a copy of this process. */
  if (!collector->command || !*collector->command->cgroup ||
      run_options.delay > 0)
    watch_prime(&collector->watch);
  for (size_t i = 0; status == 0 && i < collector->nr_scrapers; i++)
    status = scraper_start(&collector->scrapers[i], collector->stop_scrapers);
  let_work_begin(collector);
  status =
      status < 0 ? fail_errno(error, status) : take_rounds(collector, error);

  note_length(&collector->ledger);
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

int collector_collect(struct collector *collector, struct enclosure *command,
                      int ready, struct error *error) {
  collector->begun = true;
  collector->ready = ready;
  collector->command = command;

  int status = collect(collector, error);
  collector->ledger.run.finished = status == 0;
  save_manifest(collector);
  close_control(collector);
  while (!take_signals(collector) && command)
    poll(&(struct pollfd){.fd = collector->signals, .events = POLLIN}, 1, -1);
  sigprocmask(SIG_UNBLOCK, &collector->caught, NULL);
  return status;
}
