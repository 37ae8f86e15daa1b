// SPDX-License-Identifier: MIT
/*
 * Our groups are called cgperf-PID-START-SERIAL. The process id and its start
 * time tell any other instance whether the owner lives, with no state kept
 * anywhere else.
 */
#include "rdt/internal.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MARK "cgperf-"

int groups_name_self(struct rdt *rdt) {
  struct task_state self;

  int status = host_task(rdt->host, getpid(), &self);
  if (status == 0)
    text_format(rdt->prefix, sizeof(rdt->prefix), MARK "%d-%" PRIu64 "-",
                getpid(), self.started);
  return status;
}

bool group_name_is_orphan(const struct host *host, const char *name) {
  char copy[NAME_MAX + 1], *rest = copy;
  uint64_t pid, started, serial;
  struct task_state owner;

  if (!text_after(name, MARK))
    return false;
  text_format(copy, sizeof(copy), "%s", name + strlen(MARK));
  if (text_to_u64(strsep(&rest, "-"), &pid) < 0 || !rest || pid > INT32_MAX ||
      text_to_u64(strsep(&rest, "-"), &started) < 0 || !rest ||
      text_to_u64(rest, &serial) < 0)
    return false;

  int status = host_task(host, (pid_t)pid, &owner);
  return status == 0 ? owner.exiting || owner.started != started
                     : status == -ENOENT || status == -ESRCH;
}

static struct mon_group *add_group(struct rdt *rdt, uint64_t inode, bool ours) {
  struct mon_group *group = calloc(1, sizeof(*group));

  if (group) {
    group->inode = inode;
    group->ours = ours;
    TAILQ_INSERT_TAIL(&rdt->groups, group, link);
  }
  return group;
}

struct mon_group *group_find_or_add(struct rdt *rdt, const char *path,
                                    const char *name, uint64_t inode) {
  struct mon_group *group;

  TAILQ_FOREACH (group, &rdt->groups, link)
    if (group->inode == inode && text_ends_with(group->path, name))
      break;
  if (!group)
    group =
        add_group(rdt, inode, *rdt->prefix && text_after(name, rdt->prefix));
  if (!group)
    return NULL;
  /* Newer kernels can move a group to another class. */
  text_format(group->path, sizeof(group->path), "%s", path);
  group->orphan = !group->ours && group_name_is_orphan(rdt->host, name);
  group->seen = true;
  return group;
}

int group_make(struct rdt *rdt, const char *class, struct mon_group **ret) {
  struct mon_group *group = add_group(rdt, 0, true);
  if (!group)
    return -ENOMEM;

  text_format(group->path, sizeof(group->path), "%s/mon_groups/%s%" PRIu64,
              class, rdt->prefix, ++rdt->serial);
  int status = resctrl_make(&rdt->fs, group->path, &group->inode);
  if (status < 0) {
    group_forget(rdt, group);
    return status;
  }
  group->seen = group->unsampled = true;
  *ret = group;
  return 0;
}

void group_forget(struct rdt *rdt, struct mon_group *group) {
  TAILQ_REMOVE(&rdt->groups, group, link);
  free(group);
}

size_t groups_held(const struct rdt *rdt) {
  const struct mon_group *group;
  size_t count = 0;

  TAILQ_FOREACH (group, &rdt->groups, link)
    count += group->ours && group->seen;
  return count;
}
