// SPDX-License-Identifier: MIT
#include "monitor/monitor.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "monitor/contention_stage.h"
#include "monitor/counters_source.h"
#include "monitor/pause.h"
#include "monitor/publisher.h"
#include "monitor/source.h"
#include "rdt/resctrl.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>

/* The roster is written whole, so a long one is written less often. */
#define ROSTER_PAUSE_PER_CGROUP (10 * NS_PER_MS)

#define PREFETCH_AHEAD 32

enum self_series {
  SELF_TARGETS,
  SELF_DROPPED,
  SELF_DESCRIPTORS,
  SELF_RMIDS,
  SELF_READ_SECONDS,
  SELF_PAUSED,
  SELF_SWITCHES_MISSED,
  SELF_ERRORS,
  NR_SELF_SERIES,
};

struct group_state {
  struct source *source;
  struct series available, withheld;
  size_t nr_withheld;
};

struct monitor {
  const struct settings *settings;
  struct host host;
  struct tree *tree;
  struct targets targets;
  struct source_context context;
  struct source *sources[NR_SOURCES];
  struct contention *contention; /* NULL unless it is turned on */
  struct engine *engine;
  struct pause pause;
  struct publisher *publisher;
  uint64_t publish_after; /* 0: not publishing */
  uint64_t published;     /* the version of the targets in /run */
  int epoll, timer;
  uint64_t timer_due;

  uint64_t last_read; /* 0 before the first */
  uint64_t errors;
  bool said_incomplete;
  bool was_unsure;          /* of who was active, in the last read */
  bool has_gaps, said_gaps; /* in this read, any target may lack a part */
  struct series self[NR_SELF_SERIES];
  struct group_state groups[MAX_SELECTED_GROUPS];
};

static bool on_track(void *data, struct member *member, uint64_t groups,
                     bool newborn) {
  struct monitor *monitor = data;
  bool whole = true;

  for (int s = 0; s < NR_SOURCES; s++) {
    struct source *source = monitor->sources[s];
    if (source->ops->track)
      whole &= source->ops->track(source, member, groups, newborn);
  }
  return whole;
}

static void on_forget(void *data, struct target *target) {
  struct monitor *monitor = data;

  for (int s = 0; s < NR_SOURCES; s++) {
    struct source *source = monitor->sources[s];
    if (source->ops->forget)
      source->ops->forget(source, target);
  }
}

static void retry_names(struct monitor *monitor, enum retry which) {
  uint64_t due = targets_retry_names(&monitor->targets, which);
  struct itimerspec setting = {.it_value = clock_timespec(due)};

  /* Every batch of cgroup events ends here. */
  runtimes_forget(&monitor->targets.runtimes);

  /* Setting the timer also takes back its last expiry. */
  if (due != monitor->timer_due &&
      timerfd_settime(monitor->timer, TFD_TIMER_ABSTIME, &setting, NULL) == 0)
    monitor->timer_due = due;
}

static void follow_pause(struct monitor *monitor) {
  struct source *counters = monitor->sources[SOURCE_COUNTERS];

  counters->ops->pause(counters, pause_check(&monitor->pause));
}

static void follow_cgroups(struct monitor *monitor) {
  engine_follow(monitor->engine);
  for (int s = 0; s < NR_SOURCES; s++)
    if (monitor->sources[s]->ops->follow)
      monitor->sources[s]->ops->follow(monitor->sources[s]);
}

void monitor_follow(struct monitor *monitor) {
  if (pause_drain_events(&monitor->pause))
    follow_pause(monitor);
  follow_cgroups(monitor);
  retry_names(monitor, RETRY_DUE);
}

/* Whatever starts to be measured in here has the whole of the next interval. */
static void begin_interval(struct monitor *monitor, enum retry which) {
  engine_reset(monitor->engine);
  tree_free_dead(monitor->tree, monitor->last_read);
  if (monitor->tree->stale || monitor->tree->scan_wanted ||
      !monitor->tree->root)
    tree_scan(monitor->tree);
  retry_names(monitor, which);
  targets_settle(&monitor->targets);
  engine_begin(monitor->engine);
}

void monitor_settle_names(struct monitor *monitor) {
  begin_interval(monitor, RETRY_LAST);
}

