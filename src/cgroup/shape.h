// SPDX-License-Identifier: MIT
/* What a cgroup's path alone says about it: each manager has its own layout. */
#ifndef CGPERF_CGROUP_SHAPE_H
#define CGPERF_CGROUP_SHAPE_H

#include "cgroup/tree.h"

enum shape_form {
  SHAPE_NONE,
  SHAPE_SERVICE, /* id: the unit, less ".service" */
  SHAPE_DOCKER,  /* id: 64 hex digits, as for the next three */
  SHAPE_PODMAN,
  SHAPE_CONTAINERD,
  SHAPE_CRIO,
  SHAPE_POD,        /* id: the pod's UID */
  SHAPE_MACHINE,    /* id: the machine's name, still escaped */
  SHAPE_JOB,        /* id: the job's number or SLUID */
  SHAPE_USER,       /* id: the UID */
  SHAPE_LXC,        /* id: the container's name, or its number on Proxmox */
  SHAPE_PROXMOX_VM, /* id: its number */
  SHAPE_NOMAD,      /* id: the task's name */
  SHAPE_TALOS,      /* id: the service's name */
  NR_SHAPES,
};

struct shape {
  enum shape_form form;
  bool in_pod;    /* a container of Kubernetes */
  bool delegated; /* made by a user, or inside a container, machine or job */
  const struct cgroup *owner; /* the outermost of those, if it is known */
  char id[NAME_MAX + 1];
};

/*
 * Finds the cgroup's shape. One that is inside another of the same form gets
 * SHAPE_NONE, so that cgroups of one form never overlap.
 */
void shape_of(const struct cgroup *cgroup, struct shape *ret);

/* Whether it is a user's own systemd, as in "user@1000.service". */
bool shape_is_users_manager(const struct cgroup *cgroup, uid_t *ret);

/* A systemd unit's name less its type, or false if the cgroup is no unit. */
bool shape_unit(const struct cgroup *cgroup, char ret[NAME_MAX + 1]);
/* The whole name of a unit of the host's own systemd; or NULL. */
const char *shape_unit_of_host(const struct cgroup *cgroup);

#endif
