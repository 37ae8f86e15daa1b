// SPDX-License-Identifier: MIT
#include "cgroup/shape.h"

#include "base/array.h"
#include "base/text.h"

#include <string.h>

#define CONTAINER_ID_LENGTH 64
#define MIN_POD_UID_LENGTH 32 /* a static pod's has no dashes */
#define SLUID_LENGTH 14
#define UUID_LENGTH 36

/* Managers nest a few levels deep. The bound keeps the checks cheap. */
#define MAX_DEPTH 32

/* Copies what stands between a prefix and a suffix, if both are there. */
static bool between(const char *name, const char *prefix, const char *suffix,
                    char ret[NAME_MAX + 1]) {
  const char *rest = text_after(name, prefix);

  if (!rest || !text_ends_with(rest, suffix) || strlen(rest) == strlen(suffix))
    return false;
  return text_format(ret, NAME_MAX + 1, "%.*s",
                     (int)(strlen(rest) - strlen(suffix)), rest);
}

/* systemd puts "_" before a name that could clash with a kernel file. */
static const char *unit_name(const struct cgroup *cgroup) {
  return cgroup->name + (cgroup->name[0] == '_');
}

bool shape_unit(const struct cgroup *cgroup, char ret[NAME_MAX + 1]) {
  const char *name = unit_name(cgroup);

  return between(name, "", ".service", ret) ||
         between(name, "", ".scope", ret) || between(name, "", ".slice", ret);
}

/* Only root can have made such a cgroup, as systemd delegates no slice. */
static bool is_in_slices(const struct cgroup *cgroup) {
  for (const struct cgroup *up = cgroup->parent; up && up->parent;
       up = up->parent)
    if (!text_ends_with(up->name, ".slice"))
      return false;
  return true;
}

/* Whether its parent has one of these names, and lies in nothing but slices. */
static bool is_child_of(const struct cgroup *cgroup, const char *names) {
  return cgroup->depth > 1 && text_has_word(names, " ", cgroup->parent->name) &&
         is_in_slices(cgroup->parent);
}

static bool is_service(const struct cgroup *cgroup, char *id) {
  return text_ends_with(cgroup->name, ".service") && is_in_slices(cgroup) &&
         shape_unit(cgroup, id);
}

const char *shape_unit_of_host(const struct cgroup *cgroup) {
  char ignored[NAME_MAX + 1];

  return shape_unit(cgroup, ignored) && is_in_slices(cgroup) ? unit_name(cgroup)
                                                             : NULL;
}

bool shape_is_users_manager(const struct cgroup *cgroup, uid_t *ret) {
  char digits[NAME_MAX + 1];
  uint64_t uid;

  if (!between(cgroup->name, "user@", ".service", digits) ||
      !is_in_slices(cgroup) || text_to_u64(digits, &uid) < 0 ||
      uid > UINT32_MAX)
    return false;
  *ret = (uid_t)uid;
  return true;
}

static bool is_user(const struct cgroup *cgroup, char *id) {
  return is_child_of(cgroup, "user.slice") &&
         between(cgroup->name, "user-", ".slice", id) &&
         text_is_made_of(id, TEXT_DIGITS);
}

/*
 * LXC 4 and later, and Incus, use the first layout; Proxmox and LXC 3
 * the other.
 */
static bool is_lxc(const struct cgroup *cgroup, char *id) {
  return between(cgroup->name, "lxc.payload.", "", id) ||
         (is_child_of(cgroup, "lxc lxc.payload") &&
          between(cgroup->name, "", "", id));
}

static bool is_proxmox_vm(const struct cgroup *cgroup, char *id) {
  return is_child_of(cgroup, "qemu.slice") &&
         between(cgroup->name, "", ".scope", id) &&
         text_is_made_of(id, TEXT_DIGITS);
}

/* ALLOCATION.TASK.scope; since Nomad 1.7 in share.slice or reserve.slice. */
static bool is_nomad_task(const struct cgroup *cgroup, char *id) {
  const struct cgroup *top = is_child_of(cgroup, "share.slice reserve.slice")
                                 ? cgroup->parent
                                 : cgroup;

  if (!is_child_of(top, "nomad.slice nomad") ||
      strspn(cgroup->name, TEXT_HEX "-") != UUID_LENGTH)
    return false;
  return between(cgroup->name + UUID_LENGTH, ".", ".scope", id) ||
         between(cgroup->name + UUID_LENGTH, ".", "", id);
}

/* The names are those that "talosctl services" shows. */
static bool is_talos_service(const struct cgroup *cgroup, char *id) {
  const char *name = cgroup->name;

  if (cgroup->depth == 1 && strcmp(name, "init") == 0)
    return text_format(id, NAME_MAX + 1, "init");
  if (strcmp(cgroup->parent->name, "extensions") == 0 &&
      is_child_of(cgroup->parent, "system"))
    return text_format(id, NAME_MAX + 1, "ext-%s", name);
  if (!is_child_of(cgroup, "podruntime") &&
      !(is_child_of(cgroup, "system") &&
        text_has_word("apid dashboard runtime trustd udevd", " ", name)))
    return false;
  if (strcmp(name, "runtime") == 0)
    name = is_child_of(cgroup, "system") ? "containerd" : "cri";
  return text_format(id, NAME_MAX + 1, "%s", name);
}

