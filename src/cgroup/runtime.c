// SPDX-License-Identifier: MIT
#include "cgroup/runtime.h"

#include "base/array.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define CONTAINERD_TASKS "containerd/io.containerd.runtime.v2.task"
#define LIBVIRT_MAX_BYTES ((size_t)4 << 20)

static const char *const docker_folders[] = {
    "var/lib/docker/containers",
    "var/snap/docker/common/var-lib-docker/containers",
};

/* The second is for the containerd that dockerd starts if none is running. */
static const char *const docker_bundles[] = {
    "run/" CONTAINERD_TASKS "/moby",
    "run/docker/containerd/daemon/io.containerd.runtime.v2.task/moby",
};

static const char *const containerd_folders[] = {
    "run/" CONTAINERD_TASKS,
    "run/k3s/" CONTAINERD_TASKS,
    "run/k0s/" CONTAINERD_TASKS,
    "var/snap/microk8s/common/run/" CONTAINERD_TASKS,
};

/* Where Podman and CRI-O keep containers: one folder for each driver. */
static const char *const storages[] = {
    "var/lib/containers/storage/overlay-containers",
    "var/lib/containers/storage/vfs-containers",
    "var/lib/containers/storage/btrfs-containers",
    "var/lib/containers/storage/zfs-containers",
    "run/containers/storage/overlay-containers",
    "run/containers/storage/vfs-containers",
};

static const char *const rootless_storages[] = {
    ".local/share/containers/storage/overlay-containers",
    ".local/share/containers/storage/vfs-containers",
    ".local/share/containers/storage/btrfs-containers",
};

static bool is_temporary(int status) {
  return status == -ENOMEM || status == -EMFILE || status == -ENFILE ||
         status == -EIO;
}

static yajl_val load(const struct host *host, const char *folder,
                     const char *id, const char *file, struct metadata *m) {
  char path[PATH_MAX];
  struct error ignored;
  yajl_val tree = NULL;

  if (text_format(path, sizeof(path), "%s/%s/%s", folder, id, file))
    m->unsure |= is_temporary(json_load(host->root, path, &tree, &ignored));
  return tree;
}

static yajl_val load_from_home(struct home *home, const char *folder,
                               const char *file, struct metadata *m) {
  char path[PATH_MAX];
  yajl_val tree = NULL;

  text_format(path, sizeof(path), "%s/%s", folder, file);
  m->unsure |= is_temporary(home_load(home, path, &tree));
  return tree;
}

static void set(char field[RUNTIME_TEXT_SIZE], const char *text) {
  if (text)
    text_format(field, RUNTIME_TEXT_SIZE, "%s", text);
}

static bool has(yajl_val labels, const char *key, const char *value) {
  const char *found = json_get_string(labels, key);

  return found && strcmp(found, value) == 0;
}

struct listed {
  char key[NAME_MAX + 1]; /* first, so that it compares as a string */
  struct metadata metadata;
};

static int compare_keys(const void *a, const void *b) {
  return strcmp(a, b);
}

/* Returns what to fill in. NULL if the key is known, or memory is short. */
static struct metadata *remember(void **listed, const char *key,
                                 struct metadata *asker) {
  if (!key || strlen(key) > NAME_MAX || tfind(key, listed, compare_keys))
    return NULL;

  struct listed *entry = calloc(1, sizeof(*entry));
  if (entry && text_format(entry->key, sizeof(entry->key), "%s", key) &&
      tsearch(entry, listed, compare_keys))
    return &entry->metadata;
  free(entry);
  asker->unsure = true;
  return NULL;
}

static bool look_up(struct runtimes *runtimes, struct catalogue *catalogue,
                    void (*list)(struct runtimes *runtimes, void **listed,
                                 struct metadata *asker),
                    const char *key, struct metadata *ret) {
  if (!catalogue->fresh && !tfind(key, &catalogue->listed, compare_keys)) {
    list(runtimes, &catalogue->listed, ret);
    catalogue->fresh = true;
  }

  struct listed **found = tfind(key, &catalogue->listed, compare_keys);
  if (found)
    *ret = (*found)->metadata;
  return found != NULL;
}

static void clear(struct catalogue *catalogue) {
  tdestroy(catalogue->listed, free);
  *catalogue = (struct catalogue){0};
}

