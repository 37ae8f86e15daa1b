// SPDX-License-Identifier: MIT
/*
 * Profiles of running code. A sampler records from the moment it is made, and
 * each sampler_take() ends one window and begins the next, with no gap.
 *
 * It reads the workload's ELF files, so it belongs in the command and never in
 * the daemon. Use all samplers from one thread.
 */
#ifndef CGPERF_SAMPLER_SAMPLER_H
#define CGPERF_SAMPLER_SAMPLER_H

#include "base/array.h"
#include "base/host.h"

#define SAMPLER_DEFAULT_FREQUENCY 99
#define SAMPLER_MAX_FREQUENCY 10000
#define SAMPLER_DEFAULT_FAULT_PERIOD 127 /* a prime, out of step with loops */
#define SAMPLER_MAX_PERIOD UINT64_C(1000000000000)
#define SAMPLER_DEFAULT_STACK_BYTES 32768
#define SAMPLER_MAX_STACK_BYTES 61440

struct profile;
struct sampler;

/* Whose code: that of some cgroups or, if `pid` is not 0, of one process. */
struct scope {
  /*
   * Paths from the root of the hierarchy that has perf_event, v1 or v2.
   * Descendants are included, and one under another counts once.
   */
  const strings_t *cgroups;
  pid_t pid; /* with all its threads, present and future */
};

/* Zeroed, it samples CPU time at the default rate. */
struct sampling {
  bool faults;        /* page faults in place of CPU time */
  const char *event;  /* or this event, by a name that event_resolve() takes */
  uint64_t frequency; /* samples a second on each busy CPU */
  uint64_t period;    /* or one sample for so many events */
  uint64_t stack_bytes; /* of user stack, copied with each sample */
  const struct event_table *event_table; /* or NULL; borrowed */
  const bool *ignored_cpus; /* CPUS_MAX of them, or NULL; borrowed */
};

/* What a window holds so far. Its profile's comments say the same. */
struct sampler_counts {
  uint64_t samples;
  uint64_t truncated; /* of those: the stack does not reach its beginning */
  uint64_t lost;      /* because we fell behind; some may be others' */
};

/* Borrows the host. */
int sampler_new(const struct host *host, const struct scope *scope,
                const struct sampling *sampling, struct sampler **ret,
                struct error *error);
void sampler_free(struct sampler *sampler);

/*
 * Works for all the samplers until clock_now() reaches the deadline (returns 0)
 * or `stop` is readable (returns 1, and reads nothing). `stop` may be -1; for
 * several descriptors, pass an epoll. Between calls the kernel holds 2 s of
 * samples with 8 CPUs, and less with more; the rest are lost, and counted.
 */
int sampler_run(struct sampler *const *samplers, size_t count,
                uint64_t deadline, int stop, struct error *error);

struct sampler_counts sampler_counts(const struct sampler *sampler);

/*
 * Whether the process has exited, or all of the cgroups are absent. One that is
 * made again, as by a restart, is sampled again.
 */
bool sampler_has_ended(const struct sampler *sampler);

/*
 * Ends the window, and gives its profile, which the caller frees. An idle scope
 * gives one without samples. What it cannot take in within 1 s is lost.
 * `ret_counts` may be NULL.
 */
int sampler_take(struct sampler *sampler, struct profile **ret,
                 struct sampler_counts *ret_counts, struct error *error);

/* Resident memory (PSS) now. A stack is a mapping under its process's name. */
int heap_snapshot(const struct host *host, const struct scope *scope,
                  struct profile **ret, struct error *error);

#endif
