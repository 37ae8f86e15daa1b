// SPDX-License-Identifier: MIT
#include "monitor/settings.h"

#include "base/text.h"
#include "metrics/cadvisor.h"
#include "metrics/group_file.h"
#include "rdt/rdt.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

/*
 * Stands in a Collect for a CadvisorFile without events. Without it the list
 * would be empty, and the default groups would be collected.
 */
#define NO_GROUP ""

int settings_init(struct settings *settings, struct error *error) {
  *settings = (struct settings){.engine = ENGINE_AUTO,
                                .host_root = "/",
                                .max_targets = DEFAULT_MAX_TARGETS,
                                .max_rmids = RDT_DEFAULT_BUDGET};
  return catalog_init(&settings->catalog, error);
}

void settings_drop_blocks(struct settings *settings) {
  ARRAY_FOREACH (block, &settings->blocks) {
    block_done(*block);
    free(*block);
  }
  settings->blocks.count = settings->nr_groups = 0;
}

void settings_done(struct settings *settings) {
  settings_drop_blocks(settings);
  free(settings->blocks.items);
  strings_done(&settings->collect);
  strings_done(&settings->cadvisor_groups);
  strings_done(&settings->event_files);
  event_table_done(&settings->event_table);
  free(settings->ignored_cpus);

  catalog_done(&settings->catalog);
  *settings = (struct settings){0};
}

struct block *settings_add_block(struct settings *settings) {
  struct block *block = calloc(1, sizeof(*block));

  if (!block || array_push(&settings->blocks, block) < 0) {
    free(block);
    return NULL;
  }
  return block;
}

int settings_load_groups(struct settings *settings, const char *path,
                         struct error *error) {
  yajl_val file;

  int status = json_load(AT_FDCWD, path, &file, error);
  if (status < 0)
    return status;
  status = group_file_read(&settings->catalog, file, error);
  yajl_tree_free(file);
  return status;
}

int settings_load_cadvisor(struct settings *settings, const char *path,
                           struct error *error) {
  yajl_val file;

  if (settings->has_cadvisor_file)
    return fail(error, EINVAL, "may be given only once");
  settings->has_cadvisor_file = true;

  int status = json_load(AT_FDCWD, path, &file, error);
  if (status < 0)
    return status;
  status = cadvisor_read(&settings->catalog, file, &settings->cadvisor_groups,
                         error);
  yajl_tree_free(file);
  if (status == 0 && settings->cadvisor_groups.count == 0)
    log_message(LOG_WARNING,
                "%s has no events, so \"cadvisor\" collects nothing; list them "
                "as in {\"core\": {\"events\": [\"instructions\"]}}",
                path);
  return status;
}

int settings_load_events(struct settings *settings, struct error *error) {
  struct model model;
  struct host host;

  if (settings->event_files.count == 0)
    return 0;
  int status = host_open(&host, settings->host_root, error);
  if (status == 0 && (status = model_detect(&host, &model)) < 0)
    fail_in(error, fail_errno(error, status), "%s/proc/cpuinfo", host.prefix);
  ARRAY_FOREACH (path, &settings->event_files)
    if (status == 0)
      status = event_table_load(&settings->event_table, *path, &model, error);
  strings_done(&settings->event_files);
  host_close(&host);
  return status;
}

int settings_ignore_cpus(struct settings *settings, const char *list,
                         struct error *error) {
  if (!settings->ignored_cpus)
    settings->ignored_cpus = calloc(CPUS_MAX, sizeof(bool));
  if (!settings->ignored_cpus)
    return fail_errno(error, -ENOMEM);
  if (text_mark_list(list, settings->ignored_cpus, CPUS_MAX) < 0)
    return fail(error, EINVAL,
                "takes a list of CPUs below %d, such as \"2-5,8\"", CPUS_MAX);
  return 0;
}

int settings_collect(const struct settings *settings, strings_t *collect,
                     const char *name, struct error *error) {
  int status = 0;

  if (catalog_find(&settings->catalog, name, error))
    status = strings_add(collect, name);
  else if (strcmp(name, "cadvisor") != 0)
    return -EINVAL;
  else if (!settings->has_cadvisor_file)
    return fail(error, EINVAL, "needs a CadvisorFile");
  else if (settings->cadvisor_groups.count == 0)
    status = strings_add(collect, NO_GROUP);
  else
    for (size_t i = 0; i < settings->cadvisor_groups.count && status == 0; i++)
      status = strings_add(collect, settings->cadvisor_groups.items[i]);
  return status < 0 ? fail_errno(error, status) : 0;
}

