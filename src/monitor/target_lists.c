// SPDX-License-Identifier: MIT
/* What is in each target: its cgroups, and its processes. */
#include "monitor/targets.h"

#include <string.h>

int targets_list_cgroups(const struct targets *targets, struct roster *ret) {
  *ret = (struct roster){0};
  ARRAY_FOREACH (target, &targets->all) {
    const struct member *member;
    char path[PATH_MAX];

    if (!(*target)->placed)
      continue;
    strings_t *cgroups = roster_add(ret, (*target)->name);
    if (!cgroups)
      return -ENOMEM;
    LIST_FOREACH (member, &(*target)->members, link)
      if (cgroup_path(member->cgroup, path) == 0 &&
          strings_add(cgroups, path) < 0)
        return -ENOMEM;
  }
  roster_sort(ret);
  return 0;
}

/* With `only_other`, it leaves out the cgroups that some target has. */
static int add_processes(const struct tree *tree, const struct cgroup *top,
                         bool only_other, tids_t *pids) {
  tids_t own = {0};
  int status = 0;

  for (const struct cgroup *at = top; at && status == 0;
       at = cgroup_next(at, top)) {
    if ((only_other && targets_measure(at, UINT64_MAX)) ||
        cgroup_list_processes(tree, at, &own) < 0)
      continue;
    ARRAY_FOREACH (pid, &own)
      if (status == 0)
        status = array_push(pids, *pid);
  }
  free(own.items);
  return status;
}

int targets_list_processes(const struct targets *targets, const char *name,
                           tids_t *pids) {
  const struct target *target = targets_find(targets, name);
  const struct member *member;
  int status = 0;

  pids->count = 0;
  if (!target)
    return strcmp(name, NAME_OTHER) == 0
               ? add_processes(targets->tree, targets->tree->root, true, pids)
               : 0;
  LIST_FOREACH (member, &target->members, link)
    if (status == 0 && member->groups)
      status = add_processes(targets->tree, member->cgroup, false, pids);
  return status;
}
