// SPDX-License-Identifier: MIT
/*
 * Samples running code, in three stages. The sampler itself only captures: it
 * empties the kernel's rings into a queue, and never touches a workload's
 * files. The opener (opener.h) adds each process's mappings. The confined
 * stacks helper (stacks/helper.h) unwinds each sample and names its frames.
 *
 * A sampler records from the moment it is made. Each sampler_take() ends one
 * window and begins the next, and its scope can change, both without a gap. A
 * profile of waits or allocations needs every window from the first on.
 */
#ifndef CGPERF_SAMPLER_SAMPLER_H
#define CGPERF_SAMPLER_SAMPLER_H

#include "sampler/subject.h"
#include "sampler/window.h"

#define SAMPLER_DEFAULT_FREQUENCY 99
#define SAMPLER_MAX_FREQUENCY 10000
#define SAMPLER_DEFAULT_FAULT_PERIOD 127 /* a prime, out of step with loops */
#define SAMPLER_DEFAULT_BYTE_PERIOD 4096
#define SAMPLER_MAX_BYTE_PERIOD (UINT64_C(1) << 30)
#define SAMPLER_DEFAULT_SLOWDOWN 10 /* percent */
#define SAMPLER_MAX_PERIOD UINT64_C(1000000000000)
#define SAMPLER_MAX_STACK_BYTES 262144

/* Take a window once it has this many samples, so that it stays small. */
#define SAMPLER_WINDOW_SAMPLES 20000

struct sampler;

/* Zeroed, it samples CPU time at the default rate. */
struct sampling {
  enum recording_type type; /* not TYPE_HEAP */
  const char *event;  /* in place of CPU time, by a name for event_resolve() */
  uint64_t frequency; /* samples a second on each busy CPU */
  uint64_t period;    /* or one sample for so many events or bytes */
  uint64_t stack_bytes;  /* the most that is copied of a user stack */
  uint64_t max_memory;   /* lowers the limit on the stacks helper's memory */
  uint64_t max_slowdown; /* by the probes on allocators, in percent */
  /* It ends with its first processes, so what those never free stays in use. */
  bool ends_with_processes;
  const char *debuginfod; /* servers, in place of those in the environment */
  /* Sample each new cgroup for some seconds, in case it joins the scope. */
  bool samples_new_cgroups;
  /*
   * It implies `samples_new_cgroups`. As such a sampler runs for weeks, it also
   * wakes less often and has smaller tables.
   */
  bool is_continuous;
  const struct event_table *event_table; /* or NULL; borrowed */
  const bool *ignored_cpus; /* CPUS_MAX of them, or NULL; borrowed */
};

/*
 * The helpers are new copies of this program, so its main() must call this
 * first. It returns only if argv[0] is not a helper's name.
 */
void sampler_become_helper(const char *name);

/*
 * Borrows the host. Cgroups of the scope need not exist yet. The helpers end
 * with the calling thread, and are then started again.
 */
int sampler_new(const struct host *host, const struct scope *scope,
                const struct sampling *sampling, struct sampler **ret,
                struct error *error);
void sampler_free(struct sampler *sampler);

/*
 * Captures until clock_now() reaches the deadline (returns 0) or `stop` is
 * readable (returns 1, and reads nothing). `stop` may be -1.
 */
int sampler_run(struct sampler *sampler, uint64_t deadline, int stop);

/*
 * Calls sampler_run() in a thread of its own from now on, so that the caller
 * may do slow work. One other thread at a time may use the functions below.
 */
int sampler_run_in_background(struct sampler *sampler, struct error *error);

/*
 * The scope may name a process only if the event is a timer, or if the sampler
 * was made with a process.
 */
int sampler_set_scope(struct sampler *sampler, const struct scope *scope,
                      struct error *error);

/* How many samples the window has so far. */
uint64_t sampler_count(struct sampler *sampler);

bool sampler_process_has_ended(struct sampler *sampler);

/* Whether it has stopped sampling, as that slowed the processes too much. */
bool sampler_has_backed_off(const struct sampler *sampler);

/*
 * Ends the window and gives it, for the caller to free. It waits a few seconds
 * at most for the helpers. If it fails, the window had a gap, and is dropped.
 */
int sampler_take(struct sampler *sampler, struct window **ret,
                 struct error *error);

#endif
