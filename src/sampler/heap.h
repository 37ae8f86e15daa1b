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

/*
 * The same, one process at a time, for a caller that has other work. The kernel
 * visits each page of each process, so 600 that share 1 GB take many seconds.
 */
struct heap_reader;

int heap_reader_new(const struct host *host, const struct scope *scope,
                    struct heap_reader **ret, struct error *error);
void heap_reader_free(struct heap_reader *reader);

/* Returns 1 while processes are left, and then 0 with the profile. */
int heap_reader_step(struct heap_reader *reader, struct profile **ret,
                     struct error *error);

#endif
