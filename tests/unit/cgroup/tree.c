// SPDX-License-Identifier: MIT
#include "cgroup/tree.h"
#include "unit.h"

#include "base/text.h"

static char events[1024];

static void record(char sign, const struct cgroup *cgroup) {
  char path[PATH_MAX];

  assert_int_equal(cgroup_path(cgroup, path), 0);
  text_append(events, sizeof(events), "%c%s ", sign, path);
}

static void born(void *data, struct cgroup *cgroup, bool newborn) {
  (void)data;
  record(newborn ? '+' : '=', cgroup);
}

static void died(void *data, struct cgroup *cgroup) {
  (void)data;
  record('-', cgroup);
}

static void expect(const char *wanted) {
  assert_string_equal(events, wanted);
  events[0] = '\0';
}

static struct tree *scanned_tree(void) {
  struct tree_observer observer = {.born = born, .died = died};
  struct tree *tree = NULL;
  struct error error;

  fixture_file("proc/self/mountinfo", "1 0 0:1 / /cg rw - cgroup2 x rw\n");
  fixture_file("cg/cgroup.procs", "\n");
  fixture_folder("cg/old");
  assert_int_equal(tree_new(&fixture, observer, &tree, &error), 0);
  tree_watch(tree);
  tree_scan(tree);
  expect("=/ =/old ");
  return tree;
}

TEST(follows_births_and_deaths_in_order) {
  struct tree *tree = scanned_tree();

  fixture_folder("cg/old/a/b");
  tree_follow(tree);
  expect("+/old/a +/old/a/b ");

  uint64_t id = LIST_FIRST(&tree->root->children)->id;
  fixture_remove("cg/old");
  tree_follow(tree);
  expect("-/old/a/b -/old/a -/old ");
  tree_free_dead(tree, tree_find(tree, id)->died);
  assert_non_null(tree_find(tree, id));
  tree_free_dead(tree, UINT64_MAX);
  assert_null(tree_find(tree, id));
  tree_free(tree);
}

TEST(takes_events_and_ignores_what_a_scan_has_overtaken) {
  struct tree *tree = scanned_tree();
  uint64_t root = tree->root->id, old = LIST_FIRST(&tree->root->children)->id;

  tree_add(tree, root, old, "old");
  tree_add(tree, root, 2, "old");
  tree_add(tree, 3, 4, "of-an-unknown-parent");
  expect("");
  tree_add(tree, root, UINT64_MAX, "old");
  expect("-/old +/old ");
  tree_kill(tree, UINT64_MAX);
  tree_kill(tree, UINT64_MAX);
  expect("-/old ");
  tree_free(tree);
}

SUITE(WITH_FIXTURE(follows_births_and_deaths_in_order),
      WITH_FIXTURE(takes_events_and_ignores_what_a_scan_has_overtaken));
