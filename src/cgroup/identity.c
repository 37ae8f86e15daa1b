// SPDX-License-Identifier: MIT
#include "cgroup/identity.h"

#include "base/array.h"
#include "base/text.h"
#include "cgroup/shape.h"

#include <string.h>
#include <strings.h>

#define SHORT_ID "%.12s"

/* Kubernetes' generated names. */
#define RANDOM_ALPHABET "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_LENGTH 5
#define HASH_ALPHABET "456789bcdf"
#define MAX_PREFIX 58 /* what comes before the random part is cut to this */

int kind_parse(const char *text, unsigned *ret, struct error *error) {
  static const struct {
    const char *name;
    unsigned kinds;
  } kinds[] = {
      {"service", KIND_SERVICE}, {"container", KIND_CONTAINER},
      {"pod", KIND_POD},         {"vm", KIND_VM},
      {"job", KIND_JOB},         {"default", KIND_DEFAULT},
  };
  char known[128] = "";

  for (size_t i = 0; i < COUNT_OF(kinds); i++) {
    if (strcasecmp(text, kinds[i].name) == 0) {
      *ret = kinds[i].kinds;
      return 0;
    }
    text_list(known, sizeof(known), kinds[i].name);
  }
  return fail(error, EINVAL, "unknown kind \"%s\"; allowed: %s", text, known);
}

/* Cuts off "-SUFFIX", if it has these characters and such a length. */
static bool cut_suffix(char *name, const char *characters, size_t shortest,
                       size_t longest) {
  char *dash = strrchr(name, '-');

  if (!dash || dash == name || !text_is_made_of(dash + 1, characters))
    return false;
  if (strlen(dash + 1) < shortest || strlen(dash + 1) > longest)
    return false;
  *dash = '\0';
  return true;
}

void identity_workload(const char *pod, char ret[RUNTIME_TEXT_SIZE]) {
  size_t shortest_hash = 6;

  text_format(ret, RUNTIME_TEXT_SIZE, "%s", pod);
  if (!cut_suffix(ret, RANDOM_ALPHABET, RANDOM_LENGTH, RANDOM_LENGTH)) {
    if (strlen(ret) != MAX_PREFIX + RANDOM_LENGTH ||
        !text_is_made_of(ret + MAX_PREFIX, RANDOM_ALPHABET)) {
      cut_suffix(ret, TEXT_DIGITS, 1, 3); /* a StatefulSet's ordinal */
      return;
    }
    ret[MAX_PREFIX] = '\0';
    shortest_hash = 1;
  }
  /* A ReplicaSet's hash, or else a Job's index and a CronJob's time. */
  if (!cut_suffix(ret, HASH_ALPHABET, shortest_hash, 10)) {
    cut_suffix(ret, TEXT_DIGITS, 1, 7);
    cut_suffix(ret, TEXT_DIGITS, 8, 10);
  }
}

/* "PREFIX-TEXT", where the text may have systemd's escapes. */
static void set_name(struct identity *identity, const char *prefix,
                     const char *text) {
  char original[4 * RUNTIME_TEXT_SIZE], decoded[sizeof(original)];

  text_format(original, sizeof(original), "%s-%s", prefix, text);
  text_format(decoded, sizeof(decoded), "%s", original);
  shape_unescape(decoded);
  name_clean_decoded(decoded, original, identity->name);
}

/* Returns the prefix of the runtime that knows the container, or NULL. */
static const char *ask_runtime(struct runtimes *runtimes,
                               const struct shape *shape, struct metadata *m) {
  if (shape->form == SHAPE_PODMAN)
    return runtime_podman(runtimes, shape->id, m) ? "podman" : NULL;
  if (shape->form == SHAPE_CRIO)
    return runtime_crio(runtimes, shape->id, m) ? "crio" : NULL;
  /* Under cgroupfs, Docker's and containerd's cgroups look alike. */
  if (runtime_docker(runtimes, shape->id, shape->in_pod, m))
    return "docker";
  if (shape->form == SHAPE_CONTAINERD &&
      runtime_containerd(runtimes, NULL, shape->id, m))
    return "containerd";
  return NULL;
}

static void name_container(struct identity *identity, const char *runtime) {
  const struct metadata *m = &identity->metadata;
  char text[3 * RUNTIME_TEXT_SIZE];

  if (m->sandbox)
    return;
  identity->kind = KIND_CONTAINER;
  if (*m->namespace && *m->pod) {
    identity_workload(m->pod, identity->workload);
    text_format(text, sizeof(text), "%s_%s_%s", m->namespace,
                identity->workload, m->container);
    set_name(identity, "k8s", text);
  } else {
    set_name(identity, runtime, m->container);
  }
}