void runtimes_forget(struct runtimes *runtimes) {
  clear(&runtimes->podman);
  clear(&runtimes->pods);
  clear(&runtimes->domains);
  clear(&runtimes->rootless);
  home_close(&runtimes->home);
}

static void visit_user(struct runtimes *runtimes, uid_t uid,
                       struct metadata *asker) {
  if (runtimes->home.looked_for && runtimes->home.uid == uid)
    return;
  clear(&runtimes->rootless);
  home_close(&runtimes->home);
  asker->unsure |=
      is_temporary(home_open(&runtimes->home, runtimes->host, uid));
}

/*
 * Images and pods bring labels and annotations of their own, so each runtime is
 * believed only for the keys that it writes itself.
 */
static void take_kubelet_labels(yajl_val labels, struct metadata *m) {
  set(m->container, json_get_string(labels, "io.kubernetes.container.name"));
  set(m->namespace, json_get_string(labels, "io.kubernetes.pod.namespace"));
  set(m->pod, json_get_string(labels, "io.kubernetes.pod.name"));
}

static void take_crio_annotations(yajl_val all, struct metadata *m) {
  const char *text = json_get_string(all, "io.kubernetes.cri-o.Labels");
  struct error ignored;
  yajl_val labels = NULL;

  if (text)
    m->unsure |= is_temporary(json_parse(text, &labels, &ignored));
  take_kubelet_labels(text ? labels : all, m);
  yajl_tree_free(labels);
  set(m->image, json_get_string(all, "io.kubernetes.cri-o.ImageName"));
  m->sandbox = has(all, "io.kubernetes.cri-o.ContainerType", "sandbox");
}

static void take_containerd_annotations(yajl_val all, struct metadata *m) {
  set(m->container, json_get_string(all, "nerdctl/name"));
  set(m->container, json_get_string(all, "io.kubernetes.cri.container-name"));
  set(m->namespace,
      json_get_string(all, "io.kubernetes.cri.sandbox-namespace"));
  set(m->pod, json_get_string(all, "io.kubernetes.cri.sandbox-name"));
  set(m->image, json_get_string(all, "io.kubernetes.cri.image-name"));
  m->sandbox = has(all, "io.kubernetes.cri.container-type", "sandbox");
}

static bool take_bundle(yajl_val config,
                        void (*take)(yajl_val annotations, struct metadata *m),
                        struct metadata *m) {
  if (!config)
    return false;
  take(json_get(config, "annotations"), m);
  yajl_tree_free(config);
  return true;
}

/*
 * Docker binds files such as DATA_ROOT/containers/ID/hostname into a container.
 */
static yajl_val load_beside_mounts(const struct host *host, yajl_val bundle,
                                   const char *id, struct metadata *m) {
  yajl_val mounts = json_get(bundle, "mounts"), state = NULL;
  char ending[NAME_MAX + 32], folder[PATH_MAX];

  text_format(ending, sizeof(ending), "/containers/%s/", id);
  for (size_t i = 0; !state && i < json_length(mounts); i++) {
    const char *source = json_get_string(mounts->u.array.values[i], "source");
    const char *end = source ? strstr(source, ending) : NULL;

    if (end && text_format(folder, sizeof(folder), "./%.*s/containers",
                           (int)(end - source), source))
      state = load(host, folder, id, "config.v2.json", m);
  }
  yajl_tree_free(bundle);
  return state;
}

static yajl_val load_from_data_root(const struct host *host, const char *id,
                                    struct metadata *m) {
  yajl_val settings = load(host, "etc", "docker", "daemon.json", m);
  const char *root = json_get_string(settings, "data-root");
  yajl_val state = NULL;
  char folder[PATH_MAX];

  root = root ? root : json_get_string(settings, "graph"); /* its old name */
  if (root && text_format(folder, sizeof(folder), "./%s/containers", root))
    state = load(host, folder, id, "config.v2.json", m);
  yajl_tree_free(settings);

  /* It may also have been given on dockerd's command line. */
  for (size_t i = 0; !state && i < COUNT_OF(docker_bundles); i++)
    state = load_beside_mounts(
        host, load(host, docker_bundles[i], id, "config.json", m), id, m);
  return state;
}

/*
 * Swarm, Nomad and "compose run" end a name with a separator and a random id,
 * which a label repeats. Before that id, Swarm puts the replica's number.
 */
