// SPDX-License-Identifier: MIT
/*
 * A name that never comes again would make new series for ever. These find the
 * part of a generated name that recurs, and leave any other name as it is.
 */
#ifndef CGPERF_CGROUP_LASTING_H
#define CGPERF_CGROUP_LASTING_H

#include "cgroup/runtime.h"

/* A pod's name less the suffixes that its controllers generated. */
void lasting_workload(const char *pod, char ret[RUNTIME_TEXT_SIZE]);

/* For a unit's name without its type: "ssh@7-10.0.0.1:22-10.0.0.2:4711" gives
 * "ssh". */
void lasting_unit(char unit[NAME_MAX + 1]);

#endif
