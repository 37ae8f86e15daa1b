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
 * Where the name of one takes a look at all, the others are remembered, so that
 * a scan looks once. Set the first two, and zero the rest.
 */
struct runtimes {
  const struct host *host;
  const struct tree *tree; /* may be NULL */
  struct catalogue podman, pods, domains;
  struct home home; /* of the user who was asked last */
  struct catalogue rootless;
};

/* Call it after each batch of cgroups: the files change. */
void runtimes_forget(struct runtimes *runtimes);

/* `in_pod`: the kubelet made it. Elsewhere labels are the image's own word. */
bool runtime_docker(const struct runtimes *runtimes, const char *id,
                    bool in_pod, struct metadata *ret);
bool runtime_podman(struct runtimes *runtimes, const char *id,
                    struct metadata *ret);

/*
 * These read the user's own files, so that user can make them say anything.
 */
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
