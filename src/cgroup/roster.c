// SPDX-License-Identifier: MIT
#include "cgroup/roster.h"

#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

strings_t *roster_add(struct roster *roster, const char *name) {
  struct roster_entry entry = {0};

  text_format(entry.name, sizeof(entry.name), "%s", name);
  if (array_push(&roster->entries, entry) < 0)
    return NULL;
  return &roster->entries.items[roster->entries.count - 1].cgroups;
}

int roster_add_entry(struct roster *roster, const struct roster_entry *entry) {
  strings_t *cgroups = roster_add(roster, entry->name);
  int status = cgroups ? 0 : -ENOMEM;

  ARRAY_FOREACH (path, &entry->cgroups)
    if (status == 0)
      status = strings_add(cgroups, *path);
  return status;
}

int roster_add_all(struct roster *roster, const struct roster *more) {
  int status = 0;

  ARRAY_FOREACH (entry, &more->entries)
    if (status == 0)
      status = roster_add_entry(roster, entry);
  return status;
}

const struct roster_entry *roster_find(const struct roster *roster,
                                       const char *name) {
  ARRAY_FOREACH (entry, &roster->entries)
    if (strcmp(entry->name, name) == 0)
      return entry;
  return NULL;
}

static int compare_to_name(const void *name, const void *entry) {
  return strcmp(name, ((const struct roster_entry *)entry)->name);
}

const struct roster_entry *roster_search(const struct roster *roster,
                                         const char *name) {
  return roster->entries.count
             ? bsearch(name, roster->entries.items, roster->entries.count,
                       sizeof(struct roster_entry), compare_to_name)
             : NULL;
}

int roster_paths(const struct roster *roster, strings_t *paths) {
  ARRAY_FOREACH (entry, &roster->entries)
    ARRAY_FOREACH (path, &entry->cgroups)
      if (strings_add(paths, *path) < 0)
        return -ENOMEM;
  return 0;
}

static int compare_entries(const void *a, const void *b) {
  const struct roster_entry *x = a, *y = b;

  return strcmp(x->name, y->name);
}

/* Without memory, two entries of one name stay apart. */
static void join_namesakes(struct roster *roster) {
  size_t kept = 0;

  ARRAY_FOREACH (entry, &roster->entries) {
    struct roster_entry *last = kept ? &roster->entries.items[kept - 1] : NULL;

    if (!last || strcmp(last->name, entry->name) != 0 ||
        array_reserve(&last->cgroups, entry->cgroups.count) < 0) {
      roster->entries.items[kept++] = *entry;
      continue;
    }
    ARRAY_FOREACH (path, &entry->cgroups)
      last->cgroups.items[last->cgroups.count++] = *path;
    free(entry->cgroups.items);
  }
  roster->entries.count = kept;
}

void roster_sort(struct roster *roster) {
  array_sort(&roster->entries, compare_entries);
  join_namesakes(roster);
  ARRAY_FOREACH (entry, &roster->entries) {
    strings_t *cgroups = &entry->cgroups;
    size_t kept = 0;

    strings_sort(cgroups);
    ARRAY_FOREACH (path, cgroups) {
      if (kept && strcmp(*path, cgroups->items[kept - 1]) == 0)
        free(*path);
      else
        cgroups->items[kept++] = *path;
    }
    cgroups->count = kept;
  }
}

void roster_done(struct roster *roster) {
  ARRAY_FOREACH (entry, &roster->entries)
    strings_done(&entry->cgroups);
  free(roster->entries.items);
  *roster = (struct roster){0};
}

static bool is_ascii(const char *text) {
  while (*text && !(*text & 0x80))
    text++;
  return !*text;
}

static void put_escaped(yajl_gen json, const char *path) {
  char escaped[3 * PATH_MAX];
  size_t length = 0;

  for (; *path && length + sizeof("%XX") <= sizeof(escaped); path++)
    length += (size_t)snprintf(escaped + length, sizeof("%XX"),
                               *path & 0x80 || *path == '%' ? "%%%02X" : "%c",
                               (unsigned char)*path);
  yajl_gen_string(json, (const unsigned char *)escaped, length);
}

void roster_put_entry(yajl_gen json, const struct roster_entry *entry) {
  bool all_ascii = true;

  json_put_string(json, "name");
  json_put_string(json, entry->name);
  json_put_string(json, "cgroups");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (path, &entry->cgroups) {
    json_put_string(json, *path);
    all_ascii &= is_ascii(*path);
  }
  yajl_gen_array_close(json);
  if (all_ascii)
    return;

  json_put_string(json, "cgroups_escaped");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (path, &entry->cgroups)
    put_escaped(json, *path);
  yajl_gen_array_close(json);
}

int roster_take_entry(struct roster *roster, yajl_val object) {
  const char *name = json_get_string(object, "name");
  yajl_val escaped = json_get(object, "cgroups_escaped");
  yajl_val paths = escaped ? escaped : json_get(object, "cgroups");

  if (!name)
    return -EINVAL;
  strings_t *cgroups = roster_add(roster, name);
  int status = cgroups ? 0 : -ENOMEM;
  for (size_t i = 0; status == 0 && i < json_length(paths); i++) {
    const char *path = YAJL_GET_STRING(paths->u.array.values[i]);

    status = path ? strings_add(cgroups, path) : -EINVAL;
    if (status == 0 && escaped)
      text_unescape(cgroups->items[i], "%");
  }
  return status;
}

int roster_print_json(const struct roster *roster, FILE *out) {
  yajl_gen json = json_writer(out);
  if (!json)
    return -ENOMEM;

  yajl_gen_map_open(json);
  json_put_string(json, "targets");
  yajl_gen_array_open(json);
  ARRAY_FOREACH (entry, &roster->entries) {
    yajl_gen_map_open(json);
    roster_put_entry(json, entry);
    yajl_gen_map_close(json);
  }
  yajl_gen_array_close(json);
  yajl_gen_map_close(json);
  yajl_gen_free(json);
  return 0;
}
