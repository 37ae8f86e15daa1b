// SPDX-License-Identifier: MIT
#include "usage/hierarchies.h"

#include "base/fd.h"
#include "base/file.h"
#include "base/mount.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>

#define DIRECTORY (O_PATH | O_DIRECTORY | O_CLOEXEC)

static const struct {
  const char *v2, *v1;
} controllers[NR_FACETS] = {[FACET_CPU] = {"cpu", "cpu"},
                            [FACET_MEMORY] = {"memory", "memory"},
                            [FACET_IO] = {"io", "blkio"}};

/* Gives -ENOENT if it does not. */
static int unified_has(const struct host *host, const char *mount,
                       enum facet facet) {
  char path[PATH_MAX + 32], text[512];

  if (facet == FACET_PRESSURE)
    return file_read_short(host->root, "proc/pressure/cpu", text, sizeof(text));
  text_format(path, sizeof(path), "%s/cgroup.controllers", mount);
  int status = file_read_short(AT_FDCWD, path, text, sizeof(text));
  return status < 0 || text_has_word(text, " ", controllers[facet].v2)
             ? status
             : -ENOENT;
}

/*
 * Returns the version of cgroups that has it, 0 if none, or a negative errno.
 */
static int find(const struct host *host, enum facet facet, char ret[PATH_MAX]) {
  int status = mount_find(host, "cgroup2", NULL, "cgroup.procs", ret);
  if (status == 0 && (status = unified_has(host, ret, facet)) == 0)
    return 2;
  if (usage_is_absent(status) && controllers[facet].v1 &&
      (status = mount_find(host, "cgroup", controllers[facet].v1,
                           "cgroup.procs", ret)) == 0)
    return 1;
  return usage_is_absent(status) ? 0 : status;
}

int hierarchies_init(struct hierarchies *hierarchies, const struct host *host,
                     const struct tree *tree) {
  int status = 0;

  hierarchies->tree = tree;
  for (int f = 0; f < NR_FACETS; f++) {
    char mount[PATH_MAX];
    int version = find(host, (enum facet)f, mount), fd = -1;

    if (version < 0)
      status = version;
    else if (version && strcmp(mount, tree->mount_path) != 0 &&
             (fd = fd_keep(open(mount, DIRECTORY))) < 0)
      status = fd;
    hierarchies->of[f].version = version < 0 ? 0 : version;
    hierarchies->of[f].mount = fd;
  }
  return status;
}

void hierarchies_done(struct hierarchies *hierarchies) {
  for (int f = 0; hierarchies->tree && f < NR_FACETS; f++)
    fd_drop(&hierarchies->of[f].mount);
}

int hierarchies_open(const struct hierarchies *hierarchies, enum facet facet,
                     const struct cgroup *cgroup) {
  int mount = hierarchies->of[facet].mount;

  if (!hierarchies->of[facet].version)
    return -ENOENT;
  return mount < 0 ? tree_open(hierarchies->tree, cgroup)
                   : cgroup_open_twin(mount, cgroup);
}