static bool is_pod(const struct cgroup *cgroup, char *id) {
  const struct cgroup *up = cgroup->parent;

  if (!up)
    return false;
  if (strstr(cgroup->name, "kubepods-")) {
    const char *last = strrchr(cgroup->name, '-');
    if (!between(last, "-pod", ".slice", id))
      return false;
    for (char *c = id; (c = strchr(c, '_'));)
      *c = '-';
  } else {
    if (up->parent && text_has_word("burstable besteffort", " ", up->name))
      up = up->parent;
    if (strcmp(up->name, "kubepods") != 0 ||
        !between(cgroup->name, "pod", "", id))
      return false;
  }
  return strlen(id) >= MIN_POD_UID_LENGTH;
}

static enum shape_form container_form(const struct cgroup *cgroup, char *id) {
  static const struct {
    const char *prefix;
    enum shape_form form;
  } layouts[] = {
      {"docker-", SHAPE_DOCKER},
      {"libpod-", SHAPE_PODMAN},
      {"libpod-payload-", SHAPE_PODMAN},
      {"cri-containerd-", SHAPE_CONTAINERD},
      {"nerdctl-", SHAPE_CONTAINERD},
      {"crio-", SHAPE_CRIO},
      {"kata_crio-", SHAPE_CRIO},
      {"kata_", SHAPE_CONTAINERD},
      {"", SHAPE_CONTAINERD},
  };
  /* A cgroupfs runtime takes systemd's "SLICE:PREFIX:ID" literally. */
  const char *colon = strrchr(cgroup->name, ':');
  const char *name = colon ? colon + 1 : cgroup->name;

  for (size_t i = 0; i < COUNT_OF(layouts); i++) {
    if ((between(name, layouts[i].prefix, ".scope", id) ||
         between(name, layouts[i].prefix, "", id)) &&
        strlen(id) == CONTAINER_ID_LENGTH && text_is_made_of(id, TEXT_HEX))
      return strcmp(cgroup->parent->name, "docker") == 0 ? SHAPE_DOCKER
                                                         : layouts[i].form;
  }
  return SHAPE_NONE;
}

static bool is_machine(const struct cgroup *cgroup, char *id) {
  const char *name = cgroup->name, *up = cgroup->parent->name;

  if (between(name, "", ".libvirt-qemu", id) ||
      between(name, "", ".libvirt-lxc", id))
    return true;
  if (!text_after(up, "machine") || !text_ends_with(up, ".slice"))
    return false;
  return between(name, "machine-", ".scope", id) ||
         between(name, "systemd-nspawn@", ".service", id) ||
         (!text_after(name, "libpod-") && !text_after(name, "crio-") &&
          between(name, "", ".scope", id));
}

static bool is_job(const struct cgroup *cgroup, char *id) {
  const struct cgroup *up = cgroup->parent;
  bool v2 = text_ends_with(up->name, "slurmstepd.scope");
  bool v1 = up->parent && text_after(up->name, "uid_") &&
            text_after(up->parent->name, "slurm");

  if ((v1 || v2) && between(cgroup->name, "job_", "", id))
    return text_is_made_of(id, TEXT_DIGITS);
  return v2 && cgroup->name[0] == 's' && strlen(cgroup->name) == SLUID_LENGTH &&
         text_is_made_of(cgroup->name + 1, TEXT_DIGITS TEXT_UPPER) &&
         between(cgroup->name, "", "", id);
}

static enum shape_form form_of(const struct cgroup *cgroup, char *id) {
  static const struct {
    bool (*fits)(const struct cgroup *cgroup, char *id);
    enum shape_form form;
  } layouts[] = {
      {is_pod, SHAPE_POD},
      {is_machine, SHAPE_MACHINE},
      {is_job, SHAPE_JOB},
      {is_service, SHAPE_SERVICE},
      {is_user, SHAPE_USER},
      {is_lxc, SHAPE_LXC},
      {is_proxmox_vm, SHAPE_PROXMOX_VM},
      {is_nomad_task, SHAPE_NOMAD},
      {is_talos_service, SHAPE_TALOS},
  };

  for (size_t i = 0; i < COUNT_OF(layouts); i++)
    if (layouts[i].fits(cgroup, id))
      return layouts[i].form;
  return SHAPE_NONE;
}

static void look_at(const struct cgroup *cgroup, struct shape *shape) {
  char pod[NAME_MAX + 1];

  shape->form = container_form(cgroup, shape->id);
  shape->in_pod =
      shape->form != SHAPE_NONE &&
      (is_pod(cgroup->parent, pod) || strstr(cgroup->name, "kubepods"));
  if (shape->form == SHAPE_NONE)
    shape->form = form_of(cgroup, shape->id);
}

/* Whether someone other than the host's root makes the cgroups under it. */
static bool hands_over(const struct cgroup *cgroup, enum shape_form form) {
  switch (form) {
  case SHAPE_NONE:
  case SHAPE_SERVICE:
  case SHAPE_POD:
  case SHAPE_USER:
  case SHAPE_TALOS:
    return text_after(cgroup->name, "user@");
  default:
    return true;
  }
}

void shape_of(const struct cgroup *cgroup, struct shape *ret) {
  *ret = (struct shape){.delegated = cgroup->depth > MAX_DEPTH};
  if (ret->delegated || !cgroup->parent)
    return;
  look_at(cgroup, ret);

  for (const struct cgroup *up = cgroup->parent; up->parent; up = up->parent) {
    struct shape outer;

    look_at(up, &outer);
    if (ret->in_pod ? outer.in_pod : outer.form == ret->form)
      ret->form = SHAPE_NONE;
    if (hands_over(up, outer.form))
      ret->owner = up;
  }
  ret->delegated = ret->owner != NULL;
  /* Their names come from the path alone, which the owner could forge. */
  if (ret->delegated && (ret->form == SHAPE_MACHINE || ret->form == SHAPE_JOB))
    ret->form = SHAPE_NONE;
}
