// SPDX-License-Identifier: MIT
#include "monitor/snapshot.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

void snapshot_clear(struct snapshot *snapshot) {
  snapshot->values.count = snapshot->names.count = 0;
  snapshot->incomplete = false;
}

void snapshot_done(struct snapshot *snapshot) {
  free(snapshot->values.items);
  free(snapshot->names.items);
  *snapshot = (struct snapshot){0};
}

void snapshot_begin(struct snapshot *snapshot, const char *target,
                    size_t size) {
  if (array_reserve(&snapshot->names, size) < 0) {
    snapshot->incomplete = true;
    return;
  }
  snapshot->current = (uint32_t)snapshot->names.count;
  memcpy(snapshot->names.items + snapshot->current, target, size);
  snapshot->names.count += size;
}

void value_label(const struct value *value, char ret[VALUE_LABEL_SIZE]) {
  memcpy(ret, value->series->label, sizeof(value->series->label));
  if (value->domain != NO_DOMAIN)
    text_append(ret, VALUE_LABEL_SIZE, "-%s%d", value->series->split_by,
                value->domain);
}
