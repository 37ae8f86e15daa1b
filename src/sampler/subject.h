// SPDX-License-Identifier: MIT
/* A scope as it is found on the host. */
#ifndef CGPERF_SAMPLER_SUBJECT_H
#define CGPERF_SAMPLER_SUBJECT_H

#include "cgroup/tree.h"
#include "sampler/sampler.h"

#define SUBJECT_TOO_DEEP                                                       \
  "some cgroups are too deep or cannot be listed, and are left out"

struct subject_cgroup {
  const char *path;
  int dir; /* -1 while there is no such cgroup */
  uint64_t id;
};

struct subject {
  const struct host *host;
  pid_t pid;
  uint64_t started; /* tells the process from a later one with its pid */
  bool ended;
  struct tree *tree;
  strings_t paths;                      /* sorted; none is under another */
  ARRAY(struct subject_cgroup) cgroups; /* one for each */
  bool too_deep;                        /* a walk has left some out */
  bool sees_root;   /* its paths are those that the kernel uses */
  struct map ids;   /* of the cgroups and their descendants, dead ones too */
  size_t nr_listed; /* by the last subject_list_ids() */
};

/* Fails if none of it exists. Call subject_done() even then. */
int subject_init(struct subject *subject, const struct host *host,
                 const struct scope *scope, struct error *error);
void subject_done(struct subject *subject);

/* Looks again. True if a cgroup has been made anew, as by a restart. */
bool subject_refresh(struct subject *subject);

/* Finds the ids afresh. */
int subject_list_ids(struct subject *subject);

/* Takes note of a new cgroup, if it is one of the subject's. */
int subject_add_id(struct subject *subject, uint64_t id, const char *path);

static inline bool subject_has_id(const struct subject *subject, uint64_t id) {
  return map_get(&subject->ids, id);
}

/* False if a process is certainly in none of the cgroups. */
bool subject_may_hold(const struct subject *subject, pid_t pid);

/* Visits each process until the result is not 0, and returns that. */
typedef int member_visitor(void *data, pid_t pid, const char *cgroup);
int subject_visit(struct subject *subject, member_visitor *visit, void *data);

#endif
