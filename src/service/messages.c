// SPDX-License-Identifier: MIT
#include "service/messages.h"

#include "base/text.h"

#include <string.h>

static int kind_of(const struct value *value) {
  static const char *const labels[NR_LOADS] = {[LOAD_CPUS] = "os-cpus",
                                               [LOAD_WAITING] = "sched-waiting",
                                               [LOAD_MEMORY] =
                                                   "memory-working_set"};

  for (int i = 0; value->domain == NO_DOMAIN && i < NR_LOADS; i++)
    if (strcmp(value->series->label, labels[i]) == 0)
      return i;
  return -1;
}

int loads_of(const struct snapshot *snapshot, loads_t *loads) {
  const struct value *last = NULL;

  loads->count = 0;
  ARRAY_FOREACH (value, &snapshot->values) {
    int kind = kind_of(value);

    if (kind < 0)
      continue;
    if (!last || last->target != value->target) {
      struct load load = {.values = {NAN, NAN, NAN}};

      text_format(load.target, NAME_SIZE, "%s", value_target(snapshot, value));
      if (array_push(loads, load) < 0)
        return -ENOMEM;
    }
    loads->items[loads->count - 1].values[kind] = value->number;
    last = value;
  }
  return 0;
}

int loads_put(struct channel *channel, const loads_t *loads) {
  return channel_put(channel, MESSAGE_LOADS, loads->items,
                     loads->count * sizeof(struct load));
}

static int compare_loads(const void *a, const void *b) {
  return strcmp(a, b); /* the name comes first */
}

int loads_take(const struct message *message, loads_t *loads) {
  size_t count = message->size / sizeof(struct load);

  loads->count = 0;
  if (array_reserve(loads, count) < 0)
    return -ENOMEM;
  if (count)
    memcpy(loads->items, message->data, count * sizeof(struct load));
  loads->count = count;
  array_sort(loads, compare_loads);
  return 0;
}

const struct load *loads_find(const loads_t *loads, const char *target) {
  return loads->count ? bsearch(target, loads->items, loads->count,
                                sizeof(struct load), compare_loads)
                      : NULL;
}

int targets_put(struct channel *channel, const struct roster *roster) {
  ARRAY(struct iovec) parts = {0};
  int status = 0;

  ARRAY_FOREACH (entry, &roster->entries) {
    /* One without cgroups only awaits its last read. */
    if (!entry->cgroups.count)
      continue;
    if (array_reserve(&parts, entry->cgroups.count + 2) < 0 || !parts.items) {
      status = -ENOMEM;
      break;
    }
    parts.items[parts.count++] = text_part(entry->name);
    ARRAY_FOREACH (path, &entry->cgroups)
      parts.items[parts.count++] = text_part(*path);
    parts.items[parts.count++] = text_part("");
  }
  if (status == 0)
    status =
        channel_put_parts(channel, MESSAGE_TARGETS, parts.items, parts.count);
  free(parts.items);
  return status;
}

int targets_take(const struct message *message, struct roster *ret) {
  size_t offset = 0;

  for (const char *text; (text = message_text(message, &offset));) {
    strings_t *cgroups = roster_add(ret, text);

    if (!cgroups)
      return -ENOMEM;
    while ((text = message_text(message, &offset)) && *text)
      if (strings_add(cgroups, text) < 0)
        return -ENOMEM;
  }
  return 0;
}
