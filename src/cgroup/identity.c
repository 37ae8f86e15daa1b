// SPDX-License-Identifier: MIT
#include "cgroup/identity.h"

#include "base/array.h"
#include "base/text.h"
#include "cgroup/cpu_time.h"
#include "cgroup/lasting.h"
#include "cgroup/shape.h"

#include <string.h>
#include <strings.h>

#define SHORT_ID "%.12s"
#define SYSTEMD_ESCAPE "\\x"

int kind_parse(const char *text, unsigned *ret, struct error *error) {
  static const struct {
    const char *name;
    unsigned kinds;
  } kinds[] = {
      {"service", KIND_SERVICE}, {"container", KIND_CONTAINER},
      {"pod", KIND_POD},         {"vm", KIND_VM},
      {"job", KIND_JOB},         {"user", KIND_USER},
      {"default", KIND_DEFAULT},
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

/* "PREFIX-TEXT", where the text may have systemd's escapes. */
static void set_name(struct identity *identity, const char *prefix,
                     const char *text) {
  char original[4 * RUNTIME_TEXT_SIZE], decoded[sizeof(original)];

  text_format(original, sizeof(original), "%s-%s", prefix, text);
  text_format(decoded, sizeof(decoded), "%s", original);
  text_unescape(decoded, SYSTEMD_ESCAPE);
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
  if (shape->form == SHAPE_CONTAINERD && runtime_crio(runtimes, shape->id, m))
    return "crio";
  return NULL;
}

static bool is_at_work(const struct runtimes *runtimes,
                       const struct cgroup *sandbox) {
  struct cpu_time used;

  return runtimes->tree && cpu_time_read(runtimes->tree, sandbox, &used) == 0 &&
         used.total >= SANDBOX_AT_WORK;
}

static void name_container(const struct runtimes *runtimes,
                           const struct cgroup *cgroup,
                           struct identity *identity, const char *runtime) {
  const struct metadata *m = &identity->metadata;
  bool has_pod = *m->namespace && *m->pod;
  char text[3 * RUNTIME_TEXT_SIZE];

  identity->idle_sandbox =
      m->sandbox && has_pod && !is_at_work(runtimes, cgroup);
  if (m->sandbox && (identity->idle_sandbox || !has_pod))
    return;
  identity->kind = KIND_CONTAINER;
  if (has_pod) {
    lasting_workload(m->pod, identity->workload);
    text_format(text, sizeof(text), "%s_%s_%s", m->namespace,
                identity->workload, m->sandbox ? "POD" : m->container);
    set_name(identity, "k8s", text);
  } else {
    text_format(text, sizeof(text), "%.*s",
                (int)(strlen(m->container) - m->generated_length),
                m->container);
    set_name(identity, runtime, text);
  }
}

/* NULL unless it is a container or a pod. */
static const char *prefix_of(const struct shape *shape) {
  static const char *const prefixes[NR_SHAPES] = {
      [SHAPE_DOCKER] = "docker",
      [SHAPE_PODMAN] = "podman",
      [SHAPE_CONTAINERD] = "containerd",
      [SHAPE_CRIO] = "crio",
      [SHAPE_POD] = "pod",
      [SHAPE_LXC] = "lxc",
  };

  return shape->in_pod ? "k8s" : prefixes[shape->form];
}

static void identify_container(struct runtimes *runtimes,
                               const struct cgroup *cgroup,
                               const struct shape *shape,
                               struct identity *identity) {
  struct metadata *m = &identity->metadata;
  const char *runtime = ask_runtime(runtimes, shape, m);
  struct shape above;

  shape_of(cgroup->parent, &above);
  identity->outside_pod = above.form != SHAPE_POD && (shape->in_pod || *m->pod);
  identity->provisional = !runtime;
  memcpy(identity->id, shape->id, sizeof(identity->id));
  if (!*m->container)
    text_format(m->container, sizeof(m->container), SHORT_ID, shape->id);
  name_container(runtimes, cgroup, identity,
                 runtime ? runtime : prefix_of(shape));
}

/*
 * Finds the name in the user's files, or else takes that of the user's service.
 */
static void ask_user(struct runtimes *runtimes, const struct cgroup *cgroup,
                     const struct shape *shape, uid_t uid, struct metadata *m) {
  if (shape->form == SHAPE_LXC)
    text_format(m->container, sizeof(m->container), "%s", shape->id);
  else if (shape->form == SHAPE_PODMAN)
    runtime_rootless_podman(runtimes, uid, shape->id, m);
  else if (shape->form == SHAPE_DOCKER && !shape->in_pod)
    runtime_rootless_docker(runtimes, uid, shape->id, m);

  if (!*m->container && !shape->in_pod && cgroup->parent != shape->owner &&
      text_ends_with(cgroup->parent->name, ".service") &&
      shape_unit(cgroup->parent, m->container))
    lasting_unit(m->container);
}

/*
 * Whoever made it could claim any name, so its name begins with that
 * owner's, as in "podman-user-1000_web". Inside a container we can read
 * no names, and ids never recur, so those of one owner make one target,
 * as in "docker-lxc-100".
 */
static void identify_delegated(struct runtimes *runtimes,
                               const struct cgroup *cgroup,
                               const struct shape *shape,
                               struct identity *identity) {
  char text[RUNTIME_TEXT_SIZE];
  struct metadata claimed = {0};
  struct identity owner;
  uid_t uid;

  if (shape_is_users_manager(shape->owner, &uid)) {
    ask_user(runtimes, cgroup, shape, uid, &claimed);
    text_format(text, sizeof(text), "user-%u%s%.*s", uid,
                *claimed.container ? "_" : "",
                (int)(strlen(claimed.container) - claimed.generated_length),
                claimed.container);
  } else {
    /* An owner of no kind is named by this path, as its own may not recur. */
    identity_of(runtimes, shape->owner, "/nested", &owner);
    text_format(text, sizeof(text), "%s",
                owner.kind == KIND_JOB ? "slurm" : owner.name);
  }
  identity->metadata.unsure = claimed.unsure;
  identity->was_named_by_path = shape->form == SHAPE_LXC;
  if (claimed.sandbox)
    return;

  identity->kind = shape->form == SHAPE_POD ? KIND_POD : KIND_CONTAINER;
  set_name(identity, prefix_of(shape), text);
  if (identity->kind == KIND_CONTAINER)
    text_format(identity->metadata.container, RUNTIME_TEXT_SIZE,
                *claimed.container ? "%s" : SHORT_ID,
                *claimed.container ? text : shape->id);
}

/* ctr puts a container into /NAMESPACE/NAME, which only its bundle confirms. */
static bool identify_ctr(struct runtimes *runtimes, const struct cgroup *cgroup,
                         struct identity *identity) {
  const struct cgroup *up = cgroup->parent;
  struct metadata *m = &identity->metadata;

  if (cgroup->depth != 2 ||
      !runtime_containerd(runtimes, up->name, cgroup->name, m))
    return false;
  if (!*m->container)
    text_format(m->container, sizeof(m->container), "%s", cgroup->name);
  name_container(runtimes, cgroup, identity, "containerd");
  return true;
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

static void name_pod(struct identity *identity) {
  const struct metadata *m = &identity->metadata;
  char text[2 * RUNTIME_TEXT_SIZE];

  lasting_workload(m->pod, identity->workload);
  text_format(text, sizeof(text), "%s_%s", m->namespace, m->pod);
  set_name(identity, "pod", text);
}

static void identify_pod(struct runtimes *runtimes, const struct cgroup *cgroup,
                         const struct shape *shape, struct identity *identity) {
  struct metadata *m = &identity->metadata;
  char id[RUNTIME_TEXT_SIZE];

  identity->kind = KIND_POD;
  identity->provisional = !runtime_pod(runtimes, shape->id, m) &&
                          !ask_containers(runtimes, cgroup, m);
  text_format(id, sizeof(id), SHORT_ID, shape->id);
  if (identity->provisional)
    set_name(identity, "pod", id);
  else
    name_pod(identity);
}

void identity_become_pod(struct identity *identity) {
  struct metadata *m = &identity->metadata;

  *m->container = *m->image = *identity->unit = *identity->id = '\0';
  identity->unit_of_host = NULL;
  identity->idle_sandbox = m->sandbox = false;
  identity->kind = *m->pod ? KIND_POD : 0;
  name_pod(identity);
}

/*
 * libvirt's machines are "qemu-NUMBER-NAME". The number changes at each start,
 * and the name has lost some characters, which its state file still has.
 */
static void identify_machine(struct runtimes *runtimes, char *machine,
                             struct identity *identity) {
  struct metadata domain = {0};
  const char *name = machine;

  text_unescape(machine, SYSTEMD_ESCAPE);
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

/* For the layouts whose path has the whole name. */
static void identify_by_path(const struct shape *shape,
                             struct identity *identity) {
  static const struct {
    const char *prefix;
    enum kind kind;
    bool was_named_by_path;
  } kinds[] = {
      [SHAPE_SERVICE] = {"service", KIND_SERVICE, false},
      [SHAPE_JOB] = {"slurm", KIND_JOB, false},
      [SHAPE_NOMAD] = {"nomad", KIND_CONTAINER, false},
      [SHAPE_USER] = {"user", KIND_USER, true},
      [SHAPE_LXC] = {"lxc", KIND_CONTAINER, true},
      [SHAPE_PROXMOX_VM] = {"vm", KIND_VM, true},
      [SHAPE_TALOS] = {"service", KIND_SERVICE, true},
  };

  identity->kind = kinds[shape->form].kind;
  set_name(identity, kinds[shape->form].prefix, shape->id);
  identity->was_named_by_path = kinds[shape->form].was_named_by_path;
  if (identity->kind == KIND_CONTAINER)
    text_format(identity->metadata.container, RUNTIME_TEXT_SIZE, "%s",
                shape->id);
}

static void identify(struct runtimes *runtimes, const struct cgroup *cgroup,
                     struct shape *shape, struct identity *identity) {
  switch (shape->form) {
  case SHAPE_NONE:
    identify_ctr(runtimes, cgroup, identity);
    break;
  case SHAPE_DOCKER:
  case SHAPE_PODMAN:
  case SHAPE_CONTAINERD:
  case SHAPE_CRIO:
    identify_container(runtimes, cgroup, shape, identity);
    break;
  case SHAPE_POD:
    identify_pod(runtimes, cgroup, shape, identity);
    break;
  case SHAPE_MACHINE:
    identify_machine(runtimes, shape->id, identity);
    break;
  case SHAPE_SERVICE:
    lasting_unit(shape->id);
    identify_by_path(shape, identity);
    break;
  default:
    if (!identify_ctr(runtimes, cgroup, identity))
      identify_by_path(shape, identity);
  }
}

void identity_of(struct runtimes *runtimes, const struct cgroup *cgroup,
                 const char *path, struct identity *ret) {
  struct shape shape;

  *ret = (struct identity){0};
  name_from_path(path, ret->name);
  if (shape_unit(cgroup, ret->unit)) {
    lasting_unit(ret->unit);
    text_unescape(ret->unit, SYSTEMD_ESCAPE);
  }

  shape_of(cgroup, &shape);
  ret->delegated = shape.delegated;
  ret->unit_of_host = shape_unit_of_host(cgroup);
  if (!shape.delegated)
    identify(runtimes, cgroup, &shape, ret);
  else if (shape.form != SHAPE_NONE && prefix_of(&shape))
    identify_delegated(runtimes, cgroup, &shape, ret);
  ret->provisional |= ret->metadata.unsure;
}