static void identify_container(struct runtimes *runtimes,
                               const struct shape *shape,
                               struct identity *identity) {
  static const char *const prefixes[] = {[SHAPE_DOCKER] = "docker",
                                         [SHAPE_PODMAN] = "podman",
                                         [SHAPE_CONTAINERD] = "containerd",
                                         [SHAPE_CRIO] = "crio"};
  struct metadata *m = &identity->metadata;
  const char *runtime =
      shape->delegated ? NULL : ask_runtime(runtimes, shape, m);

  identity->provisional = !runtime && !shape->delegated;
  if (!runtime)
    runtime = shape->in_pod ? "k8s" : prefixes[shape->form];
  if (!*m->container)
    text_format(m->container, sizeof(m->container), SHORT_ID, shape->id);
  name_container(identity, runtime);
}

/* ctr puts a container into /NAMESPACE/NAME, which only its bundle confirms. */
static void identify_ctr(struct runtimes *runtimes, const struct cgroup *cgroup,
                         struct identity *identity) {
  const struct cgroup *up = cgroup->parent;
  struct metadata *m = &identity->metadata;

  if (cgroup->depth != 2 ||
      !runtime_containerd(runtimes, up->name, cgroup->name, m))
    return;
  if (!*m->container)
    text_format(m->container, sizeof(m->container), "%s", cgroup->name);
  name_container(identity, "containerd");
}

/* For a kubelet whose logs are elsewhere: its containers know their pod. */
static bool ask_containers(struct runtimes *runtimes, const struct cgroup *pod,
                           struct metadata *ret) {
  const struct cgroup *child;

  LIST_FOREACH (child, &pod->children, sibling) {
    struct metadata m = {0};
    struct shape shape;

    shape_of(child, &shape);
    if (shape.form != SHAPE_NONE && shape.in_pod &&
        ask_runtime(runtimes, &shape, &m) && *m.pod) {
      memcpy(ret->namespace, m.namespace, sizeof(m.namespace));
      memcpy(ret->pod, m.pod, sizeof(m.pod));
      return true;
    }
  }
  return false;
}

static void identify_pod(struct runtimes *runtimes, const struct cgroup *cgroup,
                         const struct shape *shape, struct identity *identity) {
  struct metadata *m = &identity->metadata;
  char text[2 * RUNTIME_TEXT_SIZE];

  identity->kind = KIND_POD;
  if (!shape->delegated && (runtime_pod(runtimes, shape->id, m) ||
                            ask_containers(runtimes, cgroup, m))) {
    identity_workload(m->pod, identity->workload);
    text_format(text, sizeof(text), "%s_%s", m->namespace, m->pod);
  } else {
    identity->provisional = !shape->delegated;
    text_format(text, sizeof(text), SHORT_ID, shape->id);
  }
  set_name(identity, "pod", text);
}

/*
 * libvirt's machines are "qemu-NUMBER-NAME". The number changes at each start,
 * and the name has lost some characters, which its state file still has.
 */
static void identify_machine(struct runtimes *runtimes, char *machine,
                             struct identity *identity) {
  struct metadata domain = {0};
  const char *name = machine;

  shape_unescape(machine);
  bool qemu = text_after(machine, "qemu-");
  if (qemu || text_after(machine, "lxc-")) {
    char *number = strchr(machine, '-') + 1;
    char *end = number + strspn(number, TEXT_DIGITS);
    if (end > number && end[0] == '-' && end[1]) {
      *end = '\0';
      name = qemu && runtime_libvirt(runtimes, number, &domain)
                 ? domain.container
                 : end + 1;
    }
  }
  identity->kind = KIND_VM;
  identity->metadata.unsure = domain.unsure;
  set_name(identity, "vm", name);
}

void identity_of(struct runtimes *runtimes, const struct cgroup *cgroup,
                 const char *path, struct identity *ret) {
  struct shape shape;

  *ret = (struct identity){0};
  name_from_path(path, ret->name);
  if (shape_unit(cgroup, ret->unit))
    shape_unescape(ret->unit);

  shape_of(cgroup, &shape);
  switch (shape.form) {
  case SHAPE_NONE:
    identify_ctr(runtimes, cgroup, ret);
    break;
  case SHAPE_SERVICE:
    ret->kind = KIND_SERVICE;
    set_name(ret, "service", shape.id);
    break;
  case SHAPE_POD:
    identify_pod(runtimes, cgroup, &shape, ret);
    break;
  case SHAPE_MACHINE:
    identify_machine(runtimes, shape.id, ret);
    break;
  case SHAPE_JOB:
    ret->kind = KIND_JOB;
    set_name(ret, "slurm", shape.id);
    break;
  default:
    identify_container(runtimes, &shape, ret);
  }
  ret->provisional |= ret->metadata.unsure;
}
