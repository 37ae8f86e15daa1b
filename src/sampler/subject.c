// SPDX-License-Identifier: MIT
#include "sampler/subject.h"

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "sampler/maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PROCS_BYTES ((size_t)32 << 20) /* of a cgroup.procs */

/* The kernel gives pids as we see them, and we look them up in that /proc. */
static int check_namespace(const struct host *host, struct error *error) {
  char self[32] = "";
  uint64_t pid;

  if (readlinkat(host->root, "proc/self", self, sizeof(self) - 1) < 0 ||
      text_to_u64(self, &pid) < 0 || pid != (uint64_t)getpid())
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

/* A path sorts before those under it. */
static int add_outermost(struct subject *subject, const strings_t *paths) {
  strings_t sorted = {0};
  int status = 0;

  ARRAY_FOREACH (path, paths)
    if (status == 0)
      status = strings_add(&sorted, *path);
  strings_sort(&sorted);
  ARRAY_FOREACH (path, &sorted)
    if (status == 0 && !cgroup_paths_cover(&subject->paths, *path))
      status = strings_add(&subject->paths, *path);
  strings_done(&sorted);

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

/* Cgroups come and go meanwhile, and a threaded one lists no processes. */
static int unless_absent(int status) {
  return status == -ENOENT || status == -ENODEV || status == -EOPNOTSUPP
             ? 0
             : status;
}

typedef int cgroup_visitor(void *data, int dir, const char *path);

struct walk {
  struct subject *subject;
  cgroup_visitor *visit;
  void *data;
  char path[PATH_MAX]; /* it is only a label, and may be cut */
};

static int walk_from(struct walk *walk, int parent, const char *name,
                     int depth) {
  size_t length = strlen(walk->path);

  if (depth > CGROUP_MAX_DEPTH) {
    walk->subject->too_deep = true;
    return 0;
  }
  DIR *dir = dir_open(parent, name);
  if (!dir)
    return unless_absent(-errno);

  int status = walk->visit(walk->data, dirfd(dir), walk->path);
  for (const struct dirent *entry; status == 0 && (entry = dir_next(dir));) {
    text_append(walk->path, PATH_MAX, "%s%s", length > 1 ? "/" : "",
                entry->d_name);
    status = walk_from(walk, dirfd(dir), entry->d_name, depth + 1);
    walk->path[length] = '\0';
  }
  closedir(dir);
  return status;
}

static int walk(struct subject *subject, cgroup_visitor *visit, void *data) {
  struct walk state = {.subject = subject, .visit = visit, .data = data};
  int status = 0;

  ARRAY_FOREACH (cgroup, &subject->cgroups) {
    text_format(state.path, sizeof(state.path), "%s", cgroup->path);
    if (status == 0 && cgroup->dir >= 0)
      status = walk_from(&state, cgroup->dir, ".", 0);
  }
  return status;
}

static int list_id(void *data, int dir, const char *path) {
  struct subject *subject = data;
  struct stat about;

  (void)path;
  return fstat(dir, &about) < 0 ? -errno
                                : map_put(&subject->ids, about.st_ino, subject);
}

int subject_list_ids(struct subject *subject) {
  map_done(&subject->ids);

  int status = walk(subject, list_id, subject);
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

static int visit_members(void *data, int dir, const char *path) {
  const struct members *members = data;
  char *text = NULL;

  int status =
      unless_absent(file_read(dir, "cgroup.procs", MAX_PROCS_BYTES, &text));
  for (char *rest = text; status == 0 && rest;) {
    uint64_t pid;

    if (text_to_u64(strsep(&rest, "\n"), &pid) == 0 && pid > 0)
      status = members->visit(members->data, (pid_t)pid, path);
  }
  free(text);
  return status;
}

int subject_visit(struct subject *subject, member_visitor *visit, void *data) {
  return subject->pid
             ? visit(data, subject->pid, NULL)
             : walk(subject, visit_members, &(struct members){visit, data});
}