/* Returns false if the target is left out. */
static bool report_target(struct monitor *monitor, struct target *target,
                          uint64_t groups, struct snapshot *snapshot) {
  size_t values_before = snapshot->values.count;
  size_t waits_before = snapshot->waits.count;
  size_t names_before = snapshot->names.count;
  uint64_t idle = 0, withheld = 0;
  bool busy = false, unsure = false, fits = true;

  snapshot_begin(snapshot, target->name, target->name_size);
  for (; groups && fits; groups &= groups - 1) {
    size_t g = (size_t)__builtin_ctzll(groups);
    struct source *source = monitor->groups[g].source;
    enum outcome outcome =
        monitor->has_gaps ? OUTCOME_WITHHELD
                          : source->ops->report(source, target, g, snapshot);

    idle |= outcome == OUTCOME_IDLE ? BIT(g) : 0;
    withheld |= outcome == OUTCOME_WITHHELD ? BIT(g) : 0;
    busy |= outcome == OUTCOME_BUSY;
    unsure |= outcome == OUTCOME_UNSURE;
    fits = outcome != OUTCOME_NO_ROOM;
  }
  busy |= unsure && !(idle & monitor->sources[SOURCE_COUNTERS]->groups);

  /* A starved group's `running` is worth sending even if the rest is idle. */
  bool repeats_last =
      !busy && !target->has_activity && !(idle & ~target->zeros_sent);
  target->skipped = fits && monitor->settings->skip_idle && repeats_last;
  if (!fits || target->skipped) {
    snapshot->values.count = values_before;
    snapshot->waits.count = waits_before;
    snapshot->names.count = names_before;
  }
  target->zeros_sent = fits ? idle : 0;
  target->withheld = fits ? withheld : 0;
  return fits;
}

/*
 * Whether SkipIdle is sure to leave it out again, so no source need be asked.
 */
static bool stays_skipped(const struct monitor *monitor,
                          const struct target *target, uint64_t polled) {
  return target->skipped && !target->has_activity &&
         !(target->groups & polled) &&
         !target_is_awake(&monitor->targets, target);
}

/* Returns how many targets were measured. */
static size_t report_targets(struct monitor *monitor,
                             struct snapshot *snapshot) {
  uint64_t available = 0, polled = 0;
  size_t measured = 0;

  for (int s = 0; s < NR_SOURCES; s++) {
    const struct source *source = monitor->sources[s];

    available |= source->available & ~source->of_host;
    polled |= source->ops->follows_activity ? 0 : source->available;
  }
  for (size_t i = 0; i < monitor->targets.all.count; i++) {
    struct target *target = monitor->targets.all.items[i];

    /* An interval later the targets are cold, and that is most of a read. */
    if (i + PREFETCH_AHEAD < monitor->targets.all.count)
      __builtin_prefetch(monitor->targets.all.items[i + PREFETCH_AHEAD]);
    if (target->placed)
      measured +=
          snapshot->seconds <= 0 || stays_skipped(monitor, target, polled) ||
          report_target(monitor, target, target->groups & available, snapshot);
    for (uint64_t rest = target->withheld; rest; rest &= rest - 1)
      monitor->groups[__builtin_ctzll(rest)].nr_withheld++;
    target->has_activity = false;
  }
  for (size_t g = 0; snapshot->seconds > 0 && g < monitor->settings->nr_groups;
       g++)
    if (available & BIT(g))
      monitor->groups[g].nr_withheld += targets_nameless(&monitor->targets, g);
  return measured;
}

/* It is always sent, even with SkipIdle. */
static void report_other(struct monitor *monitor, struct snapshot *snapshot) {
  const struct target *other = monitor->targets.other;

  snapshot_begin(snapshot, other->name, other->name_size);
  for (size_t g = 0; g < monitor->settings->nr_groups; g++) {
    struct source *source = monitor->groups[g].source;

    if (other->groups & source->available & ~source->of_host & BIT(g))
      source->ops->report(source, other, g, snapshot);
  }
}

/* _host has the uncore groups, and the totals of what _other has. */
static void report_host(struct monitor *monitor, struct snapshot *snapshot) {
  const struct settings *settings = monitor->settings;
  const struct target *other = monitor->targets.other;

  snapshot_begin(snapshot, NAME_HOST, sizeof(NAME_HOST));
  for (size_t g = 0; g < settings->nr_groups; g++) {
    struct group_state *group = &monitor->groups[g];
    struct source *source = group->source;
    uint64_t totalled = other ? other->groups & source->available : 0;

    if (source->ops->report_host && (source->of_host | totalled) & BIT(g))
      group->nr_withheld +=
          source->ops->report_host(source, g, settings_series_of(settings, g),
                                   snapshot) == OUTCOME_WITHHELD;
  }
}

