// SPDX-License-Identifier: MIT
#include "cli/choose.h"

#include "monitor/publisher.h"
#include "unit.h"

/* As the plugin has it between the removal of a cgroup and its last read. */
static struct roster one_has_gone(void) {
  struct roster roster = {0};

  assert_non_null(roster_add(&roster, "gone"));
  assert_int_equal(strings_add(roster_add(&roster, "here"), "/a"), 0);
  return roster;
}

TEST(a_target_without_cgroups_selects_nothing) {
  struct roster roster = one_has_gone();
  struct settings settings;
  struct error error;

  assert_int_equal(settings_init(&settings, &error), 0);
  assert_int_equal(select_roster(&settings, &roster, &error), 0);
  assert_int_equal(settings.blocks.count, 1);
  assert_string_equal(settings.blocks.items[0]->name, "here");
  settings_done(&settings);
  roster_done(&roster);
}

TEST(a_target_without_cgroups_cannot_be_named) {
  struct roster roster = one_has_gone(), chosen = {0};
  char here[] = "here", gone[] = "gone";
  struct options options = {
      .host = fixture, .arguments = (char *[]){here, gone}, .nr_arguments = 2};
  struct publisher *plugin;
  struct error error;

  fixture_file("proc/self/mountinfo", "1 0 0:1 / /cg rw - cgroup2 x rw\n");
  fixture_file("cg/cgroup.procs", "\n");
  fixture_folder("run");
  assert_int_equal(publisher_new(&fixture, &plugin), 0);
  assert_int_equal(publisher_write(plugin, &roster), 0);

  assert_int_equal(find_arguments(&options, &chosen, &error), -ENOENT);
  assert_contains(error.text, "there is no target or cgroup \"gone\"");
  assert_int_equal(chosen.entries.count, 1);
  assert_string_equal(chosen.entries.items->cgroups.items[0], "/a");
  publisher_free(plugin);
  roster_done(&chosen);
  roster_done(&roster);
}

SUITE(PLAIN(a_target_without_cgroups_selects_nothing),
      WITH_FIXTURE(a_target_without_cgroups_cannot_be_named));
