// SPDX-License-Identifier: MIT
#include "cgroup/template.h"

#include "base/array.h"
#include "base/text.h"

#include <string.h>
#include <sys/param.h>

static const struct field {
  const char *placeholder;
  size_t offset; /* of its text in struct identity */
} fields[] = {
    {"%{name}", offsetof(struct identity, name)},
    {"%{unit}", offsetof(struct identity, unit)},
    {"%{container}", offsetof(struct identity, metadata.container)},
    {"%{image}", offsetof(struct identity, metadata.image)},
    {"%{namespace}", offsetof(struct identity, metadata.namespace)},
    {"%{pod}", offsetof(struct identity, metadata.pod)},
    {"%{workload}", offsetof(struct identity, workload)},
};

static const struct field *field_at(const char *text) {
  for (size_t i = 0; i < COUNT_OF(fields); i++)
    if (text_after(text, fields[i].placeholder))
      return &fields[i];
  return NULL;
}

/* 1 to 9, or 0 if the text does not begin with %{1} to %{9}. */
static size_t wildcard_at(const char *text) {
  return text_after(text, "%{") && text[2] >= '1' && text[2] <= '9' &&
                 text[3] == '}'
             ? (size_t)(text[2] - '0')
             : 0;
}

static int unknown_placeholder(const char *at, struct error *error) {
  char known[256] = "%{base}, %{1} to %{9}";

  for (size_t i = 0; i < COUNT_OF(fields); i++)
    text_list(known, sizeof(known), fields[i].placeholder);
  return fail(error, EINVAL, "unknown placeholder \"%.*s\"; allowed: %s",
              (int)strcspn(at, "}") + 1, at, known);
}

int template_check(const char *template, struct template_needs *ret,
                   struct error *error) {
  struct template_needs needs = {0};

  if (!*template || strlen(template) >= NAME_SIZE)
    return fail(error, EINVAL, "a name has 1 to %d characters", NAME_SIZE - 1);
  for (const char *at = template; *at; at++) {
    if (strchr(NAME_CHARACTERS, *at))
      continue;
    if (*at != '%')
      return fail(error, EINVAL,
                  "a name may have only A-Z, a-z, 0-9, \"_\", \"-\" and "
                  "placeholders");
    if (field_at(at))
      needs.identity = true;
    else if (wildcard_at(at))
      needs.wildcards = MAX(needs.wildcards, wildcard_at(at));
    else if (!text_after(at, "%{base}"))
      return unknown_placeholder(at, error);
    at += strcspn(at, "}");
  }
  *ret = needs;
  return 0;
}

bool template_expand(const char *template, const char *path,
                     const struct captures *captures,
                     const struct identity *identity, char ret[NAME_SIZE]) {
  char text[2 * PATH_MAX];

  text[0] = '\0';
  for (const char *at = template; *at;) {
    const struct field *field = field_at(at);
    size_t wildcard = wildcard_at(at), length = strcspn(at, "%");
    const char *piece = at;

    if (wildcard > captures->count)
      return false;
    at += length ? length : strcspn(at, "}") + 1;
    if (wildcard) {
      piece = captures->piece[wildcard - 1].start;
      length = captures->piece[wildcard - 1].length;
    } else if (!length) {
      piece = field ? (const char *)identity + field->offset
                    : strrchr(path, '/') + 1;
      length = strlen(piece);
    }
    if (!length || !text_append(text, sizeof(text), "%.*s", (int)length, piece))
      return false;
  }
  name_clean(text, ret);
  return true;
}
