// SPDX-License-Identifier: MIT
/* libpfm, kept apart: its headers redefine those of <linux/perf_event.h>. */
#ifndef CGPERF_COUNTERS_LIBPFM_H
#define CGPERF_COUNTERS_LIBPFM_H

#include "base/log.h"

#include <stdint.h>

struct libpfm_event {
  uint32_t type;
  uint64_t config[3];
  char modifiers[8]; /* in perf's letters */
  bool uncore, for_one_model;
};

int libpfm_resolve(const char *name, struct libpfm_event *ret,
                   struct error *error);

void libpfm_list(void (*visit)(void *data, const char *name, const char *origin,
                               const char *description),
                 void *data);

#endif