static uint64_t take(uint64_t *counter) {
  uint64_t count = *counter;

  *counter = 0;
  return count;
}

static void report_self(struct monitor *monitor, size_t measured,
                        size_t dropped, struct snapshot *snapshot) {
  uint64_t errors = take(&monitor->errors);
  size_t rmids = 0;

  for (int s = 0; s < NR_SOURCES; s++) {
    errors += take(&monitor->sources[s]->errors);
    rmids += monitor->sources[s]->rmids;
  }
  const double numbers[NR_SELF_SERIES] = {
      [SELF_TARGETS] = (double)measured,
      [SELF_DROPPED] = (double)dropped,
      [SELF_DESCRIPTORS] = (double)fd_count(),
      [SELF_RMIDS] = (double)rmids,
      [SELF_READ_SECONDS] = clock_seconds(clock_now() - monitor->last_read),
      [SELF_PAUSED] = monitor->pause.wanted,
      [SELF_SWITCHES_MISSED] = (double)take(&monitor->engine->switches_missed),
      [SELF_ERRORS] = (double)errors,
  };

  snapshot_begin(snapshot, NAME_SELF, sizeof(NAME_SELF));
  for (size_t g = 0; g < monitor->settings->nr_groups; g++) {
    struct group_state *group = &monitor->groups[g];

    snapshot_add(snapshot, &group->available, NO_DOMAIN,
                 (group->source->available & BIT(g)) != 0);
    snapshot_add(snapshot, &group->withheld, NO_DOMAIN,
                 (double)group->nr_withheld);
    group->nr_withheld = 0;
  }
  for (int i = 0; i < NR_SELF_SERIES; i++)
    snapshot_add(snapshot, &monitor->self[i], NO_DOMAIN, numbers[i]);
}

/* Best effort: /run may be read-only, or another instance may have the job. */
static void publish(struct monitor *monitor) {
  struct roster roster;

  if (!monitor->publisher &&
      publisher_new(&monitor->host, &monitor->publisher) < 0)
    return;

  int status = monitor_roster(monitor, &roster);
  if (status == 0)
    status = publisher_write(monitor->publisher, &roster);
  if (status == -ESTALE) {
    publisher_free(monitor->publisher);
    monitor->publisher = NULL;
  }
  if (status == 0)
    monitor->published = monitor->targets.version;
  monitor->publish_after = monitor->last_read;
  ARRAY_FOREACH (entry, &roster.entries)
    monitor->publish_after += entry->cgroups.count * ROSTER_PAUSE_PER_CGROUP;
  roster_done(&roster);
}

/* If some activity may be unseen, all are awake for this read and the next. */
static void wake_targets(struct monitor *monitor) {
  const struct engine *engine = monitor->engine;
  struct targets *targets = &monitor->targets;
  bool unsure = !engine->sees_scheduler || engine->interval_is_partial ||
                engine->missed_children || monitor->has_gaps ||
                monitor->settings->ignored_cpus;

  targets->all_awake = unsure || monitor->was_unsure;
  monitor->was_unsure = unsure;
  ARRAY_FOREACH (cgroup, &engine->active)
    for (struct member *m = (*cgroup)->user; m; m = m->next_of_cgroup)
      targets_wake(targets, m);
  targets_list_awake(targets);
}

/* The counters come first, as their engine finds out who was active. */
static void collect(struct monitor *monitor, double seconds) {
  for (int s = 0; s < NR_SOURCES; s++) {
    struct source *source = monitor->sources[s];

    if (source->ops->collect)
      source->ops->collect(source, seconds);
    if (s == SOURCE_COUNTERS) {
      monitor->has_gaps = monitor->targets.incomplete || monitor->tree->stale;
      wake_targets(monitor);
    }
  }
  if (monitor->has_gaps)
    log_once(&monitor->said_gaps, LOG_WARNING,
             "some cgroups were missed, for want of memory or because too many "
             "changed at once; such intervals are withheld and counted in "
             "plugin-errors");
}

