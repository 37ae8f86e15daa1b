// SPDX-License-Identifier: MIT
/*
 * How a collector is stopped: through a FIFO in its run's folder. No process id
 * is kept and no signal is sent, so no other process can be hit.
 */
#ifndef CGPERF_RUN_CONTROL_H
#define CGPERF_RUN_CONTROL_H

#include "run/run.h"

/* Gives the collector's descriptor, which is readable when it is to stop. */
int control_open(const struct run *run, struct error *error);
void control_close(const struct run *run, int fd);

bool control_is_open(const struct run *run);

/* Stops the collector, if one runs, and waits up to `patience` seconds. */
int control_stop(const struct run *run, double patience, struct error *error);

#endif
