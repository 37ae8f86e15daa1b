// SPDX-License-Identifier: MIT
/* What a cgroup is, and what people call it. */
#ifndef CGPERF_CGROUP_IDENTITY_H
#define CGPERF_CGROUP_IDENTITY_H

#include "base/clock.h"
#include "cgroup/name.h"
#include "cgroup/runtime.h"
#include "cgroup/tree.h"

enum kind {
  KIND_SERVICE = 1 << 0,
  KIND_CONTAINER = 1 << 1,
  KIND_POD = 1 << 2,
  KIND_VM = 1 << 3,
  KIND_JOB = 1 << 4,
  KIND_USER = 1 << 5,
  KIND_DEFAULT = KIND_SERVICE | KIND_CONTAINER | KIND_VM | KIND_JOB | KIND_USER,
};

int kind_parse(const char *text, unsigned *ret, struct error *error);

/*
 * A sandbox usually runs only "pause", which needs far less CPU time than this.
 * Under gVisor and Kata it runs all of the pod's work.
 */
#define SANDBOX_AT_WORK (500 * NS_PER_MS)

/* A field that does not apply is "". */
struct identity {
  unsigned kind;    /* one bit, or 0 */
  bool provisional; /* named by id, for want of metadata that may yet come */
  bool delegated;   /* made by a user, or inside a container, VM or job */
  bool outside_pod; /* a pod's container that is not under the pod's cgroup */

  /* A pod's sandbox that has no kind until it has used SANDBOX_AT_WORK. */
  bool idle_sandbox;

  /*
   * It had no kind in release 0.1.0, so a Match of its path still names it
   * after the path.
   */
  bool was_named_by_path;

  const char *unit_of_host; /* see shape_unit_of_host(); in the cgroup */
  char id[NAME_MAX + 1];    /* a container's */
  char name[NAME_SIZE];
  char unit[NAME_MAX + 1];
  char workload[RUNTIME_TEXT_SIZE];
  struct metadata metadata;
};

/* Reads the runtime's state files, if it is a container, a pod or a VM. */
void identity_of(struct runtimes *runtimes, const struct cgroup *cgroup,
                 const char *path, struct identity *ret);

/* Turns the identity of a container that is `outside_pod` into its pod's. */
void identity_become_pod(struct identity *identity);

#endif
