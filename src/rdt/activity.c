// SPDX-License-Identifier: MIT
#include "rdt/internal.h"

#include "base/clock.h"
#include "cgroup/cpu_time.h"

#define BUSY_SHARE 0.01 /* of one CPU */
#define IDLE_READS 4

bool activity_is_idle(const struct rdt_subject *subject) {
  return subject->quiet_reads >= IDLE_READS;
}

static bool may_have_run(const struct rdt *rdt,
                         const struct rdt_subject *subject) {
  ARRAY_FOREACH (cgroup, &subject->cgroups)
    if ((*cgroup)->active)
      return true;
  return !rdt->idle_is_unchanged;
}

static uint64_t time_of_cgroups(const struct rdt *rdt,
                                const struct rdt_subject *subject) {
  struct cpu_time used;
  uint64_t sum = 0;

  ARRAY_FOREACH (cgroup, &subject->cgroups)
    if (cpu_time_read(rdt->tree, *cgroup, &used) == 0)
      sum += used.total;
  return sum;
}

/* The perf_event hierarchy of cgroup v1 has no CPU accounting. */
static void add_up_threads(struct rdt *rdt, const struct census *census) {
  struct rdt_subject *subject;
  struct task_state state;

  TAILQ_FOREACH (subject, &rdt->subjects, link)
    subject->threads_time = 0;
  ARRAY_FOREACH (thread, &census->threads)
    if (thread->within && thread->within->count &&
        host_task(rdt->host, thread->tid, &state) == 0)
      for (size_t i = 0; i < thread->within->count; i++)
        thread->within->subjects[i]->threads_time += state.runtime;
}

void activity_measure(struct rdt *rdt, const struct census *census) {
  uint64_t now = clock_now();
  double threshold = BUSY_SHARE * (double)(now - rdt->activity_time);
  struct rdt_subject *subject;

  rdt->activity_time = now;
  if (rdt->short_of_rmids && rdt->tree->version == 1)
    add_up_threads(rdt, census);
  TAILQ_FOREACH (subject, &rdt->subjects, link) {
    if (!rdt->short_of_rmids || !subject->threads) {
      subject->measured = subject->busy = false;
      subject->quiet_reads = 0;
      continue;
    }

    uint64_t used = subject->cpu_time;
    if (!subject->measured || may_have_run(rdt, subject))
      used = rdt->tree->version == 2 ? time_of_cgroups(rdt, subject)
                                     : subject->threads_time;
    /* A sum that fell has lost a part that ended, which is activity too. */
    if (subject->measured) {
      subject->busy = (double)(used - subject->cpu_time) > threshold;
      subject->quiet_reads = subject->busy ? 0 : subject->quiet_reads + 1;
    }
    subject->cpu_time = used;
    subject->measured = true;
  }
}
