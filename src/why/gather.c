// SPDX-License-Identifier: MIT
#include "why/gather.h"

#include "base/file.h"
#include "base/text.h"
#include "history/span.h"
#include "monitor/monitor.h"
#include "why/cgroups.h"
#include "why/earlier.h"
#include "why/figures.h"
#include "why/profiles.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Short reads find the neighbours early, and lose little if the target ends. */
#define READ_INTERVAL (250 * NS_PER_MS)

/* A neighbour is sampled once it has caused this much waiting in a second. */
#define LEAST_DELAY 0.005

struct gathering {
  const struct why_request *request;
  struct settings settings;
  struct monitor *monitor;
  struct snapshot snapshot;
  struct figures figures;
  struct target_cgroups cgroups;
  struct profiles profiles;
  enum presence presence;
};

/* Setting up */

static int add_block(struct settings *settings,
                     const struct roster_entry *entry, const char *group,
                     struct error *error) {
  int status =
      settings_select_exactly(settings, entry->name, &entry->cgroups, error);

  if (status < 0 || !group || !entry->cgroups.count)
    return status;
  return settings_collect(
      settings, &settings->blocks.items[settings->blocks.count - 1]->collect,
      group, error);
}

static int choose_settings(struct settings *settings,
                           const struct why_request *request,
                           struct error *error) {
  const bool *ignored = request->sampling.ignored_cpus;

  settings->engine = request->engine;
  settings->skip_idle = settings->whole_host = false;
  settings->observer = host_check_pids(request->host) == 0 ? getpid() : 0;
  if (*request->host->prefix)
    memcpy(settings->host_root, request->host->prefix, PATH_MAX);
  if (ignored && !(settings->ignored_cpus = malloc(CPUS_MAX)))
    return fail_errno(error, -ENOMEM);
  if (ignored)
    memcpy(settings->ignored_cpus, ignored, CPUS_MAX);

  int status = settings_default_groups(settings, FIGURES_GROUPS, error);
  if (status == 0)
    status = add_block(settings, request->target, NULL, error);
  ARRAY_FOREACH (entry, &request->others->entries)
    if (status == 0 && strcmp(entry->name, request->target->name) != 0)
      status = add_block(settings, entry, "sched", error);
  return status;
}

static int start_monitor(struct gathering *gathering, struct error *error) {
  /* Two threads must not be in libpfm while it sets itself up. */
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  const struct why_request *request = gathering->request;

  pthread_mutex_lock(&lock);

  int status = settings_init(&gathering->settings, error);
  if (status == 0)
    status = choose_settings(&gathering->settings, request, error);
  if (status == 0)
    status = monitor_new_for_command(&gathering->settings, request->host,
                                     &gathering->monitor, error);
  pthread_mutex_unlock(&lock);
  return status;
}

/* Watching */

/* Returns false if it is to stop early. */
static bool wait_until(struct gathering *gathering, uint64_t deadline) {
  struct pollfd fds[] = {
      {.fd = gathering->request->stop[0], .events = POLLIN},
      {.fd = gathering->request->stop[1], .events = POLLIN},
      {.fd = monitor_fd(gathering->monitor), .events = POLLIN}};

  for (uint64_t now; (now = clock_now()) < deadline;) {
    struct timespec timeout = clock_timespec(deadline - now);

    if (ppoll(fds, COUNT_OF(fds), &timeout, NULL) <= 0)
      continue;
    if (fds[0].revents || fds[1].revents)
      return false;
    monitor_follow(gathering->monitor);
  }
  return true;
}

static void sample_neighbours(struct gathering *gathering) {
  const struct figures *figures = &gathering->figures;

  for (size_t i = 0; i < MIN(figures->delays.count, MAX_NEIGHBOURS); i++) {
    struct delay_total *delay = &figures->delays.items[i];
    const struct roster_entry *target =
        delay->is_target ? roster_find(gathering->request->others, delay->name)
                         : NULL;
    const strings_t path = {.items = &(char *){delay->name}, .count = 1};

    if (delay->seconds >= LEAST_DELAY * figures->all.seconds &&
        (target || *delay->name == '/'))
      profiles_add_neighbour(&gathering->profiles, delay->name,
                             target ? &target->cgroups : &path, !target);
  }
}

/* An empty cgroup is watched further, as its next job may be about to start. */
static int watch(struct gathering *gathering, struct error *error) {
  const struct why_request *request = gathering->request;
  uint64_t length = (uint64_t)(request->seconds * NS_PER_SECOND);
  uint64_t nr_reads = MAX(1, length / READ_INTERVAL);
  bool goes_on = true;

  monitor_settle_names(gathering->monitor);
  monitor_read(gathering->monitor, &gathering->snapshot);

  uint64_t start = clock_now();
  for (uint64_t read = 1; read <= nr_reads && goes_on; read++) {
    goes_on = wait_until(gathering, start + length / nr_reads * read);
    monitor_read(gathering->monitor, &gathering->snapshot);

    int was_active = figures_add(&gathering->figures, &gathering->snapshot,
                                 request->target->name);
    if (was_active < 0)
      return fail_errno(error, was_active);
    gathering->presence = target_cgroups_presence(&gathering->cgroups);
    if (was_active || gathering->presence == TARGET_HAS_THREADS)
      figures_mark_alive(&gathering->figures);
    goes_on &= gathering->presence != TARGET_REMOVED;
    sample_neighbours(gathering);
    profiles_drain(&gathering->profiles);
  }
  return 0;
}

