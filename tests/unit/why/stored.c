// SPDX-License-Identifier: MIT
#include "unit/why/stored.h"

#include "base/json_members.h"
#include "base/text.h"

#include <sys/param.h>

static void take(yajl_val from, const struct evidence_field *fields, void *to) {
  for (const struct evidence_field *field = fields; field->name; field++) {
    void *member = (char *)to + field->offset;

    if (field->type == FIELD_TEXT)
      text_format(member, EVIDENCE_TEXT_SIZE, "%s",
                  member_text(from, field->name));
    else if (field->type == FIELD_FLAG)
      *(bool *)member = member_is_true(from, field->name);
    else if (isfinite(member_number(from, field->name)))
      *(double *)member = member_number(from, field->name);
  }
}

static size_t take_all(yajl_val array, const struct evidence_field *fields,
                       void *items, size_t item_size, size_t most) {
  size_t count = MIN(json_length(array), most);

  for (size_t i = 0; i < count; i++)
    take(array->u.array.values[i], fields, (char *)items + i * item_size);
  return count;
}

#define TAKE_ALL(array, fields, items)                                         \
  take_all(array, fields, items, sizeof(*(items)), COUNT_OF(items))

struct evidence *evidence_of_json(yajl_val object) {
  struct evidence *evidence = evidence_new();
  yajl_val earlier = json_get(object, "earlier");

  if (!evidence)
    abort();
  take(object, evidence_fields, evidence);
  for (size_t i = 0; i < NR_ACTIVITIES; i++) {
    yajl_val from = json_get(json_get(object, "activities"), activity_names[i]);
    struct activity_total *total = &evidence->activities[i];

    take(from, activity_fields, total);
    total->nr_places =
        TAKE_ALL(json_get(from, "places"), place_fields, total->places);
  }
  evidence->nr_neighbours = TAKE_ALL(json_get(object, "neighbours"),
                                     neighbour_fields, evidence->neighbours);
  evidence->nr_earlier = TAKE_ALL(earlier, earlier_fields, evidence->earlier);
  for (size_t i = 0; i < evidence->nr_earlier; i++) {
    yajl_val shares = json_get(earlier->u.array.values[i], "shares");

    for (size_t j = 0; j < MIN(json_length(shares), MAX_PLACES); j++)
      if (YAJL_IS_DOUBLE(shares->u.array.values[j]))
        evidence->earlier[i].shares[j] = shares->u.array.values[j]->u.number.d;
  }
  return evidence;
}