static size_t generated_length(const char *name, yajl_val labels) {
  static const char *const ids[] = {"com.docker.swarm.task.id",
                                    "com.hashicorp.nomad.alloc_id",
                                    "com.docker.compose.slug"};
  const char *service =
      json_get_string(labels, "com.docker.swarm.service.name");

  for (size_t i = 0; i < COUNT_OF(ids); i++) {
    const char *id = json_get_string(labels, ids[i]);
    const char *end =
        id && strlen(id) >= SHORT_ID_LENGTH && *name
            ? memmem(name + 1, strlen(name + 1), id, SHORT_ID_LENGTH)
            : NULL;

    if (end && end > name + 1)
      return strlen(i == 0 && service && *service && text_after(name, service)
                        ? name + strlen(service)
                        : end - 1);
  }
  return 0;
}

/* Frees the state. */
static bool take_docker_state(yajl_val state, bool in_pod,
                              struct metadata *ret) {
  yajl_val config = json_get(state, "Config");
  yajl_val labels = json_get(config, "Labels");
  const char *name = json_get_string(state, "Name");
  if (name) {
    set(ret->container, name + (*name == '/'));
    set(ret->image, json_get_string(config, "Image"));
    ret->generated_length =
        in_pod ? 0 : generated_length(ret->container, labels);
  }
  if (name && in_pod) {
    take_kubelet_labels(labels, ret);
    ret->sandbox = has(labels, "io.kubernetes.docker.type", "podsandbox");
  }
  yajl_tree_free(state);
  return name != NULL;
}

bool runtime_docker(const struct runtimes *runtimes, const char *id,
                    bool in_pod, struct metadata *ret) {
  yajl_val state = NULL;

  for (size_t i = 0; !state && i < COUNT_OF(docker_folders); i++)
    state = load(runtimes->host, docker_folders[i], id, "config.v2.json", ret);
  if (!state)
    state = load_from_data_root(runtimes->host, id, ret);
  return take_docker_state(state, in_pod, ret);
}

bool runtime_rootless_docker(struct runtimes *runtimes, uid_t uid,
                             const char *id, struct metadata *ret) {
  char folder[PATH_MAX];

  visit_user(runtimes, uid, ret);
  text_format(folder, sizeof(folder), ".local/share/docker/containers/%s", id);
  return take_docker_state(
      load_from_home(&runtimes->home, folder, "config.v2.json", ret), false,
      ret);
}

static void take_podman_entry(yajl_val entry, struct metadata *m) {
  yajl_val names = json_get(entry, "names"), inner;
  const char *metadata = json_get_string(entry, "metadata");
  struct error ignored;

  if (json_length(names) > 0)
    set(m->container, YAJL_GET_STRING(names->u.array.values[0]));
  if (metadata && json_parse(metadata, &inner, &ignored) == 0) {
    set(m->image, json_get_string(inner, "image-name"));
    yajl_tree_free(inner);
  }
  /* A pod's infra container is named after the pod's short id. */
  size_t digits = strspn(m->container, TEXT_HEX);
  m->sandbox =
      digits == SHORT_ID_LENGTH && strcmp(m->container + digits, "-infra") == 0;
}

static const char *const podman_lists[] = {"containers.json",
                                           "volatile-containers.json"};

/* Frees the list. */
static void take_podman_list(yajl_val list, void **listed,
                             struct metadata *asker) {
  for (size_t i = 0; i < json_length(list); i++) {
    yajl_val entry = list->u.array.values[i];
    struct metadata *m = remember(listed, json_get_string(entry, "id"), asker);

    if (m)
      take_podman_entry(entry, m);
  }
  yajl_tree_free(list);
}

static void list_podman(struct runtimes *runtimes, void **listed,
                        struct metadata *asker) {
  for (size_t s = 0; s < COUNT_OF(storages); s++)
    for (size_t f = 0; f < COUNT_OF(podman_lists); f++)
      take_podman_list(
          load(runtimes->host, storages[s], ".", podman_lists[f], asker),
          listed, asker);
}

static void list_rootless(struct runtimes *runtimes, void **listed,
                          struct metadata *asker) {
  for (size_t s = 0; s < COUNT_OF(rootless_storages); s++)
    for (size_t f = 0; f < COUNT_OF(podman_lists); f++)
      take_podman_list(load_from_home(&runtimes->home, rootless_storages[s],
                                      podman_lists[f], asker),
                       listed, asker);
}

