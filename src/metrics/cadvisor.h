// SPDX-License-Identifier: MIT
/* cAdvisor's configuration of perf events, as groups. */
#ifndef CGPERF_METRICS_CADVISOR_H
#define CGPERF_METRICS_CADVISOR_H

#include "base/json.h"
#include "metrics/catalog.h"

/*
 * Each element of core.events becomes a group cadvisor_N, and each of
 * uncore.events a group cadvisor_uncore_N. Their names are added to `names`.
 */
int cadvisor_read(struct catalog *catalog, yajl_val file, strings_t *names,
                  struct error *error);

#endif
