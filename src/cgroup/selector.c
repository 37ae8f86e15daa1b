// SPDX-License-Identifier: MIT
#include "cgroup/selector.h"

#include "base/text.h"

#include <string.h>

int selector_parse(const char *text, struct selector *ret,
                   struct error *error) {
  char as_path[NAME_MAX + 2];

  ret->is_name = *text && !strchr(text, '/');
  if (!ret->is_name)
    return pattern_parse(text, &ret->pattern, error);
  if (strchr(TEXT_SPACE, *text) || strchr(TEXT_SPACE, text[strlen(text) - 1]))
    return fail(error, EINVAL, "the name begins or ends with a space");
  if (!text_format(as_path, sizeof(as_path), "/%s", text))
    return fail(error, EINVAL, "a name has at most %d bytes", NAME_MAX);
  return pattern_parse(as_path, &ret->pattern, error);
}

int selector_of_path(const char *path, struct selector *ret) {
  *ret = (struct selector){.pattern = pattern_literal(path)};
  return ret->pattern ? 0 : -ENOMEM;
}

void selector_done(struct selector *selector) {
  free(selector->pattern);
  selector->pattern = NULL;
}

const char *selector_text(const struct selector *selector) {
  return pattern_text(selector->pattern) + selector->is_name;
}

bool selector_fits_name(const struct selector *selector, const char *name) {
  char as_path[NAME_MAX + 2];
  struct captures ignored;

  return *name && text_format(as_path, sizeof(as_path), "/%s", name) &&
         pattern_match(selector->pattern, as_path, &ignored);
}

/*
 * As for systemctl, ".service" may be left out. A template's name also stands
 * for its instances: on Debian, postgresql.service has no cgroup, and the
 * server runs in postgresql@15-main.service.
 */
static bool fits_unit(const struct selector *selector, char *unit) {
  char *type = strrchr(unit, '.'), *instance = strchr(unit, '@');
  char template[NAME_MAX + 1];

  if (selector_fits_name(selector, unit))
    return true;
  if (!type || strcmp(type, ".service") != 0)
    return false;
  *type = '\0';
  if (selector_fits_name(selector, unit))
    return true;
  if (!instance)
    return false;

  static const char *const endings[] = {"", ".service", "@", "@.service"};
  for (size_t i = 0; i < COUNT_OF(endings); i++)
    if (text_format(template, sizeof(template), "%.*s%s",
                    (int)(instance - unit), unit, endings[i]) &&
        selector_fits_name(selector, template))
      return true;
  return false;
}

bool selector_matches(const struct selector *selector, const char *path,
                      const struct identity *identity, struct captures *ret) {
  char unit[NAME_MAX + 1];

  if (!selector->is_name)
    return pattern_match(selector->pattern, path, ret);

  ret->count = 0;
  if (identity->kind && selector_fits_name(selector, identity->name))
    return true;
  /* A user or a container could give its containers the names of the host's. */
  if (identity->kind == KIND_CONTAINER && !identity->delegated &&
      (selector_fits_name(selector, identity->metadata.container) ||
       (strlen(selector_text(selector)) >= SHORT_ID_LENGTH &&
        text_after(identity->id, selector_text(selector)))))
    return true;
  return identity->unit_of_host &&
         text_format(unit, sizeof(unit), "%s", identity->unit_of_host) &&
         fits_unit(selector, unit);
}
