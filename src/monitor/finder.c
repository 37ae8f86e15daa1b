// SPDX-License-Identifier: MIT
#include "monitor/finder.h"

#include "base/text.h"
#include "monitor/publisher.h"

#include <string.h>
#include <sys/stat.h>

int finder_open(struct finder *finder, const struct host *host,
                struct error *error) {
  *finder = (struct finder){.runtimes.host = host};

  int status = tree_new(host, (struct tree_observer){0}, &finder->tree, error);
  finder->runtimes.tree = finder->tree;
  return status;
}

void finder_close(struct finder *finder) {
  tree_free(finder->tree);
  *finder = (struct finder){0};
}

static int add_entry(struct roster *found, const char *name, const char *path,
                     struct error *error) {
  strings_t *cgroups = roster_add(found, name);

  return cgroups && strings_add(cgroups, path) == 0
             ? 0
             : fail_errno(error, -ENOMEM);
}

static const char *without_mount(const struct finder *finder,
                                 const char *path) {
  const char *mount = finder->tree->mount_path;

  return path_is_within(path, mount) ? path + strlen(mount) : path;
}

/* Takes the argument as the path of one cgroup, even if it has a "*". */
static int find_path(const struct finder *finder, const char *argument,
                     struct roster *found, struct error *error) {
  const char *mount = finder->tree->mount_path;
  char given[2 * PATH_MAX], real[PATH_MAX], root[PATH_MAX], name[NAME_SIZE];
  struct stat about;

  text_format(given, sizeof(given), "%s/%s", mount,
              without_mount(finder, argument));
  if (!realpath(given, real) || !realpath(mount, root) ||
      !path_is_within(real, root) || stat(real, &about) < 0 ||
      !S_ISDIR(about.st_mode))
    return fail(error, ENOENT, "there is no cgroup \"%s\" in %s", argument,
                mount);

  text_format(given, sizeof(given), "%s",
              real[strlen(root)] ? real + strlen(root) : "/");
  name_from_path(given, name);
  return add_entry(found, name, given, error);
}

/* What is known of one argument so far. */
struct search {
  struct block block; /* its selector alone */
  struct roster all;  /* the targets that fit */
  struct guess guess;
};

static int ask_plugin(const struct finder *finder, struct search *search,
                      struct error *error) {
  const struct host *host = finder->runtimes.host;
  struct roster roster;

  int status = roster_load(host, &roster);
  if (status < 0)
    status = status == -ESRCH ? 0 : roster_explain(host, status, error);
  ARRAY_FOREACH (entry, &roster.entries) {
    if (entry->cgroups.count == 0) /* it only awaits its last read */
      continue;
    guess_consider(&search->guess, entry->name);
    if (status == 0 &&
        selector_fits_name(search->block.match.items, entry->name))
      status = roster_add_entry(&search->all, entry) < 0
                   ? fail_errno(error, -ENOMEM)
                   : 0;
  }
  roster_done(&roster);
  return status;
}

void finder_refresh(struct finder *finder) {
  struct tree *tree = finder->tree;

  if (finder->follows && !tree->root)
    tree_watch(tree);
  tree_follow(tree);
  if (tree->stale || tree->unwatched || !tree->root)
    tree_scan(tree);
  tree_free_dead(tree, UINT64_MAX);
}

static int try_cgroups(struct finder *finder, struct search *search,
                       struct error *error) {
  int status = 0;

  finder_refresh(finder);
  const struct cgroup *root = finder->tree->root;
  for (const struct cgroup *at = root; at && status == 0;
       at = cgroup_next(at, root)) {
    char path[PATH_MAX], name[NAME_SIZE];
    struct identity identity;

    if (cgroup_path(at, path) < 0 || !block_may_select(&search->block, path))
      continue;
    identity_of(&finder->runtimes, at, path, &identity);
    if (identity.kind) {
      guess_consider(&search->guess, identity.name);
      guess_consider(&search->guess, *identity.metadata.container
                                         ? identity.metadata.container
                                         : identity.unit);
    }
    if (block_select(&search->block, path, &identity, name))
      status = add_entry(&search->all, name, path, error);
  }
  runtimes_forget(&finder->runtimes);
  roster_sort(&search->all);
  return status;
}

