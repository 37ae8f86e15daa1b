// SPDX-License-Identifier: MIT
#include "plugin/notifications.h"

#include "base/text.h"
#include "contention/contention.h"

static notification_t about(const char *target, const char *label, int severity,
                            cdtime_t time) {
  notification_t made = {.severity = severity,
                         .time = time,
                         .plugin = PLUGIN_NAME,
                         .type = "gauge"};

  text_format(made.host, sizeof(made.host), "%s", hostname_g);
  text_format(made.plugin_instance, sizeof(made.plugin_instance), "%s", target);
  text_format(made.type_instance, sizeof(made.type_instance), "%s", label);
  return made;
}

/* It is logged too, since a stock collectd has nobody to receive it. */
static void send_and_free(notification_t *notification) {
  log_message(notification->severity == NOTIF_OKAY ? LOG_INFO : LOG_NOTICE,
              "%s", notification->message);
  plugin_dispatch_notification(notification);
  if (notification->meta)
    plugin_notification_meta_free(notification->meta);
}

/*
 * The first is "suspect" with "score", and the next "suspect2" with "score2".
 */
static void add_suspects(notification_t *made, const struct finding *finding) {
  for (size_t i = 0; i < finding->nr_suspects; i++) {
    char number[8] = "", key[16];

    if (i > 0)
      text_format(number, sizeof(number), "%zu", i + 1);
    text_format(key, sizeof(key), "suspect%s", number);
    plugin_notification_meta_add_string(made, key, finding->suspects[i].name);
    text_format(key, sizeof(key), "score%s", number);
    plugin_notification_meta_add_double(made, key, finding->suspects[i].score);
    if (*finding->suspects[i].cgroup)
      plugin_notification_meta_add_string(made, "cgroup",
                                          finding->suspects[i].cgroup);
  }
  plugin_notification_meta_add_string(made, "measure",
                                      finding_measure(finding));
  if (finding->signal == SIGNAL_SCHED)
    plugin_notification_meta_add_double(made, "waiting", finding->waiting);
}

void notify_finding(const struct finding *finding, cdtime_t time) {
  bool warning = finding->kind == FOUND_VICTIM;
  notification_t made = about(finding->victim, CONTENTION_VICTIM,
                              warning ? NOTIF_WARNING : NOTIF_OKAY, time);

  finding_describe(finding, made.message, sizeof(made.message));
  plugin_notification_meta_add_string(&made, "signal",
                                      signal_name(finding->signal));
  plugin_notification_meta_add_unsigned_int(&made, "intervals",
                                            finding->intervals);
  if (warning) {
    plugin_notification_meta_add_double(&made, "slowdown", finding->slowdown);
    plugin_notification_meta_add_double(&made, "value", finding->value);
    plugin_notification_meta_add_double(&made, "baseline", finding->baseline);
  }
  if (finding->nr_suspects)
    add_suspects(&made, finding);
  send_and_free(&made);
}

void notify_recorded(const char *target, const char *pprof, const char *svg,
                     const char *why) {
  notification_t made = about(target, "profile", NOTIF_OKAY, cdtime());

  /* A path that does not fit is not cut: it would name no file. */
  if (!text_format(made.message, sizeof(made.message), "Recorded %s", svg))
    text_format(made.message, sizeof(made.message), "Recorded %s",
                strrchr(svg, '/') + 1);
  if (strlen(pprof) < NOTIF_MAX_MSG_LEN) {
    plugin_notification_meta_add_string(&made, "pprof", pprof);
    plugin_notification_meta_add_string(&made, "svg", svg);
    if (*why)
      plugin_notification_meta_add_string(&made, "why", why);
  }
  send_and_free(&made);
}

/*
 * Only its message tells the threshold plugin's FAILURE for a series that has
 * stopped from any other, and long names leave no room for its words.
 */
static bool is_about_missing(const notification_t *notification) {
  char opening[NOTIF_MAX_MSG_LEN];

  text_format(opening, sizeof(opening), "%s/%s-%s/%s-%s has not been updated",
              notification->host, notification->plugin,
              notification->plugin_instance, notification->type,
              notification->type_instance);
  return text_after(notification->message, opening);
}

/*
 * A new series, and the end of a recording, are OKAY. The network plugin brings
 * other hosts' targets, of the same names, and may bring back our own warnings.
 */
bool notification_asks_for_profile(const notification_t *notification) {
  return notification->severity != NOTIF_OKAY &&
         strcmp(notification->plugin, PLUGIN_NAME) == 0 &&
         (!*notification->host ||
          strcmp(notification->host, hostname_g) == 0) &&
         strcmp(notification->type_instance, CONTENTION_VICTIM) != 0 &&
         !is_about_missing(notification);
}
