// SPDX-License-Identifier: MIT
/*
 * A generated name that is used only once would make new series without end.
 * These functions find the part of such a name that stays the same, and leave
 * any other name as it is.
 */
#ifndef CGPERF_CGROUP_LASTING_H
#define CGPERF_CGROUP_LASTING_H

#include "cgroup/runtime.h"

/* Gives a pod's name without the suffixes that its controllers generated. */
void lasting_workload(const char *pod, char ret[RUNTIME_TEXT_SIZE]);

/*
 * Shortens a unit's name, given without its type, in place:
 * "ssh@7-10.0.0.1:22-10.0.0.2:4711" becomes "ssh".
 */
void lasting_unit(char unit[NAME_MAX + 1]);

#endif
