// SPDX-License-Identifier: MIT
#include "run/alerts.h"

#include "base/json_members.h"
#include "base/text.h"

#include <string.h>

static int compare_texts(const void *a, const void *b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

static int copy_labels(yajl_val object, strings_t *ret) {
  for (size_t i = 0; YAJL_IS_OBJECT(object) && i < object->u.object.len; i++) {
    const char *name = object->u.object.keys[i];
    const char *value = YAJL_GET_STRING(object->u.object.values[i]);

    if (value && !text_has_word("alertname alertstate", " ", name) &&
        (strings_add(ret, name) < 0 || strings_add(ret, value) < 0))
      return -ENOMEM;
  }
  if (ret->count)
    qsort(ret->items, ret->count / 2, 2 * sizeof(*ret->items), compare_texts);
  return 0;
}

int alerts_add(struct alerts *alerts, const char *name, yajl_val labels,
               double from, double until) {
  if (alerts->fired.count == MAX_ALERTS)
    return -E2BIG;

  struct alert alert = {.name = strdup(name), .from = from, .until = until};
  if (!alert.name || copy_labels(labels, &alert.labels) < 0 ||
      array_push(&alerts->fired, alert) < 0) {
    free(alert.name);
    strings_done(&alert.labels);
    return -ENOMEM;
  }
  return 0;
}

void alerts_done(struct alerts *alerts) {
  ARRAY_FOREACH (alert, &alerts->fired) {
    free(alert->name);
    strings_done(&alert->labels);
  }
  free(alerts->fired.items);
  memset(&alerts->fired, 0, sizeof(alerts->fired));
}

bool alerts_have(const struct alerts *alerts, const struct alert *alert) {
  ARRAY_FOREACH (other, &alerts->fired)
    if (strcmp(other->name, alert->name) == 0 &&
        strings_equal(&other->labels, &alert->labels))
      return true;
  return false;
}

struct alert_text alert_describe(const struct alert *alert) {
  const strings_t *labels = &alert->labels;
  struct alert_text ret;

  text_format(ret.text, sizeof(ret.text), "%s", alert->name);
  for (size_t i = 0; i < labels->count; i += 2)
    text_append(ret.text, sizeof(ret.text), "%s%s=\"%s\"%s", i ? ", " : "{",
                labels->items[i], labels->items[i + 1],
                i + 2 < labels->count ? "" : "}");
  return ret;
}

void alert_put_json(const struct alert *alert, yajl_gen json) {
  yajl_gen_map_open(json);
  put_string(json, "name", alert->name);
  open_object(json, "labels");
  ARRAY_FOREACH (text, &alert->labels)
    json_put_string(json, *text);
  yajl_gen_map_close(json);
  put_number(json, "from", alert->from);
  put_number(json, "until", alert->until);
  yajl_gen_map_close(json);
}

void alerts_put_json(const struct alerts *alerts, yajl_gen json) {
  if (!*alerts->origin)
    return;
  open_object(json, "prometheus");
  put_string(json, "origin", alerts->origin);
  put_string(json, "problem", alerts->problem.text);
  yajl_gen_map_close(json);
  if (!alerts_are_known(alerts))
    return;
  open_array(json, "alerts");
  ARRAY_FOREACH (alert, &alerts->fired)
    alert_put_json(alert, json);
  yajl_gen_array_close(json);
}

int alerts_from_json(struct alerts *alerts, yajl_val object) {
  yajl_val server = json_get(object, "prometheus");
  yajl_val list = json_get(object, "alerts");
  int status = 0;

  text_format(alerts->origin, sizeof(alerts->origin), "%s",
              member_text(server, "origin"));
  text_format(alerts->problem.text, sizeof(alerts->problem.text), "%s",
              member_text(server, "problem"));
  for (size_t i = 0; status == 0 && i < json_length(list); i++) {
    yajl_val item = list->u.array.values[i];

    status =
        alerts_add(alerts, member_text(item, "name"), json_get(item, "labels"),
                   member_number(item, "from"), member_number(item, "until"));
  }
  return status;
}
