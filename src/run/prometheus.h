// SPDX-License-Identifier: MIT
/* Asks a Prometheus server which alerts have fired. */
#ifndef CGPERF_RUN_PROMETHEUS_H
#define CGPERF_RUN_PROMETHEUS_H

#include "run/progress.h"

/*
 * Fills in the alerts of the last so many seconds, or else their `problem`.
 * `url` is the server's own, such as "http://localhost:9090".
 */
void prometheus_read_alerts(const char *url, const struct run_plan *plan,
                            double seconds, struct alerts *alerts);

#endif