void monitor_read(struct monitor *monitor, struct snapshot *snapshot) {
  follow_pause(monitor);
  engine_follow(monitor->engine);
  if (monitor->tree->unwatched && !monitor->tree->stale)
    tree_scan(monitor->tree);
  retry_names(monitor, RETRY_ALL);

  uint64_t now = clock_now();
  snapshot->date = clock_date();
  snapshot_clear(snapshot);
  snapshot->seconds =
      monitor->last_read ? clock_seconds(now - monitor->last_read) : 0;
  if (!monitor->last_read && !monitor->settings->expects_absence)
    targets_mention_unused(&monitor->targets);
  monitor->last_read = now;

  collect(monitor, snapshot->seconds);
  size_t measured = report_targets(monitor, snapshot);
  /* Those that a scan has found get their places below. */
  size_t dropped =
      monitor->targets.all.count - measured - targets_due(&monitor->targets);
  if (snapshot->seconds > 0 && monitor->targets.other && !monitor->has_gaps)
    report_other(monitor, snapshot);
  if (snapshot->seconds > 0)
    report_host(monitor, snapshot);
  monitor->errors += monitor->tree->unwatched || monitor->has_gaps;

  monitor->targets.read++;
  begin_interval(monitor, RETRY_DUE);
  monitor_follow(monitor);
  if (monitor->publish_after && now >= monitor->publish_after &&
      monitor->published != monitor->targets.version)
    publish(monitor);
  report_self(monitor, measured, dropped, snapshot);
  if (monitor->contention)
    contention_stage_run(monitor->contention, snapshot);
  if (snapshot->incomplete) {
    monitor_snapshot_lost(monitor);
    log_once(&monitor->said_incomplete, LOG_WARNING,
             "memory ran out, so part of a read was dropped");
  }
}

const struct finding *monitor_findings(const struct monitor *monitor,
                                       size_t *ret_count) {
  *ret_count = 0;
  return monitor->contention
             ? contention_findings(monitor->contention, ret_count)
             : NULL;
}

int monitor_roster(const struct monitor *monitor, struct roster *ret) {
  return targets_list_cgroups(&monitor->targets, ret);
}

uint64_t monitor_roster_version(const struct monitor *monitor) {
  return monitor->targets.version;
}

int monitor_processes(const struct monitor *monitor, const char *target,
                      tids_t *pids) {
  return targets_list_processes(&monitor->targets, target, pids);
}

void monitor_publish(struct monitor *monitor) {
  monitor->publish_after = clock_now();
  monitor->published = UINT64_MAX;
}

void monitor_snapshot_lost(struct monitor *monitor) {
  monitor->errors++;
  ARRAY_FOREACH (target, &monitor->targets.all)
    (*target)->zeros_sent = (*target)->skipped = false;
}

void monitor_group_health(const struct monitor *monitor, size_t group,
                          struct group_health *ret) {
  counters_health(monitor->sources[SOURCE_COUNTERS], group, ret);
}

const char *monitor_engine(const struct monitor *monitor) {
  return monitor->engine->name;
}

const char *monitor_why_no_waits(const struct monitor *monitor) {
  return engine_why_no_waits(monitor->engine);
}

int monitor_fd(const struct monitor *monitor) {
  return monitor->epoll;
}

static void name_gauge(struct series *series, const char *group,
                       const char *name) {
  series->type = SERIES_GAUGE;
  text_format(series->name, sizeof(series->name), "%s", name);
  text_format(series->label, sizeof(series->label), "%s-%s", group, name);
}

static void name_self_series(struct monitor *monitor) {
  static const char *const names[NR_SELF_SERIES] = {
      [SELF_TARGETS] = "targets",
      [SELF_DROPPED] = "targets_dropped",
      [SELF_DESCRIPTORS] = "descriptors",
      [SELF_RMIDS] = "rmids",
      [SELF_READ_SECONDS] = "read_seconds",
      [SELF_PAUSED] = "paused",
      [SELF_SWITCHES_MISSED] = "switches_missed",
      [SELF_ERRORS] = "errors",
  };

  for (int i = 0; i < NR_SELF_SERIES; i++)
    name_gauge(&monitor->self[i], "plugin", names[i]);
  for (size_t g = 0; g < monitor->settings->nr_groups; g++) {
    const struct group *group = monitor->settings->groups[g];

    monitor->groups[g].source = monitor->sources[group->source];
    name_gauge(&monitor->groups[g].available, group->name, "available");
    name_gauge(&monitor->groups[g].withheld, group->name, "withheld");
  }
}

static int watch(int epoll, int fd) {
  struct epoll_event event = {.events = EPOLLIN};

  return fd >= 0 && epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno
                                                                    : 0;
}

static int open_events(struct monitor *monitor) {
  monitor->epoll = fd_keep(epoll_create1(EPOLL_CLOEXEC));
  if (monitor->epoll < 0)
    return monitor->epoll;
  monitor->timer = fd_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (monitor->timer < 0)
    return monitor->timer;

  int status = watch(monitor->epoll, monitor->timer);
  if (status == 0)
    status = watch(monitor->epoll, monitor->pause.fd);
  return status < 0 ? status : watch(monitor->epoll, monitor->engine->fd);
}

