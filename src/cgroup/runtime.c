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

static bool may_pass(int status) {
  return status == -ENOMEM || status == -EMFILE || status == -ENFILE ||
         status == -EIO;
}

static yajl_val load(const struct host *host, const char *folder,
                     const char *id, const char *file, struct metadata *m) {
  char path[PATH_MAX];
  struct error ignored;
  yajl_val tree = NULL;

  if (text_format(path, sizeof(path), "%s/%s/%s", folder, id, file))
    m->unsure |= may_pass(json_load(host->root, path, &tree, &ignored));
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

static bool look_up(const struct host *host, struct catalogue *catalogue,
                    void (*list)(const struct host *host, void **listed,
                                 struct metadata *asker),
                    const char *key, struct metadata *ret) {
  if (!catalogue->fresh && !tfind(key, &catalogue->listed, compare_keys)) {
    list(host, &catalogue->listed, ret);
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
    m->unsure |= may_pass(json_parse(text, &labels, &ignored));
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

bool runtime_docker(const struct runtimes *runtimes, const char *id,
                    bool in_pod, struct metadata *ret) {
  yajl_val state = NULL;

  for (size_t i = 0; !state && i < COUNT_OF(docker_folders); i++)
    state = load(runtimes->host, docker_folders[i], id, "config.v2.json", ret);

  yajl_val config = json_get(state, "Config");
  yajl_val labels = json_get(config, "Labels");
  const char *name = json_get_string(state, "Name");
  if (name) {
    set(ret->container, name + (*name == '/'));
    set(ret->image, json_get_string(config, "Image"));
  }
  if (name && in_pod) {
    take_kubelet_labels(labels, ret);
    ret->sandbox = has(labels, "io.kubernetes.docker.type", "podsandbox");
  }
  yajl_tree_free(state);
  return name != NULL;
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
  m->sandbox = digits == 12 && strcmp(m->container + digits, "-infra") == 0;
}

static void list_podman(const struct host *host, void **listed,
                        struct metadata *asker) {
  static const char *const files[] = {"containers.json",
                                      "volatile-containers.json"};

  for (size_t s = 0; s < COUNT_OF(storages); s++) {
    for (size_t f = 0; f < COUNT_OF(files); f++) {
      yajl_val list = load(host, storages[s], ".", files[f], asker);

      for (size_t i = 0; i < json_length(list); i++) {
        yajl_val entry = list->u.array.values[i];
        struct metadata *m =
            remember(listed, json_get_string(entry, "id"), asker);
        if (m)
          take_podman_entry(entry, m);
      }
      yajl_tree_free(list);
    }
  }
}

bool runtime_podman(struct runtimes *runtimes, const char *id,
                    struct metadata *ret) {
  return look_up(runtimes->host, &runtimes->podman, list_podman, id, ret);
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
  ret->unsure |= !namespaces && may_pass(-errno);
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
static void list_pods(const struct host *host, void **listed,
                      struct metadata *asker) {
  DIR *logs = dir_open(host->root, "var/log/pods");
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
  return look_up(runtimes->host, &runtimes->pods, list_pods, uid, ret);
}

/* libvirt writes <domain type='kvm' id='7'> on one line. Cuts the text. */
static const char *number_of_domain(char *text) {
  char *element = strstr(text, "<domain type=");
  char *number = element ? strstr(strsep(&element, ">"), " id='") : NULL;

  if (number)
    number += strlen(" id='");
  return strsep(&number, "'");
}

static void list_domains(const struct host *host, void **listed,
                         struct metadata *asker) {
  DIR *domains = dir_open(host->root, "run/libvirt/qemu");
  asker->unsure |= !domains && may_pass(-errno);
  if (!domains)
    return;
  for (const struct dirent *entry; (entry = readdir(domains));) {
    const char *file = entry->d_name;
    char *text;

    if (!text_ends_with(file, ".xml"))
      continue;
    int status = file_read(dirfd(domains), file, LIBVIRT_MAX_BYTES, &text);
    asker->unsure |= may_pass(status);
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
  return look_up(runtimes->host, &runtimes->domains, list_domains, number, ret);
}
