// SPDX-License-Identifier: MIT
/* What engine.c and the two ways of counting ask of each other. */
#ifndef CGPERF_COUNTERS_BACKEND_H
#define CGPERF_COUNTERS_BACKEND_H

#include "counters/engine.h"

/* stop, attach, detach, close_shared and reopen may be NULL. */
struct engine_ops {
  const char *name;

  /* If start fails, stop is called and must cope. */
  int (*start)(struct engine *engine, struct error *error);
  void (*stop)(struct engine *engine);

  int (*attach)(struct engine *engine, struct meter *meter, bool newborn);
  void (*detach)(struct engine *engine, struct meter *meter);

  /*
   * These close and reopen the counters that belong to no single meter. No
   * meter is attached in between.
   */
  void (*close_shared)(struct engine *engine);
  int (*reopen)(struct engine *engine);

  void (*follow)(struct engine *engine);
  void (*collect)(struct engine *engine);
};

extern const struct engine_ops fd_engine, bpf_engine;

/* Adds what the meter's set counted on one CPU. */
void meter_add(struct engine *engine, struct meter *meter,
               const struct cpu *cpu, const struct reading *difference);

/* For how many ns its cgroup ran in this interval, by the set's own clock. */
uint64_t meter_enabled(const struct engine *engine, const struct meter *meter);

/* Has engine_reset() clear the meter, although nothing was added to it. */
void meter_note(struct engine *engine, struct meter *meter);

/*
 * Puts meter->cpu_time into an accounted meter's counts. If no tick has shown
 * how much of it was spent in the kernel, the last known share is used.
 */
void meter_divide_cpu_time(const struct engine *engine, struct meter *meter);

/* Whether what starts counting now has missed over 1% of the interval. */
bool engine_is_late(const struct engine *engine);

/* Marks the meter as having missed a part of this interval. */
void meter_mark_partial(struct engine *engine, struct meter *meter);

#endif
