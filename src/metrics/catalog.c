// SPDX-License-Identifier: MIT
#include "metrics/catalog.h"

#include "base/embed.h"
#include "base/text.h"

#include <string.h>

EMBED(built_in_groups, SOURCE_DIR "/plugin-conf/groups.json");

static int check_keys(yajl_val object, const char *allowed,
                      struct error *error) {
  if (!YAJL_IS_OBJECT(object))
    return fail(error, EINVAL, "expected an object with the keys %s", allowed);
  for (size_t i = 0; i < object->u.object.len; i++) {
    const char *key = object->u.object.keys[i];
    if (!text_has_word(allowed, ", ", key))
      return fail(error, EINVAL, "unknown key \"%s\"; allowed: %s", key,
                  allowed);
    if (json_get(object, key) != object->u.object.values[i])
      return fail(error, EINVAL, "the key \"%s\" is given twice", key);
  }
  return 0;
}

static int add_event(struct group *group, yajl_val entry, struct error *error) {
  if (YAJL_IS_STRING(entry))
    return group_add_event(group, entry->u.string, NULL, true, error);

  int status = check_keys(entry, "event, name, send", error);
  if (status < 0)
    return status;

  const char *event = json_get_string(entry, "event");
  yajl_val name = json_get(entry, "name"), send = json_get(entry, "send");
  if (!event || (name && !YAJL_IS_STRING(name)))
    return fail(error, EINVAL, "\"event\" and \"name\" must be strings");
  if (send && !YAJL_IS_TRUE(send) && !YAJL_IS_FALSE(send))
    return fail(error, EINVAL, "\"send\" must be true or false");
  return group_add_event(group, event, YAJL_GET_STRING(name),
                         !YAJL_IS_FALSE(send), error);
}

static int add_formulas(struct group *group, yajl_val entry, const char *key,
                        enum series_type type, struct error *error) {
  yajl_val formulas = json_get(entry, key);

  if (!formulas)
    return 0;
  if (!YAJL_IS_OBJECT(formulas))
    return fail(error, EINVAL, "\"%s\" must be an object of formulas", key);
  for (size_t i = 0; i < formulas->u.object.len; i++) {
    const char *name = formulas->u.object.keys[i];
    const char *formula = YAJL_GET_STRING(formulas->u.object.values[i]);
    int status = formula ? group_add_formula(group, type, name, formula, error)
                         : fail(error, EINVAL, "the formula must be a string");
    if (status < 0)
      return fail_in(error, status, "%s \"%s\"", key, name);
  }
  return 0;
}

static int fill_group(struct group *group, yajl_val entry,
                      struct error *error) {
  yajl_val events = json_get(entry, "events");

  if (events && !YAJL_IS_ARRAY(events))
    return fail(error, EINVAL, "\"events\" must be an array");
  for (size_t i = 0; events && i < events->u.array.len; i++) {
    int status = add_event(group, events->u.array.values[i], error);
    if (status < 0)
      return fail_in(error, status, "event %zu", i + 1);
  }
  int status = add_formulas(group, entry, "gauges", SERIES_GAUGE, error);
  return status < 0
             ? status
             : add_formulas(group, entry, "percents", SERIES_PERCENT, error);
}

static int add_entry(struct catalog *catalog, yajl_val entry,
                     struct error *error) {
  const char *name = json_get_string(entry, "name");
  const char *description = json_get_string(entry, "description");
  const char *source = json_get_string(entry, "source");
  struct group *group;

  int status =
      check_keys(entry,
                 source ? "name, description, source"
                        : "name, description, events, gauges, percents",
                 error);
  if (status < 0)
    return status;
  if (!name)
    return fail(error, EINVAL, "\"name\" must be given, as a string");
  if (source && strcmp(source, "rdt") != 0)
    return fail(error, EINVAL, "unknown source \"%s\"; allowed: rdt", source);

  status =
      group_new(name, source ? SOURCE_RDT : SOURCE_COUNTERS, &group, error);
  if (status < 0)
    return status;
  text_format(group->description, sizeof(group->description), "%s",
              description ? description : "");
  status = fill_group(group, entry, error);
  if (status < 0) {
    group_free(group);
    return status;
  }
  return catalog_add(catalog, group, error);
}

int catalog_add_json(struct catalog *catalog, yajl_val file,
                     struct error *error) {
  yajl_val version = json_get(file, "version");
  yajl_val groups = json_get(file, "groups");

  if (version && !(YAJL_IS_INTEGER(version) &&
                   YAJL_GET_INTEGER(version) == GROUP_FILE_VERSION))
    return fail(error, EINVAL, "this cgperf reads only \"version\": %d",
                GROUP_FILE_VERSION);
  int status = check_keys(file, "version, groups", error);
  if (status < 0)
    return status;
  if (!YAJL_IS_ARRAY(groups))
    return fail(error, EINVAL, "\"groups\" must be given, as an array");

  for (size_t i = 0; i < groups->u.array.len; i++) {
    yajl_val entry = groups->u.array.values[i];
    const char *name = json_get_string(entry, "name");

    status = add_entry(catalog, entry, error);
    if (status < 0)
      return name ? fail_in(error, status, "group \"%s\"", name)
                  : fail_in(error, status, "group %zu", i + 1);
  }
  return 0;
}

int catalog_add(struct catalog *catalog, struct group *group,
                struct error *error) {
  struct group **twin = NULL;
  int status = 0;

  ARRAY_FOREACH (known, &catalog->groups)
    if (strcmp((*known)->name, group->name) == 0)
      twin = known;

  if (group->source == SOURCE_COUNTERS && group->nr_events == 0) {
    status = fail(error, EINVAL, "a group needs at least one event");
  } else if (twin && !(*twin)->built_in) {
    status = fail(error, EINVAL, "a group of this name is already defined");
  } else if (twin) {
    group_free(*twin);
    *twin = group;
  } else if (catalog->groups.count == CATALOG_MAX_GROUPS) {
    status = fail(error, EINVAL, "more than %d groups", CATALOG_MAX_GROUPS);
  } else if (array_push(&catalog->groups, group) < 0) {
    status = fail_errno(error, -ENOMEM);
  }
  if (status < 0)
    group_free(group);
  return status;
}

int catalog_init(struct catalog *catalog, struct error *error) {
  yajl_val file;

  *catalog = (struct catalog){0};
  int status = json_parse(built_in_groups, &file, error);
  if (status < 0)
    return status;
  status = catalog_add_json(catalog, file, error);
  yajl_tree_free(file);
  ARRAY_FOREACH (group, &catalog->groups)
    (*group)->built_in = true;
  return status;
}

void catalog_done(struct catalog *catalog) {
  ARRAY_FOREACH (group, &catalog->groups)
    group_free(*group);
  free(catalog->groups.items);
  *catalog = (struct catalog){0};
}

const struct group *catalog_find(const struct catalog *catalog,
                                 const char *name, struct error *error) {
  struct guess guess = {.word = name};
  char known[512] = "";

  ARRAY_FOREACH (group, &catalog->groups) {
    if (strcmp((*group)->name, name) == 0)
      return *group;
    guess_consider(&guess, (*group)->name);
    text_list(known, sizeof(known), (*group)->name);
  }
  fail(error, EINVAL, "unknown group \"%s\"%s; defined so far: %s", name,
       guess_hint(&guess), known);
  return NULL;
}
