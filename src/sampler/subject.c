// SPDX-License-Identifier: MIT
#include "sampler/subject.h"

#include "cgroup/paths.h"
#include "cgroup/tasks.h"
#include "sampler/maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BIRTHS_BETWEEN_PRUNES 4096

int subject_init(struct subject *subject, const struct host *host,
                 struct error *error) {
  *subject = (struct subject){.host = host};
  if (host_check_pids(host) < 0)
    return fail(error, EXDEV,
                "%s/proc is not of this PID namespace; in a container, use the "
                "host's (--pid=host)",
                host->prefix);
  return 0;
}

void subject_done(struct subject *subject) {
  ARRAY_FOREACH (cgroup, &subject->known)
    free(*cgroup);
  free(subject->known.items);
  map_done(&subject->by_id);
  strings_done(&subject->paths);
  tree_free(subject->tree);
  *subject = (struct subject){0};
}

/* The scope */

static int find_process(struct subject *subject, pid_t pid,
                        struct error *error) {
  struct task_state state;
  uint64_t leader;
  pid_t thread;

  if (host_task(subject->host, pid, &state) < 0 ||
      proc_living_thread(subject->host, pid, &thread) < 0 ||
      proc_status(subject->host, pid, "Tgid:", &leader) < 0)
    return fail(error, ESRCH, "there is no process %d", pid);
  if (leader != (uint64_t)pid)
    return fail(error, EINVAL, "%d is a thread; its process is %" PRIu64, pid,
                leader);
  subject->started = state.started;
  return 0;
}

int subject_find_hierarchy(struct subject *subject, struct error *error) {
  struct stat about;
  int status =
      tree_new(subject->host, (struct tree_observer){0}, &subject->tree, error);

  subject->sees_root = status == 0 &&
                       fstat(subject->tree->mount, &about) == 0 &&
                       about.st_ino == 1;
  return status;
}

static int set_paths(struct subject *subject, const strings_t *given,
                     strings_t *ret_added) {
  strings_t paths = {0};
  int status = 0;

  for (size_t i = 0; status == 0 && given && i < given->count; i++)
    status = strings_add(&paths, given->items[i]);
  cgroup_paths_keep_outermost(&paths);
  ARRAY_FOREACH (path, &paths)
    if (status == 0 && ret_added && !cgroup_paths_cover(&subject->paths, *path))
      status = strings_add(ret_added, *path);
  strings_done(status < 0 ? &paths : &subject->paths);
  if (status == 0)
    subject->paths = paths;
  return status;
}

int subject_set(struct subject *subject, const struct scope *scope,
                strings_t *ret_added, struct error *error) {
  int status = 0;

  if (scope->pid && scope->pid != subject->pid)
    status = find_process(subject, scope->pid, error);
  if (status == 0 && !subject->tree && scope->cgroups && scope->cgroups->count)
    status = subject_find_hierarchy(subject, error);
  if (status < 0)
    return status;
  subject->pid = scope->pid;
  return set_paths(subject, scope->cgroups, ret_added) < 0
             ? fail_errno(error, -ENOMEM)
             : 0;
}

/* Gives 0, which no cgroup has, if there is none at the path. */
static uint64_t id_at(const struct subject *subject, const char *path) {
  struct stat about;

  return fstatat(subject->tree->mount, path + strspn(path, "/"), &about,
                 AT_EMPTY_PATH) < 0
             ? 0
             : about.st_ino;
}

int subject_require(const struct subject *subject, struct error *error) {
  if (subject->pid)
    return 0;
  if (!subject->paths.count)
    return fail(error, ENOENT, "there is no cgroup to profile");
  ARRAY_FOREACH (path, &subject->paths)
    if (id_at(subject, *path))
      return 0;
  return fail(error, ENOENT, "there is no cgroup \"%s\" in %s",
              subject->paths.items[0], subject->tree->mount_path);
}

