// SPDX-License-Identifier: MIT
/*
 * What `start` and `run` both do: collect a run from all its sources at once.
 */
#ifndef CGPERF_RUN_COLLECTOR_H
#define CGPERF_RUN_COLLECTOR_H

#include "run/progress.h"
#include "run/wrapped.h"

struct collector;

/*
 * Makes a collector without sources. Here and below, -EINVAL means wrong usage.
 */
int collector_new(const struct run_plan *plan, struct collector **ret,
                  struct error *error);

/*
 * Also removes the run's folder if the run never began, or its command could
 * not start.
 */
void collector_free(struct collector *collector);

/* Adds a source, given as "[LABEL=]SOURCE". */
int collector_add(struct collector *collector, const char *argument,
                  struct error *error);

/* Adds the cgroup that was made for the run's command as a source. */
int collector_add_command(struct collector *collector, const char *cgroup,
                          struct error *error);

/* Makes the run's folder, and fails now for what would fail later. */
int collector_open(struct collector *collector, struct error *error);

const struct run *collector_run(const struct collector *collector);

/*
 * Collects until it is stopped, until all sources are gone or, with a command,
 * until that ends. The command is released, sent the signals that come for this
 * process, and waited for. `ready`, unless it is -1, gets a byte at the same
 * moment: when the work to be profiled may begin.
 */
int collector_collect(struct collector *collector, struct wrapped *command,
                      int ready, struct error *error);

#endif
