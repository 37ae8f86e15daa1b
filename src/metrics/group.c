// SPDX-License-Identifier: MIT
#include "metrics/group.h"

#include "base/text.h"
#include "metrics/variant.h"

#include <string.h>

static const struct source_kind {
  const char *name, *split_by;
  struct {
    const char *name;
    enum series_type type;
  } series[NR_PRESSURE_SERIES + 1];
} source_kinds[NR_SOURCES] = {
    [SOURCE_COUNTERS] = {NULL, "socket", {{"running", SERIES_PERCENT}}},
    [SOURCE_SCHED] = {"sched",
                      NULL,
                      {{"waiting", SERIES_GAUGE},
                       {"waiting_others", SERIES_GAUGE},
                       {"delaying", SERIES_GAUGE},
                       {"latency_mean", SERIES_GAUGE},
                       {"latency_p99", SERIES_GAUGE}}},
    [SOURCE_RDT] = {"rdt",
                    "domain",
                    {{"bandwidth", SERIES_GAUGE},
                     {"bandwidth_local", SERIES_GAUGE},
                     {"bandwidth_remote", SERIES_GAUGE},
                     {"llc_occupancy", SERIES_BYTES},
                     {"coverage", SERIES_PERCENT}}},
    [SOURCE_PRESSURE] = {"pressure",
                         NULL,
                         {{"cpu_some", SERIES_PERCENT},
                          {"cpu_full", SERIES_PERCENT},
                          {"memory_some", SERIES_PERCENT},
                          {"memory_full", SERIES_PERCENT},
                          {"io_some", SERIES_PERCENT},
                          {"io_full", SERIES_PERCENT},
                          {"throttled", SERIES_PERCENT},
                          {"throttled_seconds", SERIES_GAUGE}}},
    [SOURCE_MEMORY] = {"memory",
                       "node",
                       {{"usage", SERIES_BYTES},
                        {"limit", SERIES_BYTES},
                        {"working_set", SERIES_BYTES},
                        {"resident", SERIES_BYTES},
                        {"swap", SERIES_BYTES},
                        {"major_faults", SERIES_RATE},
                        {"oom_kills", SERIES_RATE}}},
    [SOURCE_IO] = {"io",
                   NULL,
                   {{"read_bytes", SERIES_GAUGE},
                    {"write_bytes", SERIES_GAUGE},
                    {"reads", SERIES_RATE},
                    {"writes", SERIES_RATE}}},
    [SOURCE_REFERENCED] = {"referenced", NULL, {{"bytes", SERIES_BYTES}}},
};

const char *series_type_name(enum series_type type) {
  static const char *const names[] = {
      [SERIES_RATE] = "operations_per_second",
      [SERIES_GAUGE] = "gauge",
      [SERIES_PERCENT] = "percent",
      [SERIES_BYTES] = "bytes",
  };

  return names[type];
}

int group_source_parse(const char *text, enum group_source *ret,
                       struct error *error) {
  char allowed[64] = "";

  for (int s = SOURCE_COUNTERS + 1; s < NR_SOURCES; s++) {
    if (strcmp(text, source_kinds[s].name) == 0) {
      *ret = (enum group_source)s;
      return 0;
    }
    text_list(allowed, sizeof(allowed), source_kinds[s].name);
  }
  return fail(error, EINVAL, "unknown source \"%s\"; allowed: %s", text,
              allowed);
}

static int check_spelling(const char *name, struct error *error) {
  if (!strspn(name, TEXT_LOWER) ||
      !text_is_made_of(name, TEXT_LOWER TEXT_DIGITS "_") ||
      strlen(name) >= GROUP_NAME_SIZE)
    return fail(error, EINVAL,
                "the name \"%s\" must match [a-z][a-z0-9_]* and have at most "
                "%d characters",
                name, GROUP_NAME_SIZE - 1);
  return 0;
}

static int check_allowed(const char *name, struct error *error) {
  if (strcmp(name, "running") == 0)
    return fail(error, EINVAL, "the name \"running\" is reserved");
  if (text_has_word("seconds units min max", " ", name))
    return fail(error, EINVAL, "the name \"%s\" is reserved for formulas",
                name);
  return check_spelling(name, error);
}

bool group_name_is_allowed(const char *name) {
  struct error ignored;

  return check_allowed(name, &ignored) == 0;
}

static int check_name(const struct variant *variant, const char *name,
                      struct error *error) {
  bool taken = false;

  for (size_t i = 0; i < variant->nr_events; i++)
    taken |= strcmp(variant->events[i].name, name) == 0;
  for (size_t i = 0; i < variant->nr_formulas; i++)
    taken |= strcmp(variant->formulas[i].name, name) == 0;
  if (taken)
    return fail(error, EINVAL, "the name \"%s\" is used twice in the group",
                name);
  return check_allowed(name, error);
}

/* Returns its index. Variants share the series that they both name. */
static int need_series(struct group *group, enum series_type type,
                       const char *name, struct error *error) {
  size_t index = 0;

  while (index < group->nr_series &&
         strcmp(group->series[index].name, name) != 0)
    index++;
  if (index == GROUP_MAX_SERIES)
    return fail(error, EINVAL, "a group has at most %d values",
                GROUP_MAX_SERIES - 1);

  struct series *series = &group->series[index];
  if (index < group->nr_series && series->type != type)
    return fail(error, EINVAL, "\"%s\" is a %s in another variant", name,
                series_type_name(series->type));
  series->type = type;
  series->split_by = source_kinds[group->source].split_by;
  text_format(series->name, sizeof(series->name), "%s", name);
  text_format(series->label, sizeof(series->label), "%s-%s", group->name, name);
  group->nr_series += index == group->nr_series;
  return (int)index;
}

