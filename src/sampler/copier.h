// SPDX-License-Identifier: MIT
/*
 * Takes samples with a BPF program, which copies only the part of a stack that
 * is in use. Where it cannot be loaded, perf's own rings carry the samples.
 */
#ifndef CGPERF_SAMPLER_COPIER_H
#define CGPERF_SAMPLER_COPIER_H

#include "sampler/records.h"

struct copier;

/* Needs Linux 5.15, CAP_BPF and the host's PID namespace. */
int copier_new(const struct host *host, size_t nr_cpus, size_t max_stack_bytes,
               struct copier **ret, struct error *error);
void copier_free(struct copier *copier);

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

/* Has the kernel drop a cgroup's samples, until the next copier_want_all(). */
void copier_ignore(struct copier *copier, uint64_t cgroup);

/* The samples of `pid`, unless it is 0, are taken even in an ignored cgroup. */
void copier_want_all(struct copier *copier, pid_t pid);

#endif
