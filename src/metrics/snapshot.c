// SPDX-License-Identifier: MIT
#include "metrics/snapshot.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

void snapshot_clear(struct snapshot *snapshot) {
  snapshot->values.count = snapshot->waits.count = snapshot->names.count = 0;
  snapshot->incomplete = false;
}

void snapshot_done(struct snapshot *snapshot) {
  free(snapshot->values.items);
  free(snapshot->waits.items);
  free(snapshot->names.items);
  *snapshot = (struct snapshot){0};
}

/* Once memory has run out nothing more is added, so any offset will do. */
static uint32_t keep_name(struct snapshot *snapshot, const char *name,
                          size_t size) {
  size_t offset = snapshot->names.count;

  if (array_reserve(&snapshot->names, size) < 0) {
    snapshot->incomplete = true;
    return snapshot->current;
  }
  memcpy(snapshot->names.items + offset, name, size);
  snapshot->names.count += size;
  return (uint32_t)offset;
}

void snapshot_begin(struct snapshot *snapshot, const char *target,
                    size_t size) {
  snapshot->current = keep_name(snapshot, target, size);
}

uint32_t snapshot_add_name(struct snapshot *snapshot, const char *name) {
  return keep_name(snapshot, name, strlen(name) + 1);
}

void snapshot_add_waits(struct snapshot *snapshot,
                        const struct wait_summary *summary) {
  if (!snapshot->incomplete && array_push(&snapshot->waits, *summary) < 0)
    snapshot->incomplete = true;
}

const struct wait_summary *snapshot_waits_of(const struct snapshot *snapshot,
                                             const char *target) {
  ARRAY_FOREACH (summary, &snapshot->waits)
    if (strcmp(snapshot_name(snapshot, summary->target), target) == 0)
      return summary;
  return NULL;
}

double snapshot_value(const struct snapshot *snapshot, const char *target,
                      const char *label) {
  ARRAY_FOREACH (value, &snapshot->values)
    if (value->domain == NO_DOMAIN &&
        strcmp(value->series->label, label) == 0 &&
        strcmp(value_target(snapshot, value), target) == 0)
      return value->number;
  return NAN;
}

void value_label(const struct value *value, char ret[VALUE_LABEL_SIZE]) {
  memcpy(ret, value->series->label, sizeof(value->series->label));
  if (value->domain != NO_DOMAIN)
    text_append(ret, VALUE_LABEL_SIZE, "-%s%d", value->series->split_by,
                value->domain);
}
