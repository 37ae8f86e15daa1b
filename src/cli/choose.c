// SPDX-License-Identifier: MIT
#include "cli/choose.h"

#include "base/text.h"
#include "monitor/publisher.h"

#include <string.h>
#include <sys/stat.h>

int find_default_targets(const struct options *options, struct roster *ret,
                         struct error *error) {
  struct monitor *monitor = NULL;
  struct settings settings;

  int status = settings_init(&settings, error);
  settings.names_only = true;
  settings.max_targets = SIZE_MAX;
  text_format(settings.host_root, PATH_MAX, "%s", options->settings.host_root);
  if (status == 0)
    status = settings_finish(&settings, error);
  if (status == 0)
    status = monitor_new(&settings, &monitor, error);
  if (status == 0) {
    monitor_settle_names(monitor);
    if (monitor_roster(monitor, ret) < 0)
      status = fail_errno(error, -ENOMEM);
  }
  monitor_free(monitor);
  settings_done(&settings);
  return status;
}

int find_targets(const struct options *options, struct roster *ret,
                 bool *ret_running, struct error *error) {
  int status = roster_load(&options->host, ret);

  *ret_running = status != -ESRCH;
  if (status == -ESRCH)
    return find_default_targets(options, ret, error);
  if (status < 0)
    return fail(error, -status,
                "cannot read the plugin's targets in %s/run: %s",
                options->host.prefix, strerror(-status));
  return 0;
}

/* What is needed to turn arguments into targets. */
struct finder {
  const struct options *options;
  struct tree *tree;
  struct roster known, *chosen;
  bool have_known;
};

static int choose(struct finder *finder, const char *name, char *const *paths,
                  size_t count, struct error *error) {
  strings_t *cgroups = roster_add(finder->chosen, name);

  for (size_t i = 0; cgroups && i < count; i++)
    if (strings_add(cgroups, paths[i]) < 0)
      cgroups = NULL;
  return cgroups ? 0 : fail_errno(error, -ENOMEM);
}

static int choose_path(struct finder *finder, const char *argument,
                       struct error *error) {
  const char *mount = finder->tree->mount_path;
  char given[2 * PATH_MAX], real[PATH_MAX], root[PATH_MAX], name[NAME_SIZE];
  const char *rest = text_after(argument, mount);
  struct stat about;

  text_format(given, sizeof(given), "%s/%s", mount,
              rest && (!*rest || *rest == '/') ? rest : argument);
  rest = realpath(given, real) && realpath(mount, root) ? text_after(real, root)
                                                        : NULL;
  if (!rest || (*rest && *rest != '/') || stat(real, &about) < 0 ||
      !S_ISDIR(about.st_mode))
    return fail(error, ENOENT, "there is no cgroup \"%s\" in %s", argument,
                mount);

  char *path = given;
  text_format(given, sizeof(given), "%s", *rest ? rest : "/");
  name_from_path(path, name);
  return choose(finder, name, &path, 1, error);
}

static int choose_name(struct finder *finder, const char *name,
                       struct error *error) {
  struct guess guess = {.word = name};
  bool running;

  if (!finder->have_known) {
    int status = find_targets(finder->options, &finder->known, &running, error);
    if (status < 0)
      return status;
    finder->have_known = true;
  }
  ARRAY_FOREACH (entry, &finder->known.entries) {
    if (entry->cgroups.count == 0) /* it only awaits its last read */
      continue;
    if (strcmp(entry->name, name) == 0)
      return choose(finder, name, entry->cgroups.items, entry->cgroups.count,
                    error);
    guess_consider(&guess, entry->name);
  }

  int status = choose_path(finder, name, error);
  if (status == -ENOENT)
    return fail(error, ENOENT,
                "there is no target or cgroup \"%s\"%s; \"cgperf targets\" "
                "lists the names",
                name, guess_hint(&guess));
  return status;
}

int choose_cgroups(const struct options *options, char *const *arguments,
                   int count, struct roster *ret, struct error *error) {
  struct finder finder = {.options = options, .chosen = ret};
  int status =
      tree_new(&options->host, (struct tree_observer){0}, &finder.tree, error);

  for (int i = 0; status == 0 && i < count; i++) {
    const char *argument = arguments[i];
    status = *argument == '/' ? choose_path(&finder, argument, error)
             : *argument      ? choose_name(&finder, argument, error)
                              : fail(error, ENOENT, "a CGROUP is empty");
  }
  tree_free(finder.tree);
  roster_done(&finder.known);
  return status;
}

int select_exactly(struct settings *settings, const char *name,
                   const strings_t *cgroups, struct error *error) {
  /* A block without a Match would select every cgroup. */
  if (cgroups->count == 0)
    return 0;

  struct block *block = settings_add_block(settings);

  if (!block || array_reserve(&block->match, cgroups->count) < 0)
    return fail_errno(error, -ENOMEM);
  ARRAY_FOREACH (path, cgroups) {
    struct pattern *pattern = pattern_literal(*path);
    if (!pattern)
      return fail_errno(error, -ENOMEM);
    block->match.items[block->match.count++] = pattern;
  }
  return block_set_name(block, name, error);
}

int select_roster(struct settings *settings, const struct roster *roster,
                  struct error *error) {
  int status = 0;

  ARRAY_FOREACH (entry, &roster->entries)
    if (status == 0)
      status = select_exactly(settings, entry->name, &entry->cgroups, error);
  return status;
}