int subject_open(const struct subject *subject, const char *path,
                 uint64_t *ret_id) {
  const char *relative = path + strspn(path, "/");
  int dir = openat(subject->tree->mount, *relative ? relative : ".",
                   O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  struct stat about;

  if (dir < 0)
    return -errno;
  if (fstat(dir, &about) < 0) {
    close(dir);
    return -EIO;
  }
  *ret_id = about.st_ino;
  return dir;
}

bool subject_process_has_ended(const struct subject *subject) {
  struct task_state state;
  pid_t thread;

  return host_task(subject->host, subject->pid, &state) < 0 ||
         state.started != subject->started ||
         (state.exiting &&
          proc_living_thread(subject->host, subject->pid, &thread) < 0);
}

/* Walking the cgroups */

typedef int cgroup_visitor(struct subject *subject, void *data,
                           const struct cgroup *cgroup);

/* The tree is only for walks, so it keeps no cgroup that has gone. */
static int walk(struct subject *subject, const strings_t *paths,
                cgroup_visitor *visit, void *data) {
  int status = 0;

  ARRAY_FOREACH (path, paths) {
    struct cgroup *top = NULL;

    if (status == 0 &&
        (status = tree_scan_under(subject->tree, *path, &top)) == -ENOENT)
      status = 0;
    for (const struct cgroup *at = top; at && status == 0;
         at = cgroup_next(at, top)) {
      subject->too_deep |= at->children_unknown;
      status = visit(subject, data, at);
    }
  }
  if (subject->tree && subject->tree->root) {
    tree_kill(subject->tree, subject->tree->root->id);
    tree_free_dead(subject->tree, UINT64_MAX);
  }
  return status;
}

/* The path is only a label, so an ancestor's does if its own is too long. */
static void nearest_path(const struct cgroup *cgroup, char ret[PATH_MAX]) {
  while (cgroup_path(cgroup, ret) < 0)
    cgroup = cgroup->parent;
}

int subject_learn_birth(struct subject *subject, uint64_t id, const char *path,
                        uint64_t time) {
  size_t size = strlen(path) + 1;

  if (subject_find(subject, id))
    return 0;

  struct known_cgroup *cgroup = malloc(sizeof(*cgroup) + size);
  if (!cgroup || array_reserve(&subject->known, 1) < 0 ||
      map_put(&subject->by_id, id, cgroup) < 0) {
    free(cgroup);
    return -ENOMEM;
  }
  *cgroup = (struct known_cgroup){.id = id, .born = time};
  memcpy(cgroup->path, path, size);
  subject->known.items[subject->known.count++] = cgroup;
  return 0;
}

static int learn_id(struct subject *subject, void *data,
                    const struct cgroup *cgroup) {
  char path[PATH_MAX];

  (void)data;
  nearest_path(cgroup, path);
  return subject_learn_birth(subject, cgroup->id, path, 0);
}

int subject_learn_ids(struct subject *subject, const strings_t *paths) {
  return walk(subject, paths, learn_id, NULL);
}

/*
 * One that has gone is kept for a further round, for the sake of late samples.
 */
void subject_prune(struct subject *subject) {
  size_t kept = 0, living = 0;

  if (subject->known.count < subject->prune_at + BIRTHS_BETWEEN_PRUNES)
    return;
  ARRAY_FOREACH (item, &subject->known) {
    struct known_cgroup *cgroup = *item;

    if (cgroup->is_gone) {
      map_remove(&subject->by_id, cgroup->id);
      free(cgroup);
      continue;
    }
    cgroup->is_gone = id_at(subject, cgroup->path) != cgroup->id;
    living += !cgroup->is_gone;
    subject->known.items[kept++] = cgroup;
  }
  subject->known.count = kept;
  subject->prune_at = kept + living;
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
      status == -EOPNOTSUPP || cgroup->children_unknown)
    status = 0;
  nearest_path(cgroup, path);
  ARRAY_FOREACH (pid, &pids)
    if (status == 0)
      status = members->visit(members->data, *pid, path);
  free(pids.items);
  return status;
}

int subject_visit(struct subject *subject, const strings_t *paths,
                  member_visitor *visit, void *data) {
  return walk(subject, paths, visit_members, &(struct members){visit, data});
}
