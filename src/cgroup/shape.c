// SPDX-License-Identifier: MIT
#include "cgroup/shape.h"

#include "base/array.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define CONTAINER_ID_LENGTH 64
#define MIN_POD_UID_LENGTH 32 /* a static pod's has no dashes */
#define SLUID_LENGTH 14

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

bool shape_unit(const struct cgroup *cgroup, char ret[NAME_MAX + 1]) {
  /* systemd puts "_" before a name that could clash with a kernel file. */
  const char *name = cgroup->name + (cgroup->name[0] == '_');

  return between(name, "", ".service", ret) ||
         between(name, "", ".scope", ret) || between(name, "", ".slice", ret);
}

void shape_unescape(char *text) {
  char *out = text;

  while (*text) {
    if (text_after(text, "\\x") && strspn(text + 2, TEXT_HEX) >= 2 &&
        !text_after(text, "\\x00")) {
      const char digits[] = {text[2], text[3], '\0'};
      *out++ = (char)strtoul(digits, NULL, 16);
      text += 4;
    } else {
      *out++ = *text++;
    }
  }
  *out = '\0';
}

static bool is_service(const struct cgroup *cgroup, char *id) {
  for (const struct cgroup *up = cgroup->parent; up->parent; up = up->parent)
    if (!text_ends_with(up->name, ".slice"))
      return false;
  return text_ends_with(cgroup->name, ".service") && shape_unit(cgroup, id);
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

static void look_at(const struct cgroup *cgroup, struct shape *shape) {
  char pod[NAME_MAX + 1];

  shape->in_pod = false;
  shape->form = container_form(cgroup, shape->id);
  if (shape->form != SHAPE_NONE)
    shape->in_pod =
        is_pod(cgroup->parent, pod) || strstr(cgroup->name, "kubepods");
  else if (is_pod(cgroup, shape->id))
    shape->form = SHAPE_POD;
  else if (is_machine(cgroup, shape->id))
    shape->form = SHAPE_MACHINE;
  else if (is_job(cgroup, shape->id))
    shape->form = SHAPE_JOB;
  else if (is_service(cgroup, shape->id))
    shape->form = SHAPE_SERVICE;
}

static bool hands_over(const struct cgroup *cgroup, enum shape_form form) {
  return text_after(cgroup->name, "user@") ||
         (form != SHAPE_NONE && form != SHAPE_SERVICE && form != SHAPE_POD);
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
    ret->delegated |= hands_over(up, outer.form);
  }
  /* Their names are the cgroup's own word, so they could be anyone's. */
  if (ret->delegated && (ret->form == SHAPE_MACHINE || ret->form == SHAPE_JOB))
    ret->form = SHAPE_NONE;
}
