// SPDX-License-Identifier: MIT
#include "cli/locate.h"

#include "base/clock.h"
#include "cli/choose.h"
#include "profile/store.h"

#include <fcntl.h>
#include <sys/stat.h>

int locator_open(struct locator *locator, struct error *error) {
  int status = tree_new(&locator->options->host, (struct tree_observer){0},
                        &locator->tree, error);
  if (status < 0)
    return status;
  if (locator->has_patterns)
    tree_watch(locator->tree);
  locator_refresh(locator);
  return 0;
}

void locator_close(struct locator *locator) {
  tree_free(locator->tree);
  locator->tree = NULL;
}

void locator_refresh(struct locator *locator) {
  struct tree *tree = locator->tree;

  if (!locator->has_patterns)
    return;
  tree_follow(tree);
  if (tree->stale || tree->unwatched || !tree->root)
    tree_scan(tree);
  tree_bury(tree, clock_now());
}

/* The plugin's list of targets may be older than a cgroup's removal. */
static int add_if_there(const struct tree *tree, const char *path,
                        struct found *found, struct error *error) {
  struct stat about;

  if (fstatat(tree->mount, path + 1, &about, AT_EMPTY_PATH) < 0)
    return 0;
  found->identity += hash_bytes(0, &about.st_ino, sizeof(about.st_ino));
  return strings_add(&found->cgroups, path) < 0 ? fail_errno(error, -ENOMEM)
                                                : 0;
}

/*
 * What is under a match is sampled with it, so its coming and going is no news.
 */
static int find_matches(const struct tree *tree, const struct pattern *pattern,
                        struct found *found, struct error *error) {
  int status = 0;
  const struct cgroup *matched = NULL;

  for (const struct cgroup *at = tree->root; at && status == 0;
       at = cgroup_next(at, tree->root)) {
    const struct cgroup *above = at;
    struct captures captures;
    char path[PATH_MAX];

    while (above && above != matched)
      above = above->parent;
    if (above || cgroup_path(at, path) < 0 ||
        !pattern_match(pattern, path, &captures))
      continue;
    matched = at;
    status = add_if_there(tree, path, found, error);
  }
  return status;
}

int locate(const struct locator *locator, char *argument,
           const struct pattern *pattern, struct found *ret,
           struct error *error) {
  struct roster chosen = {0};

  *ret = (struct found){0};
  int status =
      pattern ? find_matches(locator->tree, pattern, ret, error)
              : choose_cgroups(locator->options, &argument, 1, &chosen, error);
  ARRAY_FOREACH (entry, &chosen.entries)
    ARRAY_FOREACH (path, &entry->cgroups)
      if (status == 0)
        status = add_if_there(locator->tree, *path, ret, error);
  roster_done(&chosen);
  if (status == 0 && ret->cgroups.count == 0)
    status = fail(error, ENOENT, "no cgroup fits \"%s\"", argument);
  if (status < 0) {
    strings_done(&ret->cgroups);
    ret->identity = 0;
  }
  return status;
}
