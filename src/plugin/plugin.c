// SPDX-License-Identifier: MIT
/* The plugin's life: configuration, start, reads and end. */
#include "base/clock.h"
#include "base/fd.h"
#include "monitor/monitor.h"
#include "plugin/collectd.h"
#include "plugin/config.h"
#include "plugin/sender.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

struct plugin {
  pthread_mutex_t lock; /* around the monitor */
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

static void *follow(void *data) {
  struct plugin *plugin = data;
  struct pollfd fds[] = {{.fd = plugin->stop, .events = POLLIN},
                         {.fd = monitor_fd(plugin->monitor), .events = POLLIN}};

  while (!fds[0].revents) {
    if (poll(fds, COUNT_OF(fds), -1) > 0 && fds[1].revents) {
      pthread_mutex_lock(&plugin->lock);
      monitor_follow(plugin->monitor);
      pthread_mutex_unlock(&plugin->lock);
    }
  }
  return NULL;
}

/* Never fails: collectd would answer by doubling the interval. */
static int on_read(user_data_t *user_data) {
  struct plugin *plugin = user_data->data;

  /* After a stall collectd reads twice in a row: too short to give rates. */
  if (plugin->last_read &&
      clock_now() - plugin->last_read < plugin->interval / 4)
    return 0;

  pthread_mutex_lock(&plugin->lock);
  plugin->last_read = clock_now();
  cdtime_t time = cdtime();
  monitor_read(plugin->monitor, &plugin->snapshot);
  if (!sender_submit(plugin->sender, &plugin->snapshot, time)) {
    monitor_snapshot_lost(plugin->monitor);
    log_once(&plugin->said_late, LOG_WARNING,
             "values could not be dispatched within an interval, so a read was "
             "dropped; lengthen the Interval, or send fewer values");
  }
  pthread_mutex_unlock(&plugin->lock);
  return 0;
}

/* collectd calls this as soon as its readers end, and on_shutdown much later.
 */
static void stop(void *data) {
  struct plugin *plugin = data;

  if (plugin->following) {
    eventfd_write(plugin->stop, 1);
    pthread_join(plugin->follower, NULL);
  }
  sender_free(plugin->sender);
  monitor_free(plugin->monitor);
  snapshot_done(&plugin->snapshot);
  fd_drop(&plugin->stop);
  free(plugin);
}

static int start(struct plugin *plugin, struct error *error) {
  /* First, as the monitor may use up the descriptors. */
  plugin->stop = fd_keep(eventfd(0, EFD_CLOEXEC));
  if (plugin->stop < 0)
    return fail_errno(error, plugin->stop);

  int status = need_settings(error);
  if (status == 0)
    status = settings_finish(&config.settings, error);
  if (status == 0)
    status = monitor_new(&config.settings, &plugin->monitor, error);
  if (status < 0)
    return status;
  monitor_publish(plugin->monitor);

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
  if (!plugin)
    return -1;
  *plugin = (struct plugin){.lock = PTHREAD_MUTEX_INITIALIZER};
  if (start(plugin, &error) < 0) {
    stop(plugin);
    return complain(&error);
  }
  log_message(LOG_INFO, "version " CGPERF_VERSION ", with the %s engine",
              monitor_engine(plugin->monitor));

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
  plugin_register_shutdown(PLUGIN_NAME, on_shutdown);
}