static uint64_t series_matching(const struct group *group,
                                const char *pattern) {
  uint64_t series = 0;

  for (size_t i = 0; i < group->nr_series; i++)
    if (fnmatch(pattern, group->series[i].label, 0) == 0)
      series |= BIT(i);
  return series;
}

int settings_check_send(const struct settings *settings, const char *pattern,
                        struct error *error) {
  struct guess guess = {.word = pattern};

  ARRAY_FOREACH (group, &settings->catalog.groups) {
    if (series_matching(*group, pattern))
      return 0;
    for (size_t i = 0; i < (*group)->nr_series; i++)
      guess_consider(&guess, (*group)->series[i].label);
  }
  return fail(error, EINVAL,
              "\"%s\" fits no value%s; allowed: GROUP-VALUE, with \"*\", such "
              "as \"core-cpi\" or \"rdt-*\"",
              pattern, guess_hint(&guess));
}

static int select_group(struct settings *settings, struct block *block,
                        const char *name, struct error *error) {
  const struct group *group = catalog_find(&settings->catalog, name, error);
  size_t index = 0;

  if (!group)
    return -EINVAL;
  while (index < settings->nr_groups && settings->groups[index] != group)
    index++;
  if (index == MAX_SELECTED_GROUPS)
    return fail(error, EINVAL, "more than %d groups are collected",
                MAX_SELECTED_GROUPS);

  uint64_t series = block->send.count ? 0 : series_matching(group, "*");
  ARRAY_FOREACH (pattern, &block->send)
    series |= series_matching(group, *pattern);
  /* A group of which nothing is sent would only take up counters. */
  if (series) {
    settings->groups[index] = group;
    settings->nr_groups += index == settings->nr_groups;
    block->groups |= BIT(index);
    block->series[index] = series;
  }
  return 0;
}

static int finish_block(struct settings *settings, struct block *block,
                        struct error *error) {
  const strings_t *names =
      block->collect.count ? &block->collect : &settings->collect;
  bool lacks_some = false;

  ARRAY_FOREACH (name, names) {
    if (strcmp(*name, NO_GROUP) == 0) {
      lacks_some = true;
      continue;
    }
    int status = select_group(settings, block, *name, error);
    if (status < 0)
      return status;
  }
  if (!block->groups && !lacks_some)
    return fail(error, EINVAL,
                "Send fits no value of the groups that are collected");
  return 0;
}

int settings_default_groups(struct settings *settings, const char *names,
                            struct error *error) {
  char copy[128];

  text_format(copy, sizeof(copy), "%s", names);
  for (char *rest = settings->collect.count ? NULL : copy; rest;)
    if (strings_add(&settings->collect, strsep(&rest, " ")) < 0)
      return fail_errno(error, -ENOMEM);
  return 0;
}

int settings_finish(struct settings *settings, struct error *error) {
  if (settings_default_groups(settings, DEFAULT_GROUPS, error) < 0)
    return -ENOMEM;
  if (settings->blocks.count == 0) {
    struct block *block = settings_add_block(settings);
    if (!block)
      return fail_errno(error, -ENOMEM);
    block->kinds = KIND_DEFAULT;
  }

  for (size_t i = 0; !settings->names_only && i < settings->blocks.count; i++) {
    int status = finish_block(settings, settings->blocks.items[i], error);
    if (status < 0)
      return fail_in(error, status, "<Cgroups> block %zu", i + 1);
  }
  return 0;
}

uint64_t settings_groups_of(const struct settings *settings,
                            enum group_source source) {
  uint64_t groups = 0;

  for (size_t g = 0; g < settings->nr_groups; g++)
    groups |= settings->groups[g]->source == source ? BIT(g) : 0;
  return groups;
}

uint64_t settings_series_of(const struct settings *settings, size_t group) {
  uint64_t series = 0;

  ARRAY_FOREACH (block, &settings->blocks)
    series |= (*block)->series[group];
  return series;
}

int settings_select_exactly(struct settings *settings, const char *name,
                            const strings_t *cgroups, struct error *error) {
  /* A block without a Match would select every cgroup. */
  if (cgroups->count == 0)
    return 0;

  struct block *block = settings_add_block(settings);

  if (!block || array_reserve(&block->match, cgroups->count) < 0)
    return fail_errno(error, -ENOMEM);
  ARRAY_FOREACH (path, cgroups) {
    if (selector_of_path(*path, &block->match.items[block->match.count]) < 0)
      return fail_errno(error, -ENOMEM);
    block->match.count++;
  }
  return block_set_name(block, name, error);
}
