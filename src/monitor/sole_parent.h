// SPDX-License-Identifier: MIT
/*
 * A cgroup that has a target's several members under it, and nothing else. Its
 * files still show what members did that have since been removed, so it can
 * stand in for a target of short jobs.
 */
#ifndef CGPERF_MONITOR_SOLE_PARENT_H
#define CGPERF_MONITOR_SOLE_PARENT_H

#include "monitor/targets.h"

struct sole_parent {
  const struct cgroup *cgroup; /* in this read; NULL if there is none */
  uint64_t id, read;           /* of the last look */
};

/*
 * Looks for it. Returns false unless the read before found the same, as only
 * then is the growth of its totals all the target's.
 */
bool sole_parent_follow(struct sole_parent *parent,
                        const struct targets *targets,
                        const struct target *target);

#endif
