// SPDX-License-Identifier: MIT
/*
 * The cgroup hierarchy that perf_event belongs to, mirrored in memory.
 *
 * The tree follows the hierarchy either by inotify (tree_watch) or by being
 * told (tree_add, tree_kill). A removed cgroup stays in it, dead, until
 * tree_free_dead(), so that its last counts can be read.
 */
#ifndef CGPERF_CGROUP_TREE_H
#define CGPERF_CGROUP_TREE_H

#include "base/array.h"
#include "base/host.h"
#include "base/map.h"

#include <sys/queue.h>

/*
 * Cost grows with depth, and unprivileged users can nest cgroups, so depth
 * is capped.
 */
#define CGROUP_MAX_DEPTH 256

struct cgroup {
  uint64_t id; /* the inode number, which is also BPF's cgroup id */
  struct cgroup *parent;
  void *user;       /* the observer's */
  uint64_t *states; /* likewise: tree->state_size bytes that begin as zeros */
  uint64_t died;    /* when its removal was seen; 0 while it lives */
  uint16_t depth;   /* 0 for the root */
  /* It could not be listed, so some of its children may be missing. */
  bool children_unknown;
  bool active;     /* the engine has seen it run or wait in this interval */
  uint64_t caches; /* the engine's own: see engine_caches_used() */
  LIST_HEAD(, cgroup) children; /* those that live */

  /* The tree's own. */
  LIST_ENTRY(cgroup) sibling;
  TAILQ_ENTRY(cgroup) dead_link;
  void *by_name;
  uint32_t path_length;
  int watch;
  bool listed;

  const char *name; /* "" for the root */
};

/* A parent is born before its children, and dies and is freed after them. */
struct tree_observer {
  /* `newborn`: made a moment ago, as opposed to found by a scan. */
  void (*born)(void *data, struct cgroup *cgroup, bool newborn);
  void (*died)(void *data, struct cgroup *cgroup);
  void (*freed)(void *data, struct cgroup *cgroup);
  void *data;
};

struct tree {
  int version; /* of cgroups: 1 or 2 */
  char mount_path[PATH_MAX];
  int mount;
  int cpuacct;         /* on cgroup v1, the mount of that controller; else -1 */
  struct cgroup *root; /* NULL before the first scan */
  bool stale;          /* changes were missed: it needs a scan */
  bool unwatched;      /* inotify misses some: scan before each use */
  /* Some cgroup has had `children_unknown` since the last scan began. */
  bool has_unknown_children;
  bool scan_wanted; /* a scan would find some of the unknown children */
  int inotify;      /* readable when tree_follow() has work; or -1 */

  /*
   * With notes_arrivals, which is set before the first scan, these are the ids
   * of the cgroups that tasks may have entered. The user empties the list.
   */
  bool notes_arrivals;
  ARRAY(uint64_t) entered;

  size_t state_size;             /* set it before the first scan */
  TAILQ_HEAD(dead, cgroup) dead; /* the dead, in the order of death */

  /* The tree's own. */
  struct tree_observer observer;
  struct map by_id, by_watch;
  uint64_t max_watches;
  bool said_unwatched, said_closed, said_deep;
};

/* Finds the hierarchy. The tree is empty until tree_scan(). */
int tree_new(const struct host *host, struct tree_observer observer,
             struct tree **ret, struct error *error);

/* The same for another hierarchy of cgroup v1, which is open at `mount`. */
int tree_new_at(int mount, struct tree **ret);

/* Frees every cgroup. The observer's `freed` is called, but not `died`. */
void tree_free(struct tree *tree);

/* Turns inotify on. Call it before the first scan. */
void tree_watch(struct tree *tree);

/* Applies what inotify has seen. Never waits. */
void tree_follow(struct tree *tree);

/* Walks the whole hierarchy. The tree stays stale if that fails in part. */
void tree_scan(struct tree *tree);

/*
 * Walks only the cgroup with this path and those under it. Fails with -ENOENT
 * if there is none, and with -ENOMEM if some may have been missed.
 */
int tree_scan_under(struct tree *tree, const char *path, struct cgroup **ret);

/*
 * These three report events that were seen by other means than inotify: a
 * cgroup was made, was removed, or was entered by a task. A birth or a death
 * that the tree already knows of is ignored.
 */
void tree_add(struct tree *tree, uint64_t parent_id, uint64_t id,
              const char *name);
void tree_kill(struct tree *tree, uint64_t id);
void tree_note_arrival(struct tree *tree, uint64_t id);

/* Frees the cgroups that died before the given time. */
void tree_free_dead(struct tree *tree, uint64_t before);

/* Returns the cgroup with this id, even a dead one not yet freed; or NULL. */
struct cgroup *tree_find(const struct tree *tree, uint64_t id);

/*
 * The same, for counts that must be charged somewhere. An unknown cgroup is
 * outside our mount or was freed a moment ago, so this returns the root for it,
 * if that is the kernel's own root. Otherwise it returns NULL.
 */
struct cgroup *tree_find_or_root(const struct tree *tree, uint64_t id);

/* Opens the directory, or gives -ENOENT if this very cgroup is gone. */
int tree_open(const struct tree *tree, const struct cgroup *cgroup);

/* Whether the cgroup is gone, even if the tree has not seen its removal. */
bool tree_has_lost(const struct tree *tree, const struct cgroup *cgroup);

/*
 * Opens the directory with the cgroup's path in another hierarchy, as cgroup v1
 * has one for each controller. A `mount` of -1 gives -ENOENT.
 */
int cgroup_open_twin(int mount, const struct cgroup *cgroup);

/* Walks the living cgroups from `top` down, parents first. NULL at the end. */
struct cgroup *cgroup_next(const struct cgroup *at, const struct cgroup *top);

/* The path from the hierarchy's root, or -ENAMETOOLONG. */
int cgroup_path(const struct cgroup *cgroup, char ret[PATH_MAX]);

/* Whether it is the kernel's own root, where idle CPUs are accounted. */
static inline bool cgroup_is_root(const struct cgroup *cgroup) {
  return cgroup->id == 1;
}

#endif
