// SPDX-License-Identifier: MIT
#include "cgroup/tree.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mount.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define WATCHED (IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR)

/*
 * A move writes one of these. The last changes when a cgroup's first
 * task comes.
 */
#define ARRIVAL_FILES "cgroup.procs cgroup.threads tasks cgroup.events"

/* Reads of the inotify queue per call, so that a storm cannot keep us there. */
#define MAX_BATCHES 256

#define MAX_PATH_LENGTH (4 * PATH_MAX)

struct cgroup *cgroup_next(const struct cgroup *at, const struct cgroup *top) {
  if (!LIST_EMPTY(&at->children))
    return LIST_FIRST(&at->children);
  for (; at != top; at = at->parent)
    if (LIST_NEXT(at, sibling))
      return LIST_NEXT(at, sibling);
  return NULL;
}

/*
 * Writes "/a/b" at the end of the buffer, climbing from *at for as long as the
 * names fit. Leaves *at at the cgroup where the result starts.
 */
static char *path_upwards(const struct cgroup **at, char buffer[PATH_MAX]) {
  char *start = buffer + PATH_MAX - 1;

  *start = '\0';
  for (; (*at)->parent; *at = (*at)->parent) {
    size_t length = strlen((*at)->name);
    if (length >= (size_t)(start - buffer))
      break;
    start = memcpy(start - length, (*at)->name, length);
    *--start = '/';
  }
  return start;
}

int cgroup_path(const struct cgroup *cgroup, char ret[PATH_MAX]) {
  char buffer[PATH_MAX];
  const char *path = path_upwards(&cgroup, buffer);

  if (cgroup->parent)
    return -ENAMETOOLONG;
  text_format(ret, PATH_MAX, "%s", *path ? path : "/");
  return 0;
}

static int open_folder(int dir, const char *path) {
  int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

  return fd < 0 ? -errno : fd;
}

/* Goes down from the mount in as many steps as PATH_MAX demands. */
static int open_path(const struct tree *tree, const struct cgroup *cgroup) {
  const struct cgroup *reached = tree->root;
  int dir = tree->mount;

  do {
    const struct cgroup *from = cgroup, *to;
    char buffer[PATH_MAX];
    const char *path;

    do {
      to = from;
      path = path_upwards(&from, buffer);
    } while (from != reached && from != to);

    /* cgroupfs does not keep to NAME_MAX, so one name can be too long. */
    int next = from != reached ? -ENAMETOOLONG
                               : open_folder(dir, *path ? path + 1 : ".");
    if (dir != tree->mount)
      close(dir);
    dir = next;
    reached = to;
  } while (dir >= 0 && reached != cgroup);
  return dir;
}

int tree_open(const struct tree *tree, const struct cgroup *cgroup) {
  struct stat about;

  int dir = cgroup->died ? -ENOENT : open_path(tree, cgroup);
  if (dir < 0)
    return dir == -ENODEV ? -ENOENT : dir;

  int status = fstat(dir, &about) < 0 ? -errno : 0;
  if (status == 0 && about.st_ino == cgroup->id)
    return dir;
  close(dir);
  return status == 0 || status == -ENODEV ? -ENOENT : status;
}

bool tree_has_lost(const struct tree *tree, const struct cgroup *cgroup) {
  int dir = tree_open(tree, cgroup);

  if (dir >= 0)
    close(dir);
  return dir == -ENOENT;
}

