// SPDX-License-Identifier: MIT
/* A scope as it is found on the host: its cgroups, and its process. */
#ifndef CGPERF_SAMPLER_SUBJECT_H
#define CGPERF_SAMPLER_SUBJECT_H

#include "cgroup/tree.h"

#define SUBJECT_TOO_DEEP                                                       \
  "some cgroups are too deep or cannot be listed, and are left out"

/* Whose code is profiled: that of some cgroups, of one process, or of both. */
struct scope {
  /*
   * Paths from the root of the hierarchy that has perf_event, v1 or v2; or
   * NULL. Descendants are included, and one under another counts once.
   */
  const strings_t *cgroups;
  pid_t pid; /* with all its threads, present and future; or 0 */
};

/* A cgroup that a sample may name by its id. */
struct known_cgroup {
  uint64_t id;
  uint64_t born; /* on clock_now(), or 0 if it was there before */
  bool is_gone;
  char path[];
};

struct subject {
  const struct host *host;
  pid_t pid;
  uint64_t started; /* tells the process from a later one with its pid */

  struct tree *tree; /* NULL until the scope has had cgroups */
  strings_t paths;   /* sorted; none is under another */
  bool too_deep;     /* a walk has left some out */
  bool sees_root;    /* its paths are those that the kernel uses */

  /* The subject's own. */
  ARRAY(struct known_cgroup *) known;
  struct map by_id;
  size_t prune_at;
};

/* It begins with an empty scope. Call subject_done() even if it fails. */
int subject_init(struct subject *subject, const struct host *host,
                 struct error *error);
void subject_done(struct subject *subject);

/* Call it once to learn of new cgroups even while the scope has none. */
int subject_find_hierarchy(struct subject *subject, struct error *error);

/*
 * Replaces the scope. If `ret_added` is not NULL, it gets the paths that were
 * not in the scope before. It fails if the process does not exist.
 */
int subject_set(struct subject *subject, const struct scope *scope,
                strings_t *ret_added, struct error *error);

/* Fails with -ENOENT unless it has a process, or one of its cgroups exists. */
int subject_require(const struct subject *subject, struct error *error);

/* Opens a cgroup's folder and gives its id. Returns a descriptor or -errno. */
int subject_open(const struct subject *subject, const char *path,
                 uint64_t *ret_id);

bool subject_process_has_ended(const struct subject *subject);

/* Learns the ids of the cgroups at and under these paths. */
int subject_learn_ids(struct subject *subject, const strings_t *paths);

/* Learns the id of any cgroup that has just been made. */
int subject_learn_birth(struct subject *subject, uint64_t id, const char *path,
                        uint64_t time);

static inline const struct known_cgroup *
subject_find(const struct subject *subject, uint64_t id) {
  return map_get(&subject->by_id, id);
}

/* Forgets the ids of removed cgroups, once there are many. */
void subject_prune(struct subject *subject);

/*
 * Visits each process in the cgroups at and under these paths, until the result
 * is not 0, and returns that.
 */
typedef int member_visitor(void *data, pid_t pid, const char *cgroup);
int subject_visit(struct subject *subject, const strings_t *paths,
                  member_visitor *visit, void *data);

#endif
