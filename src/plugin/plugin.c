// SPDX-License-Identifier: MIT
/* The plugin's life: configuration, start, reads and end. */
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "monitor/contention_stage.h"
#include "monitor/monitor.h"
#include "plugin/collectd.h"
#include "plugin/config.h"
#include "plugin/notifications.h"
#include "plugin/sender.h"
#include "plugin/supervisor.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct plugin {
  pthread_mutex_t lock;  /* around the monitor */
  pthread_mutex_t queue; /* see take_lock() */
  struct monitor *monitor;

  /* Follows the cgroups between reads, until `stop` is readable. */
  pthread_t follower;
  bool following;
  int stop;

  struct sender *sender;
  struct snapshot snapshot;
  uint64_t interval, last_read;
  bool said_late;
};

/* collectd's callbacks for configuration and start take no argument. */
static struct config config;
static bool have_settings;

/*
 * NULL without a <Profile> block. Notifications come from any thread, before
 * the first read and after the last.
 */
static pthread_mutex_t supervisor_lock = PTHREAD_MUTEX_INITIALIZER;
static struct supervisor *supervisor;

static void log_to_collectd(int level, const char *message) {
  plugin_log(level, PLUGIN_NAME " plugin: %s", message);
}

static int complain(const struct error *error) {
  log_message(LOG_ERR, "%s", error->text);
  return -1;
}

static int need_settings(struct error *error) {
  if (have_settings)
    return 0;
  have_settings = true;
  return settings_init(&config.settings, error);
}

static int on_config(oconfig_item_t *block) {
  struct error error;

  if (need_settings(&error) < 0 || config_read(&config, block, &error) < 0)
    return complain(&error);
  return 0;
}

/* Mutexes are unfair: in a storm, the follower would keep this one. */
static void take_lock(void *data) {
  struct plugin *plugin = data;

  pthread_mutex_lock(&plugin->queue);
  pthread_mutex_lock(&plugin->lock);
  pthread_mutex_unlock(&plugin->queue);
}

static void drop_lock(void *data) {
  struct plugin *plugin = data;

  pthread_mutex_unlock(&plugin->lock);
}

/* Returns the one before. */
static struct supervisor *set_supervisor(struct supervisor *next) {
  pthread_mutex_lock(&supervisor_lock);
  struct supervisor *before = supervisor;
  supervisor = next;
  pthread_mutex_unlock(&supervisor_lock);
  return before;
}

/* Tells it of a read, or with NULL only that the targets have changed. */
static void tell_service(const struct snapshot *snapshot) {
  pthread_mutex_lock(&supervisor_lock);
  if (supervisor && snapshot)
    supervisor_tell_loads(supervisor, snapshot);
  else if (supervisor)
    supervisor_wake(supervisor);
  pthread_mutex_unlock(&supervisor_lock);
}

static void record(const char *target) {
  pthread_mutex_lock(&supervisor_lock);
  if (supervisor)
    supervisor_tell_warning(supervisor, target);
  pthread_mutex_unlock(&supervisor_lock);
}

static void *follow(void *data) {
  struct plugin *plugin = data;
  struct pollfd fds[] = {{.fd = plugin->stop, .events = POLLIN},
                         {.fd = monitor_fd(plugin->monitor), .events = POLLIN}};

  while (!fds[0].revents) {
    if (poll(fds, COUNT_OF(fds), -1) > 0 && fds[1].revents) {
      take_lock(plugin);
      uint64_t before = monitor_roster_version(plugin->monitor);
      monitor_follow(plugin->monitor);
      bool changed = monitor_roster_version(plugin->monitor) != before;
      drop_lock(plugin);
      if (changed)
        tell_service(NULL);
    }
  }
  return NULL;
}

static int on_notification(const notification_t *notification,
                           user_data_t *user_data) {
  (void)user_data;
  if (notification_asks_for_profile(notification))
    record(notification->plugin_instance);
  return 0;
}

/* Only a read changes the findings, so this needs no lock. */
static void announce(const struct monitor *monitor, cdtime_t time) {
  size_t count;
  const struct finding *findings = monitor_findings(monitor, &count);

  for (size_t i = 0; i < count; i++) {
    if (findings[i].kind == FOUND_VICTIM)
      record(findings[i].victim);
    if (findings[i].suspects[0].is_target)
      record(findings[i].suspects[0].name);
    notify_finding(&findings[i], time);
  }
}

