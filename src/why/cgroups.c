// SPDX-License-Identifier: MIT
#include "why/cgroups.h"

#include "base/file.h"
#include "base/text.h"
#include "cgroup/tasks.h"

#include <sched.h>

#define THROTTLING (~0U << NR_STALLS)

/* Room for every CPU that a host can have. */
struct cpu_mask {
  cpu_set_t sets[CPUS_MAX / CPU_SETSIZE];
};

static int add_limit(struct target_cgroups *cgroups,
                     const struct cgroup *cgroup, bool is_above) {
  struct cpu_limit limit = {
      .cgroup = cgroup->id,
      .is_above = is_above,
      .cpus = pressure_read_limit(&cgroups->hierarchies, cgroup)};

  if (isnan(limit.cpus) || pressure_read(&cgroups->hierarchies, cgroup,
                                         THROTTLING, &limit.before) < 0)
    return 0;
  return array_push(&cgroups->limits, limit);
}

/* A cpuset and taskset both end up in the threads' affinity. */
static void add_allowed_cpus(const struct tree *tree,
                             const struct cgroup *cgroup,
                             struct cpu_mask *allowed) {
  tids_t tids = {0};

  cgroup_list_threads(tree, cgroup, &tids);
  ARRAY_FOREACH (tid, &tids) {
    struct cpu_mask own;

    if (sched_getaffinity(*tid, sizeof(own), own.sets) == 0)
      CPU_OR_S(sizeof(own), allowed->sets, allowed->sets, own.sets);
  }
  free(tids.items);
}

int target_cgroups_open(struct target_cgroups *cgroups, const struct host *host,
                        const strings_t *paths, struct error *error) {
  struct cpu_mask allowed = {0};

  *cgroups = (struct target_cgroups){.paths = paths};

  int status = tree_new(host, (struct tree_observer){0}, &cgroups->tree, error);
  if (status < 0)
    return status;
  status = hierarchies_init(&cgroups->hierarchies, host, cgroups->tree);
  ARRAY_FOREACH (path, paths) {
    struct cgroup *top;

    if (status < 0 || tree_scan_under(cgroups->tree, *path, &top) < 0 || !top)
      continue;
    for (const struct cgroup *at = top; at && status == 0;
         at = cgroup_next(at, top)) {
      add_allowed_cpus(cgroups->tree, at, &allowed);
      status = add_limit(cgroups, at, false);
    }
    for (const struct cgroup *up = top->parent; up && status == 0;
         up = up->parent)
      status = add_limit(cgroups, up, true);
  }

  int count = CPU_COUNT_S(sizeof(allowed), allowed.sets);
  cgroups->allowed_cpus = count ? (double)count : NAN;
  return status < 0 ? fail_errno(error, status) : 0;
}

void target_cgroups_close(struct target_cgroups *cgroups) {
  if (cgroups->hierarchies.tree)
    hierarchies_done(&cgroups->hierarchies);
  tree_free(cgroups->tree);
  free(cgroups->limits.items);
}

/* What cannot be read counts as still there. */
enum presence target_cgroups_presence(struct target_cgroups *cgroups) {
  enum presence presence = TARGET_REMOVED;
  tids_t tids = {0};

  ARRAY_FOREACH (path, cgroups->paths) {
    struct cgroup *top;

    if (presence == TARGET_HAS_THREADS)
      break;

    int status = tree_scan_under(cgroups->tree, *path, &top);
    if (status == -ENOENT)
      continue;
    presence = status < 0 ? TARGET_HAS_THREADS : TARGET_EMPTY;
    for (const struct cgroup *at = status < 0 ? NULL : top;
         at && presence == TARGET_EMPTY; at = cgroup_next(at, top)) {
      status = cgroup_list_threads(cgroups->tree, at, &tids);
      if (status < 0 ? !usage_is_absent(status) : status > 0 || tids.count)
        presence = TARGET_HAS_THREADS;
    }
  }
  free(tids.items);
  return presence;
}

static double gained(const struct pressure *before, const struct pressure *now,
                     enum pressure_total total) {
  return (double)now->totals[total] - (double)before->totals[total];
}

void target_cgroups_report(const struct target_cgroups *cgroups,
                           struct evidence *evidence) {
  double most = 0;

  evidence->allowed_cpus = cgroups->allowed_cpus;
  ARRAY_FOREACH (limit, &cgroups->limits) {
    const struct cgroup *cgroup = tree_find(cgroups->tree, limit->cgroup);
    char path[PATH_MAX];
    struct pressure now;

    if (!cgroup ||
        pressure_read(&cgroups->hierarchies, cgroup, THROTTLING, &now) < 0 ||
        gained(&limit->before, &now, TOTAL_THROTTLED_US) <= most ||
        cgroup_path(cgroup, path) < 0)
      continue;
    most = gained(&limit->before, &now, TOTAL_THROTTLED_US);
    text_format(evidence->limit_cgroup, EVIDENCE_TEXT_SIZE, "%s", path);
    evidence->limit_is_above = limit->is_above;
    evidence->limit_cpus = limit->cpus;
    evidence->limit_reached =
        fmin(1, gained(&limit->before, &now, TOTAL_THROTTLED_PERIODS) /
                    gained(&limit->before, &now, TOTAL_PERIODS));
  }
}
