// SPDX-License-Identifier: MIT
#include "cgroup/name.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define HASH_LENGTH (sizeof("-01234567") - 1)

/* FNV-1a. Series on disk are named after it: it must never change. */
static uint32_t hash(const char *text) {
  uint32_t sum = 0x811c9dc5;

  for (; *text; text++)
    sum = (sum ^ (unsigned char)*text) * 0x01000193;
  return sum;
}

/* `original` is what to hash, or NULL for no hash. */
static void build(const char *text, const char *original, char ret[NAME_SIZE]) {
  text_format(ret, original ? NAME_SIZE - HASH_LENGTH : NAME_SIZE, "%s", text);
  for (char *c = ret; *c; c++)
    if (!strchr(NAME_CHARACTERS, *c))
      *c = '_';
  if (original)
    text_append(ret, NAME_SIZE, "-%08" PRIx32, hash(original));
}

static bool fits(const char *text, const char *characters) {
  return text_is_made_of(text, characters) && strlen(text) < NAME_SIZE;
}

bool name_is_reserved(const char *name) {
  return *name == '_' &&
         text_has_word(NAME_SELF " " NAME_HOST " " NAME_OTHER, " ", name);
}

void name_clean_decoded(const char *text, const char *original,
                        char ret[NAME_SIZE]) {
  bool usable = fits(original, NAME_CHARACTERS) && !name_is_reserved(original);

  build(text, usable ? NULL : original, ret);
}

void name_clean(const char *text, char ret[NAME_SIZE]) {
  name_clean_decoded(text, text, ret);
}

/* Whether a cgroup of some kind, or the root, could have this name. */
static bool is_taken(const char *name) {
  char prefix[16];
  size_t length = strcspn(name, "-");

  text_format(prefix, sizeof(prefix), "%.*s", (int)length, name);
  return strcmp(name, "root") == 0 ||
         (name[length] &&
          text_has_word(
              "service docker podman containerd crio k8s pod vm slurm", " ",
              prefix));
}

void name_from_path(const char *path, char ret[NAME_SIZE]) {
  const char *text = path[1] ? path + 1 : "root";

  /* Every "_" in a name without a hash stands for a "/". */
  bool usable = !path[1] || (fits(text, NAME_CHARACTERS "/") &&
                             !strchr(text, '_') && !is_taken(text));
  build(text, usable ? NULL : path, ret);
}
