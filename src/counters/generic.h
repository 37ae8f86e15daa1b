// SPDX-License-Identifier: MIT
/* perf's names for the events that the kernel defines on every CPU. */
#ifndef CGPERF_COUNTERS_GENERIC_H
#define CGPERF_COUNTERS_GENERIC_H

#include <linux/perf_event.h>
#include <stdbool.h>

typedef void event_visitor(void *data, const char *name, const char *origin,
                           const char *description);

/* Also takes a raw code, such as "r01c2". Sets the type and the config. */
bool generic_resolve(const char *name, struct perf_event_attr *attr);

void generic_list(event_visitor *visit, void *data);

#endif
