// SPDX-License-Identifier: MIT
/* The host's /proc, /sys, /run and /var, which a container sees elsewhere. */
#ifndef CGPERF_BASE_HOST_H
#define CGPERF_BASE_HOST_H

#include "base/log.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

struct host {
  int root;              /* for openat(), with paths such as "proc/stat" */
  char prefix[PATH_MAX]; /* the same as a path; "" for "/" */
};

int host_open(struct host *host, const char *root, struct error *error);
void host_close(struct host *host);

/* What the CPUs have spent on tasks and interrupts since boot, in ns. */
struct busy_time {
  uint64_t total;
  uint64_t system; /* the part in the kernel */
  uint64_t stolen; /* not in `total`: a hypervisor ran something else */
};

/* `ignored` marks CPUs to leave out, or is NULL. */
int host_busy_time(const struct host *host, const bool *ignored,
                   struct busy_time *ret);

/*
 * A set of last-level caches is a uint64_t. Caches whose ids are 64 apart share
 * a bit, so a set can be too large, but never too small.
 */
#define CACHES_UNKNOWN UINT64_MAX

static inline uint64_t cache_with_id(uint64_t id) {
  return UINT64_C(1) << id % 64;
}

/* The set that has this CPU's cache, or CACHES_UNKNOWN. */
uint64_t host_cache_of(const struct host *host, int cpu);

/*
 * The kernel gives us the pids of our own PID namespace. Returns 0 if the
 * host's /proc is of that namespace, -EXDEV if it is of another, or another
 * negative errno if that cannot be found out.
 */
int host_check_pids(const struct host *host);

struct task_state {
  bool runnable;    /* it runs, or waits for a CPU */
  bool exiting;     /* or a zombie */
  uint64_t runtime; /* ns */
  uint64_t started; /* clock ticks after boot */
  uint64_t faults;
  uint64_t resident; /* bytes, of the whole process */
  /* These two addresses are 0 while it executes a program. */
  uint64_t start_code, start_stack;
  char name[64]; /* any bytes */
};

/* Reads the state of one thread from /proc. */
int host_task(const struct host *host, pid_t tid, struct task_state *ret);

/* The same, with the runtime and the faults of all the process's threads. */
int host_process(const struct host *host, pid_t pid, struct task_state *ret);

#endif
