// SPDX-License-Identifier: MIT
/* `cgperf serve`. Without the plugin, it finds its targets by itself. */
#include "cli/serve_plugin.h"

#include "base/text.h"
#include "cli/choose.h"
#include "cli/session.h"
#include "service/feed.h"
#include "service/service.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define READ_INTERVAL (10 * NS_PER_SECOND)
#define FIRST_READ_INTERVAL NS_PER_SECOND
#define TURN NS_PER_SECOND
#define LOAD_GROUPS "os sched memory"

enum {
  ALLOW_ANONYMOUS = OPTION_LONG,
  CERT_FILE,
  CONTINUOUS,
  DEBUGINFOD,
  DIRECTORY,
  FOR_PLUGIN,
  FREQUENCY,
  KEY_FILE,
  LISTEN,
  MAX_HISTORY_SIZE,
  MAX_SLOWDOWN,
  TOKEN_FILE
};

static struct profile_settings settings;
static bool is_for_plugin;

/* "127.0.0.1:6060" or "[::1]:6060". */
static int take_address(const char *text, struct error *error) {
  const char *colon = strrchr(text, ':');
  int brackets = *text == '[' && colon && colon[-1] == ']';
  char host[64];

  if (!colon ||
      !text_format(host, sizeof(host), "%.*s",
                   (int)(colon - text) - 2 * brackets, text + brackets))
    return fail(error, EINVAL,
                "--listen takes an address and a port: 127.0.0.1:6060");
  return address_parse(host, colon + 1, &settings.address, error) < 0
             ? fail_in(error, -EINVAL, "--listen")
             : 0;
}

/* The command may ask for the Directory, from another folder. */
static int take_path(const char *text, char ret[PATH_MAX],
                     struct error *error) {
  if (*text == '/' || !getcwd(ret, PATH_MAX))
    *ret = '\0';
  return *text && text_append(ret, PATH_MAX, "%s%s", *ret ? "/" : "", text)
             ? 0
             : fail(error, EINVAL, "a path is empty or too long");
}

static int take_option(int val, const char *value, struct error *error) {
  if (!settings.enabled)
    settings = PROFILE_DEFAULTS;
  switch (val) {
  case CERT_FILE:
    return take_path(value, settings.cert_file, error);
  case DEBUGINFOD:
    text_format(settings.debuginfod, sizeof(settings.debuginfod), "%s", value);
    return debuginfod_check_urls(value, error);
  case MAX_SLOWDOWN:
    return parse_count("--max-slowdown", value, 100, &settings.max_slowdown,
                       error);
  case DIRECTORY:
    return take_path(value, settings.directory, error);
  case FREQUENCY:
    return parse_count("--frequency", value, PROFILE_MAX_CONTINUOUS_FREQUENCY,
                       &settings.continuous_frequency, error);
  case KEY_FILE:
    return take_path(value, settings.key_file, error);
  case LISTEN:
    return take_address(value, error);
  case MAX_HISTORY_SIZE:
    return parse_count("--max-history-size", value, INT_MAX,
                       &settings.max_history_mib, error);
  case TOKEN_FILE:
    return token_load(value, &settings.token, error) < 0
               ? fail_in(error, -EINVAL, "%s", value)
               : 0;
  default:
    *(val == ALLOW_ANONYMOUS ? &settings.allow_anonymous
      : val == CONTINUOUS    ? &settings.continuous
                             : &is_for_plugin) = true;
    return 0;
  }
}

static int check_usage(struct error *error) {
  static const struct option_names names = {
      "--listen",    "--token-file", "--allow-anonymous",
      "--cert-file", "--key-file",   "--continuous",
      "--dir"};

  if (!settings.address.size && !settings.continuous)
    return fail(error, EINVAL, "give --listen, --continuous or both");
  return profile_settings_check(&settings, &names, error);
}

/* A monitor of its own, in the plugin's place. */
struct standalone {
  struct session session;
  struct service *service;
  struct target_feed feed;
  struct channel loop; /* it has no socket: what is put in is taken out again */
  loads_t loads;
};

static void deliver(struct standalone *standalone) {
  struct channel *loop = &standalone->loop;
  struct message message;

  channel_loop_back(loop);
  while (channel_next(loop, &message) > 0)
    service_take(standalone->service, &message);
}

static void read_loads(struct standalone *standalone) {
  struct session *session = &standalone->session;

  monitor_read(session->monitor, &session->snapshot);
  if (loads_of(&session->snapshot, &standalone->loads) == 0)
    loads_put(&standalone->loop, &standalone->loads);
}

