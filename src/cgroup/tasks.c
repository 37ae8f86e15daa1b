// SPDX-License-Identifier: MIT
#include "cgroup/tasks.h"

#include "base/file.h"
#include "base/text.h"

#include <string.h>
#include <unistd.h>

#define TIDS_MAX_BYTES ((size_t)64 << 20)

int tids_read(int dir, const char *path, tids_t *tids) {
  int hidden = 0;
  char *text;

  tids->count = 0;
  int status = file_read(dir, path, TIDS_MAX_BYTES, &text);
  if (status < 0)
    return status;
  for (char *rest = text; rest && status == 0;) {
    uint64_t tid;

    if (text_to_u64(strsep(&rest, "\n"), &tid) < 0 || tid > INT32_MAX)
      continue;
    /* 0 stands for a task out of sight; written back, it would mean us. */
    if (tid == 0)
      hidden++;
    else
      status = array_push(tids, (pid_t)tid);
  }
  free(text);
  return status < 0 ? status : hidden;
}

/* A cgroup whose children are unknown cannot stand for all that is below it. */
static int list(const struct tree *tree, const struct cgroup *cgroup,
                const char *file, tids_t *tids) {
  int dir = cgroup->children_unknown ? -EACCES : tree_open(tree, cgroup);
  if (dir < 0)
    return dir;

  int status = tids_read(dir, file, tids);
  close(dir);
  return status;
}

int cgroup_list_threads(const struct tree *tree, const struct cgroup *cgroup,
                        tids_t *tids) {
  return list(tree, cgroup, tree->version == 2 ? "cgroup.threads" : "tasks",
              tids);
}

int cgroup_list_processes(const struct tree *tree, const struct cgroup *cgroup,
                          tids_t *tids) {
  return list(tree, cgroup, "cgroup.procs", tids);
}
