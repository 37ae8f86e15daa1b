// SPDX-License-Identifier: MIT
#include "metrics/group.h"

#include "base/array.h"
#include "base/text.h"
#include "metrics/formula.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *series_type_name(enum series_type type) {
  static const char *const names[] = {
      [SERIES_RATE] = "operations_per_second",
      [SERIES_GAUGE] = "gauge",
      [SERIES_PERCENT] = "percent",
      [SERIES_BYTES] = "bytes",
  };

  return names[type];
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

static int check_value_name(const struct group *group, const char *name,
                            struct error *error) {
  bool taken = false;

  if (strcmp(name, "running") == 0)
    return fail(error, EINVAL, "the name \"running\" is reserved");
  for (size_t i = 0; i < group->nr_events; i++)
    taken |= strcmp(group->events[i].name, name) == 0;
  for (size_t i = 0; i < group->nr_series; i++)
    taken |= strcmp(group->series[i].name, name) == 0;
  if (taken)
    return fail(error, EINVAL, "the name \"%s\" is used twice in the group",
                name);
  if (group->nr_series == GROUP_MAX_SERIES)
    return fail(error, EINVAL, "a group has at most %d values",
                GROUP_MAX_SERIES - 1);
  return check_spelling(name, error);
}

static struct series *add_series(struct group *group, enum series_type type,
                                 const char *name) {
  struct series *series = &group->series[group->nr_series++];

  series->type = type;
  text_format(series->name, sizeof(series->name), "%s", name);
  text_format(series->label, sizeof(series->label), "%s-%s", group->name, name);
  return series;
}

int group_new(const char *name, enum group_source source, struct group **ret,
              struct error *error) {
  int status = check_spelling(name, error);
  if (status < 0)
    return status;

  struct group *group = calloc(1, sizeof(*group));
  if (!group)
    return fail_errno(error, -ENOMEM);
  text_format(group->name, sizeof(group->name), "%s", name);
  group->source = source;
  if (source == SOURCE_RDT) {
    add_series(group, SERIES_GAUGE, "bandwidth");
    add_series(group, SERIES_GAUGE, "bandwidth_local");
    add_series(group, SERIES_GAUGE, "bandwidth_remote");
    add_series(group, SERIES_BYTES, "llc_occupancy");
    add_series(group, SERIES_PERCENT, "coverage");
  } else {
    add_series(group, SERIES_PERCENT, "running");
  }
  *ret = group;
  return 0;
}

void group_free(struct group *group) {
  if (!group)
    return;
  for (size_t i = 0; i < group->nr_events; i++)
    free(group->events[i].event);
  for (size_t i = 0; i < group->nr_series; i++)
    free(group->series[i].formula);
  free(group);
}

static void name_after_event(const char *event, char *name, size_t size) {
  text_format(name, size, "%s", event);
  for (char *c = name; *c; c++) {
    if (strchr(TEXT_UPPER, *c))
      *c += 'a' - 'A';
    else if (!strchr(TEXT_LOWER TEXT_DIGITS, *c))
      *c = '_';
  }
}

int group_add_event(struct group *group, const char *event, const char *name,
                    bool sent, struct error *error) {
  char derived[2 * GROUP_NAME_SIZE];

  if (!*event)
    return fail(error, EINVAL, "the event is empty");
  if (group->nr_events == GROUP_MAX_EVENTS)
    return fail(error, EINVAL, "a group has at most %d events",
                GROUP_MAX_EVENTS);
  if (!name) {
    name_after_event(event, derived, sizeof(derived));
    name = derived;
  }
  if (text_has_word("seconds min max", " ", name))
    return fail(error, EINVAL, "the name \"%s\" is reserved for formulas",
                name);
  int status = check_value_name(group, name, error);
  if (status < 0) {
    if (name == derived)
      text_append(error->text, sizeof(error->text),
                  "; give the event a name of its own");
    return status;
  }

  struct group_event *added = &group->events[group->nr_events];
  added->event = strdup(event);
  if (!added->event)
    return fail_errno(error, -ENOMEM);
  text_format(added->name, sizeof(added->name), "%s", name);
  if (sent)
    add_series(group, SERIES_RATE, name)->event = group->nr_events;
  group->nr_events++;
  return 0;
}

int group_add_formula(struct group *group, enum series_type type,
                      const char *name, const char *formula,
                      struct error *error) {
  const char *names[GROUP_MAX_EVENTS + 1];
  struct formula *parsed;

  int status = check_value_name(group, name, error);
  if (status < 0)
    return status;
  for (size_t i = 0; i < group->nr_events; i++)
    names[i] = group->events[i].name;
  names[group->nr_events] = "seconds";

  status = formula_parse(formula, names, group->nr_events + 1, &parsed, error);
  if (status < 0)
    return fail_in(error, status, "formula \"%.200s\"", formula);
  add_series(group, type, name)->formula = parsed;
  return 0;
}

void group_evaluate(const struct group *group, const double *counts,
                    double seconds, double ret[GROUP_MAX_SERIES]) {
  double variables[GROUP_MAX_EVENTS + 1];

  memcpy(variables, counts, group->nr_events * sizeof(*counts));
  variables[group->nr_events] = seconds;
  for (size_t i = 0; i < group->nr_series; i++) {
    const struct series *series = &group->series[i];

    if (series->formula)
      ret[i] = formula_evaluate(series->formula, variables);
    else if (series->type == SERIES_RATE)
      ret[i] = counts[series->event] / seconds;
    else
      ret[i] = NAN;
  }
}