int cgroup_open_twin(int mount, const struct cgroup *cgroup) {
  char path[PATH_MAX];

  int status = mount < 0 || cgroup->died ? -ENOENT : cgroup_path(cgroup, path);
  if (status < 0)
    return status;
  int dir =
      openat(mount, path[1] ? path + 1 : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
  return dir < 0 ? -errno : dir;
}

struct cgroup *tree_find(const struct tree *tree, uint64_t id) {
  return map_get(&tree->by_id, id);
}

struct cgroup *tree_find_or_root(const struct tree *tree, uint64_t id) {
  struct cgroup *cgroup = tree_find(tree, id);

  return !cgroup && tree->root && cgroup_is_root(tree->root) ? tree->root
                                                             : cgroup;
}

static int compare_names(const void *a, const void *b) {
  const struct cgroup *x = a, *y = b;

  return strcmp(x->name, y->name);
}

static struct cgroup *find_child(const struct cgroup *parent,
                                 const char *name) {
  struct cgroup key = {.name = name};
  struct cgroup **found = tfind(&key, &parent->by_name, compare_names);

  return found ? *found : NULL;
}

static void kill_leaf(struct tree *tree, struct cgroup *cgroup) {
  if (cgroup->parent) {
    LIST_REMOVE(cgroup, sibling);
    tdelete(cgroup, &cgroup->parent->by_name, compare_names);
  }
  /* cgroupfs sends no IN_DELETE_SELF, so a watch would stay for ever. */
  if (cgroup->watch >= 0 &&
      map_get(&tree->by_watch, (uint64_t)cgroup->watch) == cgroup) {
    inotify_rm_watch(tree->inotify, cgroup->watch);
    map_remove(&tree->by_watch, (uint64_t)cgroup->watch);
  }
  cgroup->died = clock_now();
  TAILQ_INSERT_TAIL(&tree->dead, cgroup, dead_link);
  if (tree->observer.died)
    tree->observer.died(tree->observer.data, cgroup);
}

static void kill_subtree(struct tree *tree, struct cgroup *top) {
  for (struct cgroup *at = top; !top->died; at = at->parent) {
    while (!LIST_EMPTY(&at->children))
      at = LIST_FIRST(&at->children);
    kill_leaf(tree, at);
  }
}

/* Makes `name` the cgroup `id`. Returns it if it is new, else NULL. */
static struct cgroup *add_child(struct tree *tree, struct cgroup *parent,
                                uint64_t id, const char *name, bool newborn) {
  struct cgroup *old = parent ? find_child(parent, name) : NULL;

  if (old && old->id == id)
    return NULL;
  if (old)
    kill_subtree(tree, old);

  /* cgroup v1 can rename. The new name's first interval is not whole. */
  struct cgroup *renamed = tree_find(tree, id);
  if (renamed) {
    kill_subtree(tree, renamed);
    newborn = false;
  }

  size_t size = strlen(name) + 1;
  struct cgroup *cgroup = calloc(1, sizeof(*cgroup) + tree->state_size + size);
  if (!cgroup)
    goto no_memory;
  *cgroup = (struct cgroup){
      .id = id,
      .parent = parent,
      .depth = parent ? parent->depth + 1 : 0,
      .path_length = parent ? parent->path_length + (uint32_t)size : 0,
      .watch = -1,
      .listed = true,
      .states = (uint64_t *)(cgroup + 1),
      .name = memcpy((char *)(cgroup + 1) + tree->state_size, name, size)};
  if (parent && !tsearch(cgroup, &parent->by_name, compare_names))
    goto no_memory;
  if (map_put(&tree->by_id, id, cgroup) < 0) {
    if (parent)
      tdelete(cgroup, &parent->by_name, compare_names);
    goto no_memory;
  }
  if (parent)
    LIST_INSERT_HEAD(&parent->children, cgroup, sibling);
  else
    tree->root = cgroup;
  if (tree->observer.born)
    tree->observer.born(tree->observer.data, cgroup, newborn);
  return cgroup;

no_memory:
  free(cgroup);
  tree->stale = true;
  return NULL;
}

static void lose_watch(struct tree *tree, int code) {
  tree->unwatched = true;
  log_once(&tree->said_unwatched, LOG_WARNING,
           "cannot watch the cgroups with inotify (%s), so they are listed at "
           "each read; raise fs.inotify.max_user_watches and "
           "max_user_instances",
           code == ENOSPC ? "too many watches" : strerror(code));
}

static void add_watch(struct tree *tree, struct cgroup *cgroup, int dir) {
  if (tree->inotify < 0 || cgroup->watch >= 0)
    return;

  bool allowed = tree->by_watch.count < tree->max_watches;
  int watch =
      allowed
          ? inotify_add_watch(tree->inotify, file_link(dir).text,
                              WATCHED | (tree->notes_arrivals ? IN_MODIFY : 0))
          : -1;
  if (watch < 0)
    lose_watch(tree, allowed ? errno : ENOSPC);
  else if (map_put(&tree->by_watch, (uint64_t)watch, cgroup) < 0)
    tree->stale = true;
  else
    cgroup->watch = watch;
}

static bool is_too_deep(const struct cgroup *cgroup) {
  return cgroup->depth >= CGROUP_MAX_DEPTH ||
         cgroup->path_length > MAX_PATH_LENGTH;
}

static void mark_children_unknown(struct tree *tree, struct cgroup *cgroup,
                                  int status) {
  cgroup->children_unknown = tree->has_unknown_children = true;
  if (status == -EACCES)
    log_once(&tree->said_closed, LOG_WARNING,
             "cannot list what is under the cgroup \"%.100s\"; without root, "
             "cgperf needs CAP_DAC_READ_SEARCH",
             cgroup->name);
  else if (status == -ENAMETOOLONG)
    log_once(&tree->said_deep, LOG_WARNING,
             "the cgroup \"%.100s\" is too deep or its name too long, so what "
             "is under it is not followed",
             cgroup->name);
}

/* The watch comes first, so that no child falls between it and the listing. */
static int list_children(struct tree *tree, struct cgroup *parent,
                         bool newborn) {
  struct cgroup *child, *next;

  int dir = is_too_deep(parent) ? -ENAMETOOLONG : tree_open(tree, parent);
  if (dir < 0)
    return dir;
  add_watch(tree, parent, dir);
  DIR *listing = fdopendir(dir);
  if (!listing) {
    close(dir);
    return -ENOMEM;
  }

  LIST_FOREACH (child, &parent->children, sibling)
    child->listed = false;
  for (struct dirent *entry; (entry = dir_next(listing));) {
    add_child(tree, parent, entry->d_ino, entry->d_name, newborn);
    child = find_child(parent, entry->d_name);
    if (child)
      child->listed = true;
  }
  int status = -errno;
  closedir(listing);

  for (child = LIST_FIRST(&parent->children); child; child = next) {
    next = LIST_NEXT(child, sibling);
    if (status == 0 && !child->listed)
      kill_subtree(tree, child);
  }
  return status;
}

static void scan_from(struct tree *tree, struct cgroup *top, bool newborn) {
  for (struct cgroup *at = top; at; at = cgroup_next(at, top)) {
    int status = list_children(tree, at, newborn);

    if (newborn) /* a task may have come before the watch */
      tree_note_arrival(tree, at->id);

    at->children_unknown = false;
    if (status == -EACCES || status == -ENAMETOOLONG)
      mark_children_unknown(tree, at, status);
    else if (status < 0 && status != -ENOENT)
      tree->stale = true;
  }
}

static void need_root(struct tree *tree) {
  struct stat about;

  if (!tree->root && fstat(tree->mount, &about) == 0)
    add_child(tree, NULL, about.st_ino, "", false);
}

void tree_scan(struct tree *tree) {
  /* If inotify could not be had, there is nothing but scans. */
  tree->unwatched &= tree->inotify < 0;
  tree->stale = tree->has_unknown_children = tree->scan_wanted = false;
  need_root(tree);
  if (tree->root)
    scan_from(tree, tree->root, false);
  else
    tree->stale = true;
}

/*
 * Asks the filesystem for one child. Returns the child if the tree did not know
 * it, else NULL.
 */
static struct cgroup *refresh_child(struct tree *tree, struct cgroup *parent,
                                    const char *name, bool newborn) {
  struct stat about;

  int dir = tree_open(tree, parent);
  int status = dir;
  if (dir >= 0) {
    status = fstatat(dir, name, &about, 0) < 0 ? -errno : 0;
    close(dir);
  }

  if (status == 0)
    return add_child(tree, parent, about.st_ino, name, newborn);
  if (status == -ENOENT) {
    struct cgroup *child = find_child(parent, name);
    if (child)
      kill_subtree(tree, child);
  } else if (status != -ENAMETOOLONG) {
    tree->stale = true;
  }
  return NULL;
}

int tree_scan_under(struct tree *tree, const char *path, struct cgroup **ret) {
  char copy[PATH_MAX], *rest;

  tree_free_dead(tree, UINT64_MAX);
  need_root(tree);
  tree->stale = !tree->root;
  text_format(copy, sizeof(copy), "%s", path);

  struct cgroup *at = tree->root;
  for (const char *name = strtok_r(copy, "/", &rest); at && name;
       name = strtok_r(NULL, "/", &rest)) {
    refresh_child(tree, at, name, false);
    at = find_child(at, name);
  }
  if (at)
    scan_from(tree, at, false);
  *ret = at;
  return tree->stale ? -ENOMEM : at ? 0 : -ENOENT;
}

/* Events carry no id and may be old, so the filesystem has the last word. */
static void follow_child(struct tree *tree, struct cgroup *parent,
                         const char *name) {
  struct cgroup *child = refresh_child(tree, parent, name, true);

  if (child)
    scan_from(tree, child, true);
}

void tree_follow(struct tree *tree) {
  alignas(struct inotify_event) char buffer[8192];

  for (int i = 0; i < MAX_BATCHES && tree->inotify >= 0; i++) {
    ssize_t size = read(tree->inotify, buffer, sizeof(buffer));
    if (size <= 0)
      return;
    for (const char *at = buffer; at < buffer + size;) {
      const struct inotify_event *event = (const void *)at;
      struct cgroup *parent = map_get(&tree->by_watch, (uint64_t)event->wd);

      if (event->mask & IN_Q_OVERFLOW)
        tree->stale = true;
      else if (parent && (event->mask & IN_ISDIR) && event->len)
        follow_child(tree, parent, event->name);
      else if (parent && event->len &&
               text_has_word(ARRIVAL_FILES, " ", event->name))
        tree_note_arrival(tree, parent->id);
      at += sizeof(*event) + event->len;
    }
  }
}

void tree_watch(struct tree *tree) {
  int inotify = fd_keep(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  uint64_t limit = UINT64_MAX;

  if (inotify < 0)
    lose_watch(tree, -inotify);
  else
    tree->inotify = inotify;

  /* All of a user's programs share the limit, so half is left to them. */
  file_read_u64(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", &limit);
  tree->max_watches = limit / 2;
}

void tree_add(struct tree *tree, uint64_t parent_id, uint64_t id,
              const char *name) {
  struct cgroup *parent = tree_find(tree, parent_id);

  if (!parent || parent->died || tree_find(tree, id))
    return;

  if (is_too_deep(parent)) {
    mark_children_unknown(tree, parent, -ENAMETOOLONG);
    return;
  }
  /* An event has room for NAME_MAX bytes, so such a name may have been cut. */
  if (strlen(name) >= NAME_MAX) {
    mark_children_unknown(tree, parent, 0);
    tree->scan_wanted = true;
    return;
  }

  /* Ids only grow: a scan may have seen a later cgroup of this name. */
  const struct cgroup *namesake = find_child(parent, name);
  if (!namesake || namesake->id < id)
    add_child(tree, parent, id, name, true);
}

void tree_kill(struct tree *tree, uint64_t id) {
  struct cgroup *cgroup = tree_find(tree, id);

  if (cgroup)
    kill_subtree(tree, cgroup);
}

void tree_note_arrival(struct tree *tree, uint64_t id) {
  size_t count = tree->entered.count;

  if (tree->notes_arrivals &&
      (!count || tree->entered.items[count - 1] != id) &&
      array_push(&tree->entered, id) < 0)
    tree->stale = true;
}

void tree_free_dead(struct tree *tree, uint64_t before) {
  struct cgroup *next;

  for (struct cgroup *cgroup = TAILQ_FIRST(&tree->dead);
       cgroup && cgroup->died < before; cgroup = next) {
    next = TAILQ_NEXT(cgroup, dead_link);
    TAILQ_REMOVE(&tree->dead, cgroup, dead_link);
    if (tree->observer.freed)
      tree->observer.freed(tree->observer.data, cgroup);
    if (tree_find(tree, cgroup->id) == cgroup)
      map_remove(&tree->by_id, cgroup->id);
    if (cgroup == tree->root)
      tree->root = NULL; /* the mount was of a cgroup that is now gone */
    free(cgroup);
  }
}

/* A host need not have it. */
static int open_cpuacct(struct tree *tree, const struct host *host) {
  char path[PATH_MAX];

  int status = mount_find(host, "cgroup", "cpuacct", "cgroup.procs", path);
  if (status < 0)
    return status == -ENOENT ? 0 : status;
  tree->cpuacct = fd_keep(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
  return tree->cpuacct;
}

/* perf_event is on cgroup v2 unless a v1 hierarchy has claimed it. */
static int open_hierarchy(struct tree *tree, const struct host *host,
                          struct error *error) {
  tree->version = 1;
  int status = mount_find(host, "cgroup", "perf_event", "cgroup.procs",
                          tree->mount_path);
  if (status == -ENOENT) {
    tree->version = 2;
    status =
        mount_find(host, "cgroup2", NULL, "cgroup.procs", tree->mount_path);
  }
  if (status == -ENOENT)
    return fail(error, ENOENT,
                "found neither cgroup v2 nor the perf_event hierarchy of "
                "cgroup v1 under \"%s/\"; mount one, or in a container bind "
                "the host's /proc and /sys under HostRoot",
                host->prefix);
  if (status == 0)
    status = tree->mount =
        fd_keep(open(tree->mount_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (status >= 0 && tree->version == 1)
    status = open_cpuacct(tree, host);
  if (status < 0)
    return fail(error, -status, "cannot open the cgroup hierarchy: %s",
                strerror(-status));
  return 0;
}

static struct tree *allocate(struct tree_observer observer) {
  struct tree *tree = malloc(sizeof(*tree));

  if (tree) {
    *tree = (struct tree){
        .mount = -1, .cpuacct = -1, .inotify = -1, .observer = observer};
    TAILQ_INIT(&tree->dead);
  }
  return tree;
}

int tree_new_at(int mount, struct tree **ret) {
  struct tree *tree = allocate((struct tree_observer){0});
  if (!tree)
    return -ENOMEM;

  tree->version = 1;
  int status = tree->mount =
      fd_keep(openat(mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (status < 0) {
    tree_free(tree);
    return status;
  }
  *ret = tree;
  return 0;
}

int tree_new(const struct host *host, struct tree_observer observer,
             struct tree **ret, struct error *error) {
  struct tree *tree = allocate(observer);
  if (!tree)
    return fail_errno(error, -ENOMEM);

  int status = open_hierarchy(tree, host, error);
  if (status < 0) {
    tree_free(tree);
    return status;
  }
  *ret = tree;
  return 0;
}

void tree_free(struct tree *tree) {
  if (!tree)
    return;
  fd_drop(&tree->inotify);
  map_done(&tree->by_watch);
  tree->observer.died = NULL;
  if (tree->root)
    kill_subtree(tree, tree->root);
  tree_free_dead(tree, UINT64_MAX);
  map_done(&tree->by_id);
  free(tree->entered.items);
  fd_drop(&tree->cpuacct);
  fd_drop(&tree->mount);
  free(tree);
}