static void serve(struct standalone *standalone) {
  enum { SIGNALS = SERVICE_POLLFDS, MONITOR, NR_POLLFDS };
  struct monitor *monitor = standalone->session.monitor;
  struct pollfd fds[NR_POLLFDS] = {
      [SIGNALS] = {.fd = standalone->session.signals, .events = POLLIN},
      [MONITOR] = {.fd = monitor_fd(monitor), .events = POLLIN}};
  uint64_t next_read = clock_now() + FIRST_READ_INTERVAL;

  while (!fds[SIGNALS].revents ||
         session_wait(&standalone->session, UINT64_MAX, -1) != WAKE_STOP) {
    if (fds[MONITOR].revents)
      monitor_follow(monitor);
    if (clock_now() >= next_read) {
      read_loads(standalone);
      next_read = clock_now() + READ_INTERVAL;
    }

    uint64_t pause =
        target_feed_update(&standalone->feed, monitor, &standalone->loop);
    deliver(standalone);
    service_work(standalone->service, fds);
    service_pollfds(standalone->service, fds);

    struct timespec timeout = clock_timespec(MIN(pause, TURN));
    ppoll(fds, NR_POLLFDS, &timeout, NULL);
  }
}

static int start(struct standalone *standalone, struct options *options,
                 struct error *error) {
  struct roster chosen = {0};

  options->waits_for_targets = true;
  int status = select_arguments(options, &chosen, error);

  roster_done(&chosen);
  text_format(settings.host_root, PATH_MAX, "%s", options->settings.host_root);
  settings.self = getpid();
  settings.engine = options->settings.engine;
  if (status == 0)
    status = settings_default_groups(&options->settings, LOAD_GROUPS, error);
  if (status == 0)
    status = session_begin(&standalone->session, options, error);
  if (status == 0)
    status = service_new(&settings, NULL, &standalone->service, error);
  if (status < 0)
    return status;
  target_feed_update(&standalone->feed, standalone->session.monitor,
                     &standalone->loop);
  deliver(standalone);
  status = service_start(standalone->service, error);
  return status < 0 ? status : service_listen(standalone->service, error);
}

static void log_with_info(int level, const char *message) {
  log_to_stderr(MIN(level, LOG_NOTICE), message);
}

static enum exit_status run(struct options *options) {
  struct standalone standalone = {
      .session.signals = -1,
      .loop = {.fd = -1, .max_size = MAX_SERVICE_MESSAGE}};
  struct error error;

  if (is_for_plugin)
    return serve_for_plugin();
  if (check_usage(&error) < 0)
    return complain(EXIT_USAGE, "%s; see \"cgperf serve --help\"", error.text);
  log_set_sink(log_with_info);

  int status = start(&standalone, options, &error);
  if (status == 0)
    serve(&standalone);
  service_free(standalone.service);
  session_end(&standalone.session);
  channel_close(&standalone.loop);
  free(standalone.loads.items);
  return status < 0 ? complain(EXIT_FAILED, "%s", error.text) : EXIT_DONE;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "keep a history of profiles, and serve them over HTTP",
    .help =
        "Usage: cgperf serve [OPTION]... [TARGET]...\n"
        "Runs the profile service until it is interrupted. With a <Profile> "
        "block the\n"
        "plugin starts it, so run it yourself only where there is no "
        "collectd.\n"
        "Without a TARGET it serves every service, container, VM and "
        "user.\n\n" HELP_TARGET "\n"
        "  --listen ADDR:PORT serve pages and pprof there, such as "
        "127.0.0.1:6060\n"
        "  --token-file FILE  let in those who send the token in this file\n"
        "  --allow-anonymous  or, on loopback only, let in everyone\n"
        "  --cert-file FILE   use TLS with this certificate, in PEM format\n"
        "  --key-file FILE    and this key\n"
        "  --continuous       sample every target all the time, and keep a "
        "history\n"
        "  --dir DIR          where the history is kept\n"
        "  --frequency N      samples a second on each busy CPU (default "
        "19)\n"
        "  --max-history-size N\n"
        "                     the history's largest size in MiB (default "
        "1024)\n" HELP_MAX_SLOWDOWN HELP_DEBUGINFOD HELP_ENGINE HELP_HOST_ROOT
        "\nExamples:\n"
        "  sudo cgperf serve --listen 127.0.0.1:6060 --allow-anonymous\n"
        "  sudo cgperf serve --continuous --dir /var/lib/cgperf 'docker-*'\n",
    .options = "engine",
    .own_options =
        (const struct option[]){
            {"allow-anonymous", no_argument, NULL, ALLOW_ANONYMOUS},
            {"cert-file", required_argument, NULL, CERT_FILE},
            {"continuous", no_argument, NULL, CONTINUOUS},
            {"debuginfod", required_argument, NULL, DEBUGINFOD},
            {"max-slowdown", required_argument, NULL, MAX_SLOWDOWN},
            {"dir", required_argument, NULL, DIRECTORY},
            {PLUGIN_OPTION, no_argument, NULL, FOR_PLUGIN},
            {"frequency", required_argument, NULL, FREQUENCY},
            {"key-file", required_argument, NULL, KEY_FILE},
            {"listen", required_argument, NULL, LISTEN},
            {"max-history-size", required_argument, NULL, MAX_HISTORY_SIZE},
            {"token-file", required_argument, NULL, TOKEN_FILE},
            {0},
        },
    .own_option = take_option,
    .max_arguments = INT_MAX,
    .run = run,
};