/* Returns where `size` more bytes begin, in a state of `*total` so far. */
static size_t make_room(size_t *total, size_t size) {
  size_t offset = *total;

  *total += roundup(size, sizeof(uint64_t));
  return offset;
}

static int start_source(struct monitor *monitor, enum group_source which,
                        struct error *error) {
  static const struct source_ops *const all_ops[NR_SOURCES] = {
      [SOURCE_COUNTERS] = &counters_source_ops,
      [SOURCE_SCHED] = &sched_source_ops,
      [SOURCE_RDT] = &rdt_source_ops,
      [SOURCE_PRESSURE] = &pressure_source_ops,
      [SOURCE_MEMORY] = &memory_source_ops,
      [SOURCE_IO] = &io_source_ops,
      [SOURCE_REFERENCED] = &referenced_source_ops};
  struct targets *targets = &monitor->targets;

  struct source *source = calloc(1, all_ops[which]->size);
  if (!source)
    return fail_errno(error, -ENOMEM);
  monitor->sources[which] = source;
  source->ops = all_ops[which];
  source->context = &monitor->context;
  source->groups = settings_groups_of(monitor->settings, which);

  int status = source->ops->start(source, error);
  source->cgroup_offset =
      make_room(&monitor->tree->state_size, source->cgroup_size);
  source->member_offset =
      make_room(&targets->member_states, source->member_size);
  source->target_offset =
      make_room(&targets->target_states, source->target_size);
  return status;
}

static int get_roster(void *monitor, struct roster *ret) {
  return monitor_roster(monitor, ret);
}

static int start(struct monitor *monitor, struct error *error) {
  const struct settings *settings = monitor->settings;
  struct targets *targets = &monitor->targets;
  struct host *host = &monitor->host;
  struct targets_observer observer = {
      .track = on_track, .forget = on_forget, .data = monitor};

  int status = host_open(host, settings->host_root, error);
  if (status < 0)
    return status;
  if (targets_init(targets, settings, host, observer) < 0)
    return fail_errno(error, -ENOMEM);
  status =
      tree_new(host, targets_tree_observer(targets), &monitor->tree, error);
  if (status < 0)
    return status;
  targets->runtimes.tree = targets->tree = monitor->tree;
  monitor->tree->notes_arrivals =
      settings_groups_of(settings, SOURCE_RDT) && resctrl_is_in_kernel(host);

  monitor->context = (struct source_context){.settings = settings,
                                             .host = host,
                                             .tree = monitor->tree,
                                             .targets = targets};
  for (enum group_source s = 0; s < NR_SOURCES && status == 0; s++)
    status = start_source(monitor, s, error);
  if (status < 0)
    return status;
  monitor->engine = monitor->context.engine;
  pause_init(&monitor->pause, settings);
  follow_pause(monitor);

  status = open_events(monitor);
  if (status == 0 && settings->whole_host)
    status = targets_add_other(targets);
  if (status == 0 && settings->contention.enabled)
    status = contention_stage_new(&monitor->context, get_roster, monitor,
                                  &monitor->contention);
  if (status < 0)
    return fail_errno(error, status);

  name_self_series(monitor);
  begin_interval(monitor, RETRY_DUE);
  return 0;
}

int monitor_new(const struct settings *settings, struct monitor **ret,
                struct error *error) {
  struct monitor *monitor = calloc(1, sizeof(*monitor));
  if (!monitor)
    return fail_errno(error, -ENOMEM);
  monitor->settings = settings;
  monitor->host.root = monitor->epoll = monitor->timer = -1;

  int status = start(monitor, error);
  if (status < 0) {
    monitor_free(monitor);
    return status;
  }
  *ret = monitor;
  return 0;
}

void monitor_free(struct monitor *monitor) {
  if (!monitor)
    return;
  publisher_free(monitor->publisher);
  tree_free(monitor->tree);
  targets_done(&monitor->targets);
  contention_free(monitor->contention);
  for (int s = 0; s < NR_SOURCES && monitor->sources[s]; s++) {
    monitor->sources[s]->ops->stop(monitor->sources[s]);
    free(monitor->sources[s]);
  }
  pause_done(&monitor->pause);
  fd_drop(&monitor->timer);
  fd_drop(&monitor->epoll);
  host_close(&monitor->host);
  free(monitor);
}