int finder_parse(const struct finder *finder, const char *argument,
                 selectors_t *selectors, struct error *error) {
  char text[PATH_MAX];

  if (!*argument)
    return fail(error, ENOENT, "a TARGET is empty");
  if (strcmp(argument, NAME_OTHER) == 0)
    return fail(error, EINVAL,
                NAME_OTHER " is no cgroup; \"cgperf top --processes " NAME_OTHER
                           "\" shows what runs in it");
  argument = without_mount(finder, argument);
  text_format(text, sizeof(text), "%s%s",
              !*argument || strchr(argument, '/') ? "/" : "", argument);
  return block_add_selector(selectors, text, error);
}

int finder_check(const struct host *host, const char *argument,
                 struct error *error) {
  struct block block = {0};
  struct finder finder;

  if (!strchr(argument, '*') && !name_is_reserved(argument))
    return 0;
  int status = finder_open(&finder, host, error);
  if (status == 0)
    status = finder_parse(&finder, argument, &block.match, error);
  block_done(&block);
  finder_close(&finder);
  return status;
}

/* Adds the nearest paths to the message that a path does not exist. */
static void suggest_paths(struct finder *finder, const char *argument,
                          struct error *error) {
  struct guess guess = {.word = without_mount(finder, argument)};
  char path[PATH_MAX];

  finder_refresh(finder);
  const struct cgroup *root = finder->tree->root;
  for (const struct cgroup *at = root; at; at = cgroup_next(at, root))
    if (cgroup_path(at, path) == 0)
      guess_consider(&guess, path);
  text_append(error->text, sizeof(error->text), "%s", guess_hint(&guess));
}

/*
 * A word is tried as a target's name, then as a cgroup at the top, and then as
 * a unit or a container. Returns 1 if the selector has found the cgroups.
 */
static int search_for(struct finder *finder, const char *argument,
                      struct search *search, struct error *error) {
  bool is_word = !strchr(argument, '/'), has_star = strchr(argument, '*');

  int status =
      is_word ? -ENOENT : find_path(finder, argument, &search->all, error);
  if (status == -ENOENT && !is_word && !has_star && !finder->follows)
    suggest_paths(finder, argument, error);
  if (status != -ENOENT || !(is_word || has_star))
    return status;

  status = finder_parse(finder, argument, &search->block.match, error);
  if (status == 0 && is_word)
    status = ask_plugin(finder, search, error);
  if (status < 0 || search->all.entries.count)
    return status;

  status = try_cgroups(finder, search, error);
  if (status < 0 || !is_word || roster_find(&search->all, argument))
    return status < 0 ? status : 1;

  struct roster at_top = {0};
  status = find_path(finder, argument, &at_top, error);
  if (status == -ENOENT)
    return 1;
  roster_done(&search->all);
  search->all = at_top;
  return status;
}

int finder_find(struct finder *finder, const char *argument,
                struct roster *found, struct block *block,
                struct error *error) {
  struct search search = {.guess.word = argument};

  if (strcmp(argument, NAME_HOST) == 0)
    return add_entry(found, NAME_HOST, "/", error);

  int status = search_for(finder, argument, &search, error);
  bool is_pattern = strchr(argument, '*');
  if (status > 0 && search.all.entries.count == 0 &&
      !(is_pattern && finder->waits))
    status = is_pattern
                 ? fail(error, ENOENT, "no cgroup fits \"%s\"", argument)
                 : fail(error, ENOENT,
                        "there is no target or cgroup \"%s\"%s; \"cgperf "
                        "targets\" lists the names",
                        argument, guess_hint(&search.guess));
  if (status > 0)
    status = block ? finder_parse(finder, argument, &block->match, error) : 0;
  if (status == 0 && roster_add_all(found, &search.all) < 0)
    status = fail_errno(error, -ENOMEM);
  block_done(&search.block);
  roster_done(&search.all);
  return status;
}
