// SPDX-License-Identifier: MIT
#include "sampler/subject.h"

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "cgroup/paths.h"
#include "cgroup/tasks.h"
#include "sampler/maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int check_namespace(const struct host *host, struct error *error) {
  if (host_check_pids(host) < 0)
    return fail(error, EXDEV,
                "%s/proc is not of this PID namespace; in a container, use the "
                "host's (--pid=host)",
                host->prefix);
  return 0;
}

static int find_process(struct subject *subject, struct error *error) {
  struct task_state state;
  uint64_t leader;
  pid_t thread;

  if (host_task(subject->host, subject->pid, &state) < 0 ||
      proc_living_thread(subject->host, subject->pid, &thread) < 0 ||
      proc_status(subject->host, subject->pid, "Tgid:", &leader) < 0)
    return fail(error, ESRCH, "there is no process %d", subject->pid);
  if (leader != (uint64_t)subject->pid)
    return fail(error, EINVAL, "%d is a thread; its process is %" PRIu64,
                subject->pid, leader);
  subject->started = state.started;
  return 0;
}

static int add_outermost(struct subject *subject, const strings_t *paths) {
  int status = 0;

  ARRAY_FOREACH (path, paths)
    if (status == 0)
      status = strings_add(&subject->paths, *path);
  cgroup_paths_keep_outermost(&subject->paths);
  ARRAY_FOREACH (path, &subject->paths)
    if (status == 0)
      status = array_push(&subject->cgroups,
                          (struct subject_cgroup){.path = *path, .dir = -1});
  return status;
}

static int find_cgroups(struct subject *subject, const strings_t *paths,
                        struct error *error) {
  struct stat about;

  if (!paths || !paths->count)
    return fail(error, EINVAL, "there is no cgroup to profile");

  int status =
      tree_new(subject->host, (struct tree_observer){0}, &subject->tree, error);
  if (status < 0)
    return status;
  if (add_outermost(subject, paths) < 0)
    return fail_errno(error, -ENOMEM);
  subject->sees_root =
      fstat(subject->tree->mount, &about) == 0 && about.st_ino == 1;
  subject_refresh(subject);
  if (subject->ended)
    return fail(error, ENOENT, "there is no cgroup \"%s\" in %s",
                paths->items[0], subject->tree->mount_path);
  return 0;
}

int subject_init(struct subject *subject, const struct host *host,
                 const struct scope *scope, struct error *error) {
  *subject = (struct subject){.host = host, .pid = scope->pid};

  int status = check_namespace(host, error);
  if (status < 0)
    return status;
  return scope->pid ? find_process(subject, error)
                    : find_cgroups(subject, scope->cgroups, error);
}

void subject_done(struct subject *subject) {
  ARRAY_FOREACH (cgroup, &subject->cgroups)
    fd_drop(&cgroup->dir);
  strings_done(&subject->paths);
  free(subject->cgroups.items);
  map_done(&subject->ids);
  tree_free(subject->tree);
  *subject = (struct subject){0};
}

static bool refresh_cgroup(int mount, struct subject_cgroup *cgroup) {
  const char *path = cgroup->path + strspn(cgroup->path, "/");
  struct stat about;

  if (!*path)
    path = ".";
  if (cgroup->dir >= 0 && fstatat(mount, path, &about, 0) == 0 &&
      about.st_ino == cgroup->id)
    return false;
  fd_drop(&cgroup->dir);
  cgroup->dir =
      fd_keep(openat(mount, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (cgroup->dir < 0 || fstat(cgroup->dir, &about) < 0)
    return false;
  cgroup->id = about.st_ino;
  return true;
}

bool subject_refresh(struct subject *subject) {
  struct task_state state;
  bool renewed = false;
  pid_t thread;

  if (subject->pid) {
    subject->ended |=
        host_task(subject->host, subject->pid, &state) < 0 ||
        state.started != subject->started ||
        (state.exiting &&
         proc_living_thread(subject->host, subject->pid, &thread) < 0);
    return false;
  }
  subject->ended = true;
  ARRAY_FOREACH (cgroup, &subject->cgroups) {
    renewed |= refresh_cgroup(subject->tree->mount, cgroup);
    subject->ended &= cgroup->dir < 0;
  }
  return renewed;
}

typedef int cgroup_visitor(struct subject *subject, void *data,
                           const struct cgroup *cgroup);

static int walk(struct subject *subject, cgroup_visitor *visit, void *data) {
  int status = 0;

  ARRAY_FOREACH (path, &subject->paths) {
    struct cgroup *top = NULL;

    if (status == 0 &&
        (status = tree_scan_under(subject->tree, *path, &top)) == -ENOENT)
      status = 0;
    for (const struct cgroup *at = top; at && status == 0;
         at = cgroup_next(at, top)) {
      subject->too_deep |= at->opaque;
      status = visit(subject, data, at);
    }
  }
  return status;
}

static int list_id(struct subject *subject, void *data,
                   const struct cgroup *cgroup) {
  (void)data;
  return map_put(&subject->ids, cgroup->id, subject);
}

int subject_list_ids(struct subject *subject) {
  map_done(&subject->ids);

  int status = walk(subject, list_id, NULL);
  subject->nr_listed = subject->ids.count;
  return status;
}

int subject_add_id(struct subject *subject, uint64_t id, const char *path) {
  return cgroup_paths_cover(&subject->paths, path)
             ? map_put(&subject->ids, id, subject)
             : 0;
}

bool subject_may_hold(const struct subject *subject, pid_t pid) {
  char path[64], text[4 * PATH_MAX];
  struct task_state state;

  text_format(path, sizeof(path), "proc/%d/cgroup", pid);
  if (file_read_short(subject->host->root, path, text, sizeof(text)) < 0)
    return true;
  /* cgroup v1 shows an exiting process in the root. */
  if (subject->tree->version == 1 &&
      (host_task(subject->host, pid, &state) < 0 || state.exiting))
    return true;

  /* ".." leads out of our cgroup namespace. */
  const char *cgroup = proc_find_cgroup(text, subject->tree->version);
  return !cgroup || text_after(cgroup, "/..") ||
         cgroup_paths_cover(&subject->paths, cgroup);
}

struct members {
  member_visitor *visit;
  void *data;
};

static int visit_members(struct subject *subject, void *data,
                         const struct cgroup *cgroup) {
  const struct members *members = data;
  char path[PATH_MAX];
  tids_t pids = {0};

  int status = cgroup_list_processes(subject->tree, cgroup, &pids);
  /* Cgroups come and go meanwhile, and a threaded one lists no processes. */
  if (status > 0 || status == -ENOENT || status == -ENODEV ||
      status == -EOPNOTSUPP || cgroup->opaque)
    status = 0;
  /* The path is only a label, so an ancestor's does if its own is too long. */
  while (cgroup_path(cgroup, path) < 0)
    cgroup = cgroup->parent;
  ARRAY_FOREACH (pid, &pids)
    if (status == 0)
      status = members->visit(members->data, *pid, path);
  free(pids.items);
  return status;
}

int subject_visit(struct subject *subject, member_visitor *visit, void *data) {
  return subject->pid
             ? visit(data, subject->pid, NULL)
             : walk(subject, visit_members, &(struct members){visit, data});
}