/* Never fails: collectd would answer by doubling the interval. */
static int on_read(user_data_t *user_data) {
  struct plugin *plugin = user_data->data;

  /* After a stall collectd reads twice in a row: too short to give rates. */
  if (plugin->last_read &&
      clock_now() - plugin->last_read < plugin->interval / 4)
    return 0;

  take_lock(plugin);
  plugin->last_read = clock_now();
  monitor_read(plugin->monitor, &plugin->snapshot);
  tell_service(&plugin->snapshot);

  cdtime_t time = NS_TO_CDTIME_T(plugin->snapshot.date);
  if (!sender_submit(plugin->sender, &plugin->snapshot, time)) {
    monitor_snapshot_lost(plugin->monitor);
    log_once(
        &plugin->said_late, LOG_WARNING,
        "the writers are too far behind, so a read was dropped; see whether "
        "one has stalled, lengthen the Interval, or send fewer values");
  }
  drop_lock(plugin);
  announce(plugin->monitor, time);
  return 0;
}

/*
 * collectd calls this as soon as its readers end, and on_shutdown much later.
 */
static void stop(void *data) {
  struct plugin *plugin = data;

  if (plugin->stop >= 0)
    eventfd_write(plugin->stop, 1);
  if (plugin->following)
    pthread_join(plugin->follower, NULL);
  supervisor_free(set_supervisor(NULL));

  /* A writer may hang, and the host must be left clean all the same. */
  sender_stop(plugin->sender);
  monitor_free(plugin->monitor);
  sender_free(plugin->sender);
  snapshot_done(&plugin->snapshot);
  fd_drop(&plugin->stop);
  free(plugin);
}

static int start_monitor(struct plugin *plugin, struct error *error) {
  struct settings *settings = &config.settings;

  int status = need_settings(error);
  settings->whole_host = true;
  if (status == 0)
    status = settings_finish(settings, error);
  if (status == 0)
    status = contention_stage_prepare(settings, error);
  if (status == 0)
    status = monitor_new(settings, &plugin->monitor, error);
  if (status == 0)
    monitor_publish(plugin->monitor);
  return status;
}

/* The values do not depend on these, so a failure is only logged. */
static void start_profiles(struct plugin *plugin) {
  struct profile_settings *settings = &config.profile;
  const bool *ignored = config.settings.ignored_cpus;
  struct monitor_access access = {plugin->monitor, take_lock, drop_lock,
                                  plugin};
  struct supervisor *made = NULL;
  struct error error;

  text_format(settings->host_root, PATH_MAX, "%s", config.settings.host_root);
  settings->self = getpid();
  settings->engine = config.settings.engine;
  settings->ignores_cpus = ignored;
  if (ignored)
    memcpy(settings->ignored_cpus, ignored, sizeof(settings->ignored_cpus));
  if (supervisor_new(settings, access, &made, &error) < 0)
    complain(&error);
  set_supervisor(made);
}

static int start(struct plugin *plugin, struct error *error) {
  /* First, as the monitor may use up the descriptors. */
  plugin->stop = fd_keep(eventfd(0, EFD_CLOEXEC));
  if (plugin->stop < 0)
    return fail_errno(error, plugin->stop);

  int status = start_monitor(plugin, error);
  if (status < 0)
    return status;

  plugin->interval = CDTIME_T_TO_NS(plugin_get_interval());
  status = sender_new(plugin->interval, &plugin->sender);
  if (status == 0)
    status = -plugin_thread_create(&plugin->follower, follow, plugin,
                                   "cgperf follow");
  if (status < 0)
    return fail(error, -status, "cannot start a thread: %s", strerror(-status));
  plugin->following = true;
  return 0;
}

static int on_init(void) {
  struct error error;

  struct plugin *plugin = malloc(sizeof(*plugin));
  if (!plugin) {
    fail_errno(&error, -ENOMEM);
    return complain(&error);
  }
  *plugin = (struct plugin){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .queue = PTHREAD_MUTEX_INITIALIZER};
  if (start(plugin, &error) < 0) {
    stop(plugin);
    return complain(&error);
  }
  log_message(LOG_INFO, "version " CGPERF_VERSION ", with the %s engine",
              monitor_engine(plugin->monitor));
  if (config.profile.enabled)
    start_profiles(plugin);

  user_data_t user_data = {.data = plugin, .free_func = stop};
  return plugin_register_complex_read(NULL, PLUGIN_NAME, on_read, 0,
                                      &user_data);
}

static int on_shutdown(void) {
  settings_done(&config.settings);
  have_settings = false;
  return 0;
}

__attribute__((visibility("default"))) void module_register(void) {
  log_set_sink(log_to_collectd);
  plugin_register_complex_config(PLUGIN_NAME, on_config);
  plugin_register_init(PLUGIN_NAME, on_init);
  plugin_register_notification(PLUGIN_NAME, on_notification, NULL);
  plugin_register_shutdown(PLUGIN_NAME, on_shutdown);
}
