// SPDX-License-Identifier: MIT
/*
 * Takes samples with a BPF program, which copies only the part of a stack that
 * is in use. Where it cannot be loaded, perf's own rings carry the samples.
 */
#ifndef CGPERF_SAMPLER_COPIER_H
#define CGPERF_SAMPLER_COPIER_H

#include "base/channel.h"
#include "sampler/records.h"
#include "sampler/sampler.h"

struct copier;

/*
 * Needs Linux 5.15, CAP_BPF and the host's PID namespace; waits need
 * Linux 5.18. It takes no samples until copier_start().
 */
int copier_new(const struct host *host, size_t nr_cpus,
               const struct sampling *sampling, struct copier **ret,
               struct error *error);
void copier_free(struct copier *copier);

int copier_start(struct copier *copier, struct error *error);

/* These two are for waits and allocations: see tracker.h. */
void copier_settle(struct copier *copier, struct window *window);
bool copier_has_stopped(const struct copier *copier);

/* Takes a FROM_STACKS_PYTHON or a FROM_STACKS_ALLOCATOR; or gives -EBADMSG. */
int copier_take_finding(struct copier *copier, const struct message *message);

/* The program, for PERF_EVENT_IOC_SET_BPF on a software event. */
int copier_program(const struct copier *copier);

/* It is readable once an eighth of the buffer is full. */
int copier_fd(const struct copier *copier);

/*
 * Gives each sample to the visitor until that fails. Returns the failure, 0 if
 * it has read all, or 1 if it has left some for the next call.
 */
int copier_read(struct copier *copier, record_visitor *visit, void *data);

/* The samples for which there was no room, since it was made. */
uint64_t copier_lost(const struct copier *copier);

/*
 * Has the kernel take or drop a cgroup's samples. An event's are taken until
 * this says otherwise, and waits are dropped until then.
 */
void copier_want(struct copier *copier, uint64_t cgroup, bool is_wanted);

/*
 * Has all cgroups' samples of an event taken again. Those of `pid`, unless it
 * is 0, are taken in any cgroup.
 */
void copier_want_anew(struct copier *copier, pid_t pid);

#endif