int group_new(const char *name, enum group_source source, struct group **ret,
              struct error *error) {
  const struct source_kind *kind = &source_kinds[source];

  int status = check_spelling(name, error);
  if (status < 0)
    return status;
  struct group *group = calloc(1, sizeof(*group));
  if (!group)
    return fail_errno(error, -ENOMEM);
  text_format(group->name, sizeof(group->name), "%s", name);
  group->source = source;
  for (size_t i = 0; kind->series[i].name; i++)
    need_series(group, kind->series[i].type, kind->series[i].name, error);
  *ret = group;
  return 0;
}

void group_free(struct group *group) {
  if (!group)
    return;
  ARRAY_FOREACH (variant, &group->variants)
    variant_free(*variant);
  free(group->variants.items);
  free(group);
}

int group_add_variant(struct group *group, struct variant **ret,
                      struct error *error) {
  if (group->variants.count == GROUP_MAX_VARIANTS)
    return fail(error, EINVAL, "a group has at most %d variants",
                GROUP_MAX_VARIANTS);

  struct variant *variant = calloc(1, sizeof(*variant));
  if (!variant || array_push(&group->variants, variant) < 0) {
    free(variant);
    return fail_errno(error, -ENOMEM);
  }
  variant->series = UINT64_C(1) << SERIES_RUNNING;
  *ret = variant;
  return 0;
}

static struct variant *last_variant(struct group *group, struct error *error) {
  struct variant *variant = NULL;

  if (group->variants.count > 0)
    return group->variants.items[group->variants.count - 1];
  group_add_variant(group, &variant, error);
  return variant;
}

void group_name_event(const char *event, char *name, size_t size) {
  const char *term = strstr(event, ",name="), *ends = "";

  if (!term)
    term = strstr(event, "/name=");
  if (term) {
    event = term + strlen(",name=");
    ends = *event == '\'' ? "'" : ",/";
    event += *event == '\'';
  }
  text_format(name, size, "%.*s", (int)strcspn(event, ends), event);
  for (char *c = name; *c; c++) {
    if (strchr(TEXT_UPPER, *c))
      *c += 'a' - 'A';
    else if (!strchr(TEXT_LOWER TEXT_DIGITS, *c))
      *c = '_';
  }
}

int group_add_event(struct group *group, const char *event, const char *name,
                    bool sent, struct error *error) {
  struct variant *variant = last_variant(group, error);
  char derived[2 * GROUP_NAME_SIZE];

  if (!variant)
    return -ENOMEM;
  if (!*event)
    return fail(error, EINVAL, "the event is empty");
  if (variant->nr_events == GROUP_MAX_EVENTS)
    return fail(error, EINVAL, "a group has at most %d events",
                GROUP_MAX_EVENTS);
  if (!name) {
    group_name_event(event, derived, sizeof(derived));
    name = derived;
  }
  int status = check_name(variant, name, error);
  if (status < 0) {
    if (name == derived)
      text_append(error->text, sizeof(error->text),
                  "; give the event a name of its own");
    return status;
  }
  int series = sent ? need_series(group, SERIES_RATE, name, error) : NOT_SENT;
  if (sent && series < 0)
    return series;

  struct variant_event *added = &variant->events[variant->nr_events];
  added->event = strdup(event);
  if (!added->event)
    return fail_errno(error, -ENOMEM);
  text_format(added->name, sizeof(added->name), "%s", name);
  added->series = series;
  variant->series |= sent ? UINT64_C(1) << series : 0;
  variant->nr_events++;
  return 0;
}

int group_add_any_event(struct group *group, const char *event,
                        const char *called, struct error *error) {
  const struct variant *variant = last_variant(group, error);
  char name[GROUP_NAME_SIZE], numbered[GROUP_NAME_SIZE];

  if (!variant)
    return -ENOMEM;
  group_name_event(called, name, sizeof(name));
  text_format(numbered, sizeof(numbered), "event%zu_%s", variant->nr_events + 1,
              name);
  int status = group_add_event(group, event, name, true, error);
  return status == -EINVAL
             ? group_add_event(group, event, numbered, true, error)
             : status;
}

int group_add_term(struct group *group, const char *name, const char *formula,
                   struct error *error) {
  struct variant *variant = last_variant(group, error);
  int status = variant ? check_name(variant, name, error) : -ENOMEM;

  return status < 0 ? status
                    : variant_add_formula(variant, name, formula, error);
}

int group_add_formula(struct group *group, enum series_type type,
                      const char *name, const char *formula,
                      struct error *error) {
  int status = group_add_term(group, name, formula, error);
  int series = status < 0 ? status : need_series(group, type, name, error);
  if (series < 0)
    return series;

  struct variant *variant = group->variants.items[group->variants.count - 1];
  variant->formulas[variant->nr_formulas - 1].series = series;
  variant->series |= UINT64_C(1) << series;
  return 0;
}