bool runtime_rootless_podman(struct runtimes *runtimes, uid_t uid,
                             const char *id, struct metadata *ret) {
  visit_user(runtimes, uid, ret);
  return look_up(runtimes, &runtimes->rootless, list_rootless, id, ret);
}

bool runtime_podman(struct runtimes *runtimes, const char *id,
                    struct metadata *ret) {
  return look_up(runtimes, &runtimes->podman, list_podman, id, ret);
}

bool runtime_crio(const struct runtimes *runtimes, const char *id,
                  struct metadata *ret) {
  for (size_t i = 0; i < COUNT_OF(storages); i++)
    if (take_bundle(
            load(runtimes->host, storages[i], id, "userdata/config.json", ret),
            take_crio_annotations, ret))
      return true;
  return false;
}

static bool read_task(const struct host *host, const char *tasks,
                      const char *namespace, const char *id,
                      struct metadata *ret) {
  char folder[PATH_MAX];

  return text_format(folder, sizeof(folder), "%s/%s", tasks, namespace) &&
         take_bundle(load(host, folder, id, "config.json", ret),
                     take_containerd_annotations, ret);
}

static bool find_task(const struct host *host, const char *tasks,
                      const char *id, struct metadata *ret) {
  bool found = false;

  DIR *namespaces = dir_open(host->root, tasks);
  ret->unsure |= !namespaces && is_temporary(-errno);
  if (!namespaces)
    return false;
  for (struct dirent *entry; !found && (entry = dir_next(namespaces));)
    found = read_task(host, tasks, entry->d_name, id, ret);
  closedir(namespaces);
  return found;
}

bool runtime_containerd(const struct runtimes *runtimes, const char *namespace,
                        const char *id, struct metadata *ret) {
  if (namespace)
    return read_task(runtimes->host, containerd_folders[0], namespace, id, ret);
  for (size_t i = 0; i < COUNT_OF(containerd_folders); i++)
    if (find_task(runtimes->host, containerd_folders[i], id, ret))
      return true;
  return false;
}

/* The kubelet makes NAMESPACE_POD_UID whatever the runtime is. */
static void list_pods(struct runtimes *runtimes, void **listed,
                      struct metadata *asker) {
  DIR *logs = dir_open(runtimes->host->root, "var/log/pods");
  if (!logs)
    return;
  for (struct dirent *entry; (entry = dir_next(logs));) {
    char *uid = entry->d_name;
    const char *namespace = strsep(&uid, "_"), *pod = strsep(&uid, "_");
    struct metadata *m = remember(listed, uid, asker);

    if (m) {
      set(m->namespace, namespace);
      set(m->pod, pod);
    }
  }
  closedir(logs);
}

bool runtime_pod(struct runtimes *runtimes, const char *uid,
                 struct metadata *ret) {
  return look_up(runtimes, &runtimes->pods, list_pods, uid, ret);
}

/* libvirt writes <domain type='kvm' id='7'> on one line. Cuts the text. */
static const char *number_of_domain(char *text) {
  char *element = strstr(text, "<domain type=");
  char *number = element ? strstr(strsep(&element, ">"), " id='") : NULL;

  if (number)
    number += strlen(" id='");
  return strsep(&number, "'");
}

static void list_domains(struct runtimes *runtimes, void **listed,
                         struct metadata *asker) {
  DIR *domains = dir_open(runtimes->host->root, "run/libvirt/qemu");
  asker->unsure |= !domains && is_temporary(-errno);
  if (!domains)
    return;
  for (const struct dirent *entry; (entry = readdir(domains));) {
    const char *file = entry->d_name;
    char *text;

    if (!text_ends_with(file, ".xml"))
      continue;
    int status = file_read(dirfd(domains), file, LIBVIRT_MAX_BYTES, &text);
    asker->unsure |= is_temporary(status);
    if (status < 0)
      continue;

    struct metadata *m = remember(listed, number_of_domain(text), asker);
    if (m)
      text_format(m->container, sizeof(m->container), "%.*s",
                  (int)(strlen(file) - strlen(".xml")), file);
    free(text);
  }
  closedir(domains);
}

bool runtime_libvirt(struct runtimes *runtimes, const char *number,
                     struct metadata *ret) {
  runtimes->domains.fresh = false; /* a VM does not wait for a second look */
  return look_up(runtimes, &runtimes->domains, list_domains, number, ret);
}
