// SPDX-License-Identifier: MIT
/*
 * Notifications out and in. collectd runs every receiver, ours included, in the
 * sender's thread, so hold no lock while sending.
 */
#ifndef CGPERF_PLUGIN_NOTIFICATIONS_H
#define CGPERF_PLUGIN_NOTIFICATIONS_H

#include "contention/finding.h"
#include "plugin/collectd.h"

void notify_finding(const struct finding *finding, cdtime_t time);
void notify_recorded(const char *target, const char *pprof, const char *svg,
                     const char *why);

/* Whether somebody else says that a target of this host is in trouble. */
bool notification_asks_for_profile(const notification_t *notification);

#endif
