// SPDX-License-Identifier: MIT
#include "metrics/cadvisor.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define EVENT_SIZE 256

/* "core" or "uncore". */
struct section {
  const char *key, *group_prefix;
  bool uncore;
  yajl_val custom_events;
};

/* As Go reads JSON: case is ignored, the last key wins, and null is absent. */
static yajl_val field(yajl_val object, const char *key) {
  for (size_t i = YAJL_IS_OBJECT(object) ? object->u.object.len : 0; i-- > 0;) {
    yajl_val value = object->u.object.values[i];

    if (strcasecmp(object->u.object.keys[i], key) == 0)
      return YAJL_IS_NULL(value) ? NULL : value;
  }
  return NULL;
}

static const char *name_of(yajl_val custom) {
  yajl_val name = field(custom, "name");

  return YAJL_GET_STRING(name);
}

/* Appends a custom event's definition as perf's terms. */
static int spell_config(yajl_val custom, char *event, struct error *error) {
  static const char *const keys[] = {"config", ",config1", ",config2"};
  yajl_val config = field(custom, "config");
  size_t count = json_length(config);

  if (count == 0 || count > COUNT_OF(keys))
    return fail(error, EINVAL, "\"config\" must be an array of 1 to 3 strings");
  for (size_t i = 0; i < count; i++) {
    const char *text = YAJL_GET_STRING(config->u.array.values[i]);
    uint64_t number;

    if (!text || text_to_literal(text, &number) < 0)
      return fail(error, EINVAL,
                  "\"config\" takes numbers in quotes, such as \"0x5300c0\"");
    text_append(event, EVENT_SIZE, "%s=0x%" PRIx64, keys[i], number);
  }
  return 0;
}

static int spell_custom(const struct section *section, yajl_val custom,
                        char *event, struct error *error) {
  const char *name = name_of(custom);
  yajl_val type = field(custom, "type");

  if (!name)
    return fail(error, EINVAL, "\"name\" must be given, as a string");
  if (strlen(name) > EVENT_SIZE / 2)
    return fail(error, EINVAL, "\"name\" has over %d characters",
                EVENT_SIZE / 2);
  if (type && (!YAJL_IS_INTEGER(type) || YAJL_GET_INTEGER(type) < 0 ||
               YAJL_GET_INTEGER(type) > UINT32_MAX))
    return fail(error, EINVAL, "\"type\" must be a whole number");

  long long number = type ? YAJL_GET_INTEGER(type) : 0;
  if (section->uncore && number == 0)
    text_format(event, EVENT_SIZE, "%.*s/", (int)strcspn(name, "/"), name);
  else
    text_format(event, EVENT_SIZE, "%lld/", number);
  int status = spell_config(custom, event, error);
  text_append(event, EVENT_SIZE, "/");
  return status;
}

/* From cAdvisor's name of an event to ours. */
static int spell(const struct section *section, const char *name, char *event,
                 struct error *error) {
  yajl_val list = section->custom_events, defined = NULL;

  for (size_t i = 0; YAJL_IS_ARRAY(list) && i < list->u.array.len; i++) {
    yajl_val custom = list->u.array.values[i];
    const char *its_name = name_of(custom);

    if (its_name && strcmp(its_name, name) == 0)
      defined = custom;
  }
  if (defined)
    return spell_custom(section, defined, event, error);

  bool open_ended =
      strchr(name, '/') && strchr(name, '/') == strrchr(name, '/');
  if (!text_format(event, EVENT_SIZE, "%s%s", name, open_ended ? "/" : ""))
    return fail(error, EINVAL, "the name is too long");
  return 0;
}

static int add_event(struct group *group, const struct section *section,
                     yajl_val entry, struct error *error) {
  const char *name = YAJL_GET_STRING(entry);
  char event[EVENT_SIZE];

  if (!name)
    return fail(error, EINVAL, "expected a name, or an array of names");
  int status = spell(section, name, event, error);
  return status < 0 ? status : group_add_any_event(group, event, name, error);
}

static int add_group(struct catalog *catalog, const struct section *section,
                     yajl_val entry, const char *name, struct error *error) {
  size_t count = YAJL_IS_ARRAY(entry) ? entry->u.array.len : 1;
  struct group *group;

  int status = group_new(name, SOURCE_COUNTERS, &group, error);
  if (status < 0)
    return status;
  for (size_t i = 0; i < count && status == 0; i++)
    status = add_event(group, section,
                       YAJL_IS_ARRAY(entry) ? entry->u.array.values[i] : entry,
                       error);
  if (status < 0) {
    group_free(group);
    return status;
  }
  return catalog_add(catalog, group, error);
}

static int read_section(struct catalog *catalog, yajl_val file,
                        struct section section, strings_t *names,
                        struct error *error) {
  yajl_val object = field(file, section.key), events = field(object, "events");
  char text[EVENT_SIZE];
  int status = 0;

  section.custom_events = field(object, "custom_events");
  if ((object && !YAJL_IS_OBJECT(object)) ||
      (events && !YAJL_IS_ARRAY(events)) ||
      (section.custom_events && !YAJL_IS_ARRAY(section.custom_events)))
    return fail(error, EINVAL,
                "\"%s\" must be an object with the arrays \"events\" and "
                "\"custom_events\"",
                section.key);
  for (size_t i = 0; i < json_length(section.custom_events); i++) {
    status = spell_custom(&section, section.custom_events->u.array.values[i],
                          text, error);
    if (status < 0)
      return fail_in(error, status, "%s: custom event %zu", section.key, i + 1);
  }
  for (size_t i = 0; i < json_length(events); i++) {
    text_format(text, sizeof(text), "%s_%zu", section.group_prefix, i + 1);
    status =
        add_group(catalog, &section, events->u.array.values[i], text, error);
    if (status == 0 && strings_add(names, text) < 0)
      status = fail_errno(error, -ENOMEM);
    if (status < 0)
      return fail_in(error, status, "%s: event %zu", section.key, i + 1);
  }
  return 0;
}

int cadvisor_read(struct catalog *catalog, yajl_val file, strings_t *names,
                  struct error *error) {
  static const struct section sections[] = {
      {.key = "core", .group_prefix = "cadvisor"},
      {.key = "uncore", .group_prefix = "cadvisor_uncore", .uncore = true},
  };
  int status = 0;

  if (!YAJL_IS_OBJECT(file))
    return fail(error, EINVAL,
                "expected an object, such as {\"core\": {\"events\": [...]}}");
  for (size_t i = 0; i < COUNT_OF(sections) && status == 0; i++)
    status = read_section(catalog, file, sections[i], names, error);
  return status;
}
