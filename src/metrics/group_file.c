// SPDX-License-Identifier: MIT
#include "metrics/group_file.h"

#include "base/text.h"
#include "metrics/variant.h"

#include <string.h>

#define FORMULA_KEYS "terms, gauges, percents"

static int check_keys(yajl_val object, const char *allowed,
                      struct error *error) {
  if (!YAJL_IS_OBJECT(object))
    return fail(error, EINVAL, "expected an object with the keys %s", allowed);
  for (size_t i = 0; i < object->u.object.len; i++) {
    const char *key = object->u.object.keys[i];
    yajl_val value = object->u.object.values[i];

    if (!text_has_word(allowed, ", ", key))
      return fail(error, EINVAL, "unknown key \"%s\"; allowed: %s", key,
                  allowed);
    if (json_get(object, key) != value)
      return fail(error, EINVAL, "the key \"%s\" is given twice", key);
    if (text_has_word("name description caveat source event cpu", " ", key) &&
        !YAJL_IS_STRING(value))
      return fail(error, EINVAL, "\"%s\" must be a string", key);
    if (text_has_word("send witness rare smt split extend", " ", key) &&
        !YAJL_IS_TRUE(value) && !YAJL_IS_FALSE(value))
      return fail(error, EINVAL, "\"%s\" must be true or false", key);
    if (text_has_word("groups events variants checks", " ", key) &&
        !YAJL_IS_ARRAY(value))
      return fail(error, EINVAL, "\"%s\" must be an array", key);
    if (text_has_word(FORMULA_KEYS, ", ", key) && !YAJL_IS_OBJECT(value))
      return fail(error, EINVAL, "\"%s\" must be an object of formulas", key);
  }
  return 0;
}

static bool flag(yajl_val object, const char *key, bool absent) {
  yajl_val value = json_get(object, key);

  return value ? YAJL_IS_TRUE(value) : absent;
}

static int add_event(struct group *group, struct variant *variant,
                     yajl_val entry, struct error *error) {
  if (YAJL_IS_STRING(entry))
    return group_add_event(group, entry->u.string, NULL, true, error);

  const char *event = json_get_string(entry, "event");
  int status =
      check_keys(entry, "event, name, send, witness, rare, description", error);
  if (status < 0)
    return status;
  if (!event)
    return fail(error, EINVAL, "\"event\" must be given");
  status = group_add_event(group, event, json_get_string(entry, "name"),
                           flag(entry, "send", true), error);
  if (status < 0)
    return status;

  struct variant_event *added = &variant->events[variant->nr_events - 1];
  added->witness = flag(entry, "witness", false);
  added->rare = flag(entry, "rare", false);
  return 0;
}

static int add_formulas(struct group *group, yajl_val entry, const char *key,
                        struct error *error) {
  enum series_type type =
      strcmp(key, "gauges") == 0 ? SERIES_GAUGE : SERIES_PERCENT;
  yajl_val formulas = json_get(entry, key);

  for (size_t i = 0; formulas && i < formulas->u.object.len; i++) {
    const char *name = formulas->u.object.keys[i];
    const char *formula = YAJL_GET_STRING(formulas->u.object.values[i]);
    int status;

    if (!formula)
      status = fail(error, EINVAL, "the formula must be a string");
    else if (strcmp(key, "terms") == 0)
      status = group_add_term(group, name, formula, error);
    else
      status = group_add_formula(group, type, name, formula, error);
    if (status < 0)
      return fail_in(error, status, "%s \"%s\"", key, name);
  }
  return 0;
}

static int add_checks(struct variant *variant, yajl_val entry,
                      struct error *error) {
  yajl_val checks = json_get(entry, "checks");

  for (size_t i = 0; i < json_length(checks); i++) {
    const char *text = YAJL_GET_STRING(checks->u.array.values[i]);
    int status = text ? variant_add_check(variant, text, error)
                      : fail(error, EINVAL, "it must be a string");

    if (status < 0)
      return fail_in(error, status, "check %zu", i + 1);
  }
  return 0;
}

