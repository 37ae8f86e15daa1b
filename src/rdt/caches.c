// SPDX-License-Identifier: MIT
/*
 * Under which caches a monitoring group may have run. On AMD, a group has no
 * counter in a cache where it has not run, and there its traffic is truly 0.
 */
#include "rdt/internal.h"

#include "base/file.h"

#include <sched.h>

static uint64_t caches_allowed(struct rdt *rdt, pid_t tid) {
  cpu_set_t allowed[CPUS_MAX / CPU_SETSIZE];
  uint64_t caches = 0;

  if (!rdt->cache_of_cpu)
    rdt->cache_of_cpu = calloc(CPUS_MAX, sizeof(uint64_t));
  if (!rdt->cache_of_cpu ||
      sched_getaffinity(tid, sizeof(allowed), allowed) < 0)
    return CACHES_UNKNOWN;

  for (size_t cpu = 0, left = (size_t)CPU_COUNT_S(sizeof(allowed), allowed);
       left; cpu++) {
    if (!CPU_ISSET_S(cpu, sizeof(allowed), allowed))
      continue;
    if (!rdt->cache_of_cpu[cpu])
      rdt->cache_of_cpu[cpu] = host_cache_of(rdt->host, (int)cpu);
    caches |= rdt->cache_of_cpu[cpu];
    left--;
  }
  return caches;
}

/* Where nobody has watched, the threads' affinity still tells. */
uint64_t group_caches_used(struct rdt *rdt, const struct census *census,
                           const struct mon_group *group) {
  uint64_t seen = CACHES_UNKNOWN, unwatched = 0, allowed = 0;

  for (size_t i = 0; i < group->owners.count; i++) {
    seen &= group->owners.subjects[i]->caches;
    unwatched |= group->owners.subjects[i]->unwatched;
  }
  if (seen == CACHES_UNKNOWN)
    unwatched = CACHES_UNKNOWN;
  if (!unwatched || !group->threads)
    return seen;
  ARRAY_FOREACH (thread, &census->threads)
    if (thread->group == group)
      allowed |= caches_allowed(rdt, thread->tid);
  return (seen & ~unwatched) | (allowed & unwatched);
}
