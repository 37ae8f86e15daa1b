// SPDX-License-Identifier: MIT
#include "cgroup/runtime.h"

#include "base/array.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define CONTAINERD_TASKS "containerd/io.containerd.runtime.v2.task"
#define LIBVIRT_MAX_BYTES ((size_t)4 << 20)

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

/* Docker's labels, or the annotations of an OCI configuration. */
static void take_labels(yajl_val labels, struct metadata *m) {
  set(m->container, json_get_string(labels, "nerdctl/name"));

  set(m->container, json_get_string(labels, "io.kubernetes.container.name"));
  set(m->namespace, json_get_string(labels, "io.kubernetes.pod.namespace"));
  set(m->pod, json_get_string(labels, "io.kubernetes.pod.name"));
  set(m->image, json_get_string(labels, "io.kubernetes.cri-o.ImageName"));

  set(m->container,
      json_get_string(labels, "io.kubernetes.cri.container-name"));
  set(m->namespace,
      json_get_string(labels, "io.kubernetes.cri.sandbox-namespace"));
  set(m->pod, json_get_string(labels, "io.kubernetes.cri.sandbox-name"));
  set(m->image, json_get_string(labels, "io.kubernetes.cri.image-name"));

  m->sandbox = has(labels, "io.kubernetes.cri.container-type", "sandbox") ||
               has(labels, "io.kubernetes.cri-o.ContainerType", "sandbox") ||
               has(labels, "io.kubernetes.docker.type", "podsandbox");
}

static bool read_bundle(const struct host *host, const char *folder,
                        const char *id, const char *file,
                        struct metadata *ret) {
  yajl_val config = load(host, folder, id, file, ret);
  if (!config)
    return false;
  take_labels(json_get(config, "annotations"), ret);
  yajl_tree_free(config);
  return true;
}

bool runtime_docker(const struct host *host, const char *id,
                    struct metadata *ret) {
  yajl_val state =
      load(host, "var/lib/docker/containers", id, "config.v2.json", ret);
  yajl_val config = json_get(state, "Config");
  const char *name = json_get_string(state, "Name");

  if (name) {
    set(ret->container, name + (*name == '/'));
    set(ret->image, json_get_string(config, "Image"));
    take_labels(json_get(config, "Labels"), ret);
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

static bool read_podman_list(const struct host *host, const char *storage,
                             const char *file, const char *id,
                             struct metadata *ret) {
  yajl_val list = load(host, storage, ".", file, ret);
  bool found = false;

  for (size_t i = 0; i < json_length(list) && !found; i++) {
    found = has(list->u.array.values[i], "id", id);
    if (found)
      take_podman_entry(list->u.array.values[i], ret);
  }
  yajl_tree_free(list);
  return found;
}

bool runtime_podman(const struct host *host, const char *id,
                    struct metadata *ret) {
  for (size_t i = 0; i < COUNT_OF(storages); i++)
    if (read_podman_list(host, storages[i], "containers.json", id, ret) ||
        read_podman_list(host, storages[i], "volatile-containers.json", id,
                         ret))
      return true;
  return false;
}

bool runtime_crio(const struct host *host, const char *id,
                  struct metadata *ret) {
  for (size_t i = 0; i < COUNT_OF(storages); i++)
    if (read_bundle(host, storages[i], id, "userdata/config.json", ret))
      return true;
  return false;
}

static bool read_task(const struct host *host, const char *tasks,
                      const char *namespace, const char *id,
                      struct metadata *ret) {
  char folder[PATH_MAX];

  return text_format(folder, sizeof(folder), "%s/%s", tasks, namespace) &&
         read_bundle(host, folder, id, "config.json", ret);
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

bool runtime_containerd(const struct host *host, const char *namespace,
                        const char *id, struct metadata *ret) {
  if (namespace)
    return read_task(host, "run/" CONTAINERD_TASKS, namespace, id, ret);
  return find_task(host, "run/" CONTAINERD_TASKS, id, ret) ||
         find_task(host, "run/k3s/" CONTAINERD_TASKS, id, ret);
}

/* The kubelet makes NAMESPACE_POD_UID whatever the runtime is. */
bool runtime_pod(const struct host *host, const char *uid,
                 struct metadata *ret) {
  bool found = false;

  DIR *logs = dir_open(host->root, "var/log/pods");
  if (!logs)
    return false;
  for (struct dirent *entry; !found && (entry = dir_next(logs));) {
    char *rest = entry->d_name;
    const char *namespace = strsep(&rest, "_"), *pod = strsep(&rest, "_");

    found = rest && strcmp(rest, uid) == 0;
    if (found) {
      set(ret->namespace, namespace);
      set(ret->pod, pod);
    }
  }
  closedir(logs);
  return found;
}

/* libvirt writes <domain type='kvm' id='7'> on one line, in NAME.xml. */
static bool is_domain(int dir, const char *file, const char *number,
                      bool *unsure) {
  char attribute[RUNTIME_TEXT_SIZE], *text;

  if (!text_ends_with(file, ".xml"))
    return false;
  int status = file_read(dir, file, LIBVIRT_MAX_BYTES, &text);
  *unsure |= may_pass(status);
  if (status < 0)
    return false;
  text_format(attribute, sizeof(attribute), " id='%s'", number);

  char *element = strstr(text, "<domain type=");
  bool found = element && strstr(strsep(&element, ">"), attribute);
  free(text);
  return found;
}

bool runtime_libvirt(const struct host *host, const char *number,
                     char ret[RUNTIME_TEXT_SIZE], bool *unsure) {
  bool found = false;

  DIR *domains = dir_open(host->root, "run/libvirt/qemu");
  *unsure |= !domains && may_pass(-errno);
  if (!domains)
    return false;
  for (const struct dirent *entry; !found && (entry = readdir(domains));) {
    found = is_domain(dirfd(domains), entry->d_name, number, unsure);
    if (found)
      text_format(ret, RUNTIME_TEXT_SIZE, "%.*s",
                  (int)(strlen(entry->d_name) - strlen(".xml")), entry->d_name);
  }
  closedir(domains);
  return found;
}