/* `shared` has what all variants have. It is NULL in a group without any. */
static int add_variant(struct group *group, yajl_val entry, yajl_val shared,
                       struct error *error) {
  static const char *const kinds[] = {"terms", "gauges", "percents"};
  const char *description = json_get_string(entry, "description");
  const char *caveat = json_get_string(entry, "caveat");
  const char *cpu = json_get_string(entry, "cpu");
  yajl_val events = json_get(entry, "events");
  struct variant *variant;

  int status = group_add_variant(group, &variant, error);
  if (status < 0)
    return status;
  if (cpu && variant_set_cpu(variant, cpu, error) < 0)
    return fail_in(error, -EINVAL, "cpu \"%s\"", cpu);
  if (json_get(entry, "smt"))
    variant->smt = flag(entry, "smt", false) ? SMT_ON : SMT_OFF;
  variant->splits = flag(entry, "split", flag(shared, "split", false));
  text_format(variant->description, sizeof(variant->description), "%s",
              shared && description ? description : "");
  text_format(variant->caveat, sizeof(variant->caveat), "%s",
              caveat ? caveat : "");

  if (json_length(events) == 0)
    return fail(error, EINVAL, "a group needs at least one event");
  for (size_t i = 0; i < events->u.array.len; i++) {
    status = add_event(group, variant, events->u.array.values[i], error);
    if (status < 0)
      return fail_in(error, status, "event %zu", i + 1);
  }
  for (size_t i = 0; i < 2 * COUNT_OF(kinds) && status == 0; i++)
    status = add_formulas(group, i < COUNT_OF(kinds) ? entry : shared,
                          kinds[i % COUNT_OF(kinds)], error);
  if (status == 0)
    status = add_checks(variant, entry, error);
  return status < 0 ? status : add_checks(variant, shared, error);
}

static int add_variants(struct group *group, yajl_val entry,
                        struct error *error) {
  yajl_val variants = json_get(entry, "variants");

  if (!variants)
    return add_variant(group, entry, NULL, error);
  for (size_t i = 0; i < variants->u.array.len; i++) {
    yajl_val variant = variants->u.array.values[i];
    int status = check_keys(
        variant,
        "description, caveat, cpu, smt, split, events, checks, " FORMULA_KEYS,
        error);

    if (status == 0)
      status = add_variant(group, variant, entry, error);
    if (status < 0)
      return fail_in(error, status, "variant %zu", i + 1);
  }
  return 0;
}

/* The new variants go before those that the group has. */
static int extend_group(struct catalog *catalog, const char *name,
                        yajl_val entry, struct error *error) {
  struct variant *old[GROUP_MAX_VARIANTS];

  struct group *group = catalog_find(catalog, name, error);
  if (!group)
    return -EINVAL;
  if (group->source != SOURCE_COUNTERS)
    return fail(error, EINVAL, "only a group of events can be extended");

  size_t had = group->variants.count;
  int status = add_variants(group, entry, error);
  size_t added = group->variants.count - had;
  memcpy(old, group->variants.items, had * sizeof(struct variant *));
  memmove(group->variants.items, group->variants.items + had,
          added * sizeof(struct variant *));
  memcpy(group->variants.items + added, old, had * sizeof(struct variant *));
  return status;
}

static const char *keys_of(yajl_val entry) {
  if (json_get(entry, "source"))
    return "name, description, source";
  if (json_get(entry, "variants"))
    return "name, description, extend, split, variants, checks, " FORMULA_KEYS;
  return "name, description, caveat, extend, cpu, smt, split, events, "
         "variants, checks, " FORMULA_KEYS;
}

static int add_entry(struct catalog *catalog, yajl_val entry,
                     struct error *error) {
  const char *name = json_get_string(entry, "name");
  const char *description = json_get_string(entry, "description");
  const char *source_name = json_get_string(entry, "source");
  enum group_source source = SOURCE_COUNTERS;
  struct group *group;

  int status = check_keys(entry, keys_of(entry), error);
  if (status < 0)
    return status;
  if (!name)
    return fail(error, EINVAL, "\"name\" must be given");
  if (flag(entry, "extend", false))
    return extend_group(catalog, name, entry, error);
  if (source_name && group_source_parse(source_name, &source, error) < 0)
    return -EINVAL;

  status = group_new(name, source, &group, error);
  if (status < 0)
    return status;
  text_format(group->description, sizeof(group->description), "%s",
              description ? description : "");
  status = source_name ? 0 : add_variants(group, entry, error);
  if (status < 0) {
    group_free(group);
    return status;
  }
  return catalog_add(catalog, group, error);
}

int group_file_read(struct catalog *catalog, yajl_val file,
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
  if (!groups)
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