/* Writing it down */

static void note_missing_figures(const struct gathering *gathering,
                                 struct evidence *evidence) {
  if (isnan(evidence->waiting))
    evidence_note_unseen(
        evidence, "Which cgroups keep it waiting: %s.",
        snapshot_value(&gathering->snapshot, NAME_SELF, "sched-available") > 0
            ? "too many of the scheduler's events were lost"
            : monitor_why_no_waits(gathering->monitor));
  if (isnan(evidence->cycles) || isnan(evidence->cache_misses))
    evidence_note_unseen(evidence,
                         "Stalls on caches and memory: no hardware counters "
                         "could be read, as in most VMs.");
  if (isnan(evidence->memory_usage))
    evidence_note_unseen(evidence,
                         "How much memory it uses: its cgroup has no memory "
                         "controller.");
  if (isnan(evidence->memory_some) && !evidence->has_wait_profile)
    evidence_note_unseen(evidence,
                         "Waits for memory and for disks: " NO_PSI ".");
}

/* Processes in the root cgroup have no name but that of everything else. */
static void name_neighbours(struct evidence *evidence) {
  for (size_t i = 0; i < evidence->nr_neighbours; i++) {
    struct seen_neighbour *neighbour = &evidence->neighbours[i];

    if (strcmp(neighbour->name, "/") == 0)
      text_format(neighbour->name, EVIDENCE_TEXT_SIZE, NAME_OTHER);
    else if (!strchr("(.", *neighbour->name)) /* unknown, or cut short */
      memcpy(neighbour->argument, neighbour->name, EVIDENCE_TEXT_SIZE);
  }
}

static double stolen_since(const struct host *host,
                           const struct busy_time *before) {
  struct busy_time now;

  if (host_busy_time(host, NULL, &now) < 0 || now.stolen < before->stolen ||
      now.total <= before->total)
    return NAN;

  double stolen = (double)(now.stolen - before->stolen);
  return stolen / (stolen + (double)(now.total - before->total));
}

static int gather(struct gathering *gathering, struct evidence *evidence,
                  struct error *error) {
  const struct why_request *request = gathering->request;
  const struct figures *figures = &gathering->figures;
  struct busy_time busy = {.total = UINT64_MAX};
  int64_t began = date_ms();

  int status = start_monitor(gathering, error);
  if (status < 0)
    return status;
  profiles_start(&gathering->profiles, request->host, request->target,
                 request->sampling);
  status = target_cgroups_open(&gathering->cgroups, request->host,
                               &request->target->cgroups, error);
  host_busy_time(request->host, NULL, &busy);
  if (status < 0 || (status = watch(gathering, error)) < 0)
    return status;

  figures_report(figures, evidence);
  evidence->has_ended = gathering->presence != TARGET_HAS_THREADS;
  evidence->stolen = stolen_since(request->host, &busy);
  target_cgroups_report(&gathering->cgroups, evidence);
  if (evidence->seconds <= 0)
    return 0;
  profiles_report(&gathering->profiles,
                  figures->all.seconds - figures->alive.seconds, evidence);
  name_neighbours(evidence);
  note_missing_figures(gathering, evidence);
  if (evidence->has_cpu_profile)
    earlier_look_up(evidence, request->history, began);
  if (isnan(evidence->running) && isnan(evidence->cpu_some) &&
      !evidence->has_cpu_profile)
    return fail(error, EPERM, "nothing could be measured: %s",
                gathering->profiles.cpu.error.text);
  return 0;
}

int evidence_gather(const struct why_request *request, struct evidence **ret,
                    struct error *error) {
  struct gathering *gathering = calloc(1, sizeof(*gathering));
  struct evidence *evidence = evidence_new();

  if (!gathering || !evidence) {
    free(gathering);
    free(evidence);
    return fail_errno(error, -ENOMEM);
  }
  gathering->request = request;
  text_format(evidence->target, EVIDENCE_TEXT_SIZE, "%s",
              request->target->name);
  text_format(evidence->argument, EVIDENCE_TEXT_SIZE, "%s",
              request->argument ? request->argument : request->target->name);

  log_mute(true);
  int status = gather(gathering, evidence, error);
  profiles_done(&gathering->profiles);
  target_cgroups_close(&gathering->cgroups);
  monitor_free(gathering->monitor);
  log_mute(false);

  figures_done(&gathering->figures);
  snapshot_done(&gathering->snapshot);
  settings_done(&gathering->settings);
  free(gathering);
  if (status < 0)
    free(evidence);
  else
    *ret = evidence;
  return status;
}
