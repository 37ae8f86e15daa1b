// SPDX-License-Identifier: MIT
/*
 * Names from the state files of container runtimes, the kubelet and libvirt.
 * Each function returns false if its file is missing, or not yet complete.
 * What they give is untrusted text.
 */
#ifndef CGPERF_CGROUP_RUNTIME_H
#define CGPERF_CGROUP_RUNTIME_H

#include "cgroup/home.h"
#include "cgroup/tree.h"

#define RUNTIME_TEXT_SIZE 256
#define SHORT_ID_LENGTH 12 /* of a container's id, as "docker ps" shows it */

/* A field that the runtime does not record is "". */
struct metadata {
  char container[RUNTIME_TEXT_SIZE];
  char image[RUNTIME_TEXT_SIZE];
  char namespace[RUNTIME_TEXT_SIZE]; /* of the pod */
  char pod[RUNTIME_TEXT_SIZE];
  size_t generated_length; /* of the end of `container`, which never recurs */
  bool sandbox;            /* it only holds a pod's namespaces */
  bool unsure;             /* a file could not be read, for a temporary cause */
};

struct catalogue {
  void *listed;
  bool fresh;
};

/*
 * Some runtimes can name one container only by listing them all. The lists are
 * cached here, so that a scan reads each once. Set `host` and `tree`, and zero
 * the rest.
 */
struct runtimes {
  const struct host *host;
  const struct tree *tree; /* may be NULL */
  struct catalogue podman, pods, domains;
  struct home home; /* of the user who was asked last */
  struct catalogue rootless;
};

/* Drops the cached lists. Call it after each batch of cgroups. */
void runtimes_forget(struct runtimes *runtimes);

/*
 * `in_pod` says that the kubelet made the container. Only then are its pod
 * labels trusted, as an image can carry any labels.
 */
bool runtime_docker(const struct runtimes *runtimes, const char *id,
                    bool in_pod, struct metadata *ret);
bool runtime_podman(struct runtimes *runtimes, const char *id,
                    struct metadata *ret);

/* These two read files that the user owns, so the user controls the result. */
bool runtime_rootless_docker(struct runtimes *runtimes, uid_t uid,
                             const char *id, struct metadata *ret);
bool runtime_rootless_podman(struct runtimes *runtimes, uid_t uid,
                             const char *id, struct metadata *ret);

bool runtime_crio(const struct runtimes *runtimes, const char *id,
                  struct metadata *ret);

/* `namespace` is containerd's own; NULL tries each. */
bool runtime_containerd(const struct runtimes *runtimes, const char *namespace,
                        const char *id, struct metadata *ret);

bool runtime_pod(struct runtimes *runtimes, const char *uid,
                 struct metadata *ret);

/* The true name of the QEMU domain with this number, as `container`. */
bool runtime_libvirt(struct runtimes *runtimes, const char *number,
                     struct metadata *ret);

#endif
