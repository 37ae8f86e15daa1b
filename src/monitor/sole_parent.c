// SPDX-License-Identifier: MIT
#include "monitor/sole_parent.h"

#include "base/file.h"

#include <unistd.h>

static bool is_member_of(const struct cgroup *cgroup,
                         const struct target *target) {
  for (const struct member *m = cgroup->user; m; m = m->next_of_cgroup)
    if (m->target == target)
      return true;
  return false;
}

static bool has_own_tasks(const struct tree *tree,
                          const struct cgroup *cgroup) {
  char text[32] = "";

  int dir = tree_open(tree, cgroup);
  if (dir < 0)
    return true;
  int status = file_read_short(dir, "cgroup.threads", text, sizeof(text));
  close(dir);
  return status < 0 || *text;
}

static const struct cgroup *find(const struct tree *tree,
                                 const struct target *target) {
  const struct member *member = LIST_FIRST(&target->members);
  const struct cgroup *parent = member ? member->cgroup->parent : NULL, *child;

  if (!parent || parent->children_unknown || !LIST_NEXT(member, link))
    return NULL;
  LIST_FOREACH (member, &target->members, link)
    if (member->groups && member->cgroup->parent != parent)
      return NULL;
  LIST_FOREACH (child, &parent->children, sibling)
    if (!is_member_of(child, target))
      return NULL;
  TAILQ_FOREACH (child, &tree->dead, dead_link)
    if (child->parent == parent && !is_member_of(child, target))
      return NULL;
  return cgroup_is_root(parent) || has_own_tasks(tree, parent) ? NULL : parent;
}

bool sole_parent_follow(struct sole_parent *parent,
                        const struct targets *targets,
                        const struct target *target) {
  const struct cgroup *cgroup = find(targets->tree, target);
  bool same =
      cgroup && cgroup->id == parent->id && parent->read + 1 == targets->read;

  *parent =
      (struct sole_parent){cgroup, cgroup ? cgroup->id : 0, targets->read};
  return same;
}
