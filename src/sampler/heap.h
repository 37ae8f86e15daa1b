// SPDX-License-Identifier: MIT
/* The snapshot of resident memory, from /proc/PID/smaps. */
#ifndef CGPERF_SAMPLER_HEAP_H
#define CGPERF_SAMPLER_HEAP_H

#include "profile/profile.h"
#include "sampler/subject.h"

/*
 * Gives resident memory (PSS) now, as a profile that the caller frees. A stack
 * is a mapping under its process's name. It can take seconds. Returns -ENOENT
 * if none of the scope's cgroups exists.
 */
int heap_snapshot(const struct host *host, const struct scope *scope,
                  struct profile **ret, struct error *error);

#endif
