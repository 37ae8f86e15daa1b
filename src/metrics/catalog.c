// SPDX-License-Identifier: MIT
#include "metrics/catalog.h"

#include "base/embed.h"
#include "base/text.h"
#include "metrics/group_file.h"

#include <string.h>

EMBED(built_in_groups, SOURCE_DIR "/plugin-conf/groups.json");

int catalog_add(struct catalog *catalog, struct group *group,
                struct error *error) {
  struct group **twin = NULL;
  int status = 0;

  ARRAY_FOREACH (known, &catalog->groups)
    if (strcmp((*known)->name, group->name) == 0)
      twin = known;

  if (group->source == SOURCE_COUNTERS && group->variants.count == 0) {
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
  status = group_file_read(catalog, file, error);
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

struct group *catalog_find(const struct catalog *catalog, const char *name,
                           struct error *error) {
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
