// SPDX-License-Identifier: MIT
/* What a cgroup is, and what people call it. */
#ifndef CGPERF_CGROUP_IDENTITY_H
#define CGPERF_CGROUP_IDENTITY_H

#include "cgroup/name.h"
#include "cgroup/runtime.h"
#include "cgroup/tree.h"

enum kind {
  KIND_SERVICE = 1 << 0,
  KIND_CONTAINER = 1 << 1,
  KIND_POD = 1 << 2,
  KIND_VM = 1 << 3,
  KIND_JOB = 1 << 4,
  KIND_DEFAULT = KIND_SERVICE | KIND_CONTAINER | KIND_VM | KIND_JOB,
};

int kind_parse(const char *text, unsigned *ret, struct error *error);

/* A field that does not apply is "". */
struct identity {
  unsigned kind;    /* one bit, or 0 */
  bool provisional; /* named by id, for want of metadata that may yet come */
  char name[NAME_SIZE];
  char unit[NAME_MAX + 1];
  char workload[RUNTIME_TEXT_SIZE];
  struct metadata metadata;
};

/* Reads the runtime's state files, if it is a container, a pod or a VM. */
void identity_of(struct runtimes *runtimes, const struct cgroup *cgroup,
                 const char *path, struct identity *ret);

/* A pod's name less the suffixes that its controllers generated. */
void identity_workload(const char *pod, char ret[RUNTIME_TEXT_SIZE]);

#endif
