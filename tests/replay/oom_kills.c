// SPDX-License-Identifier: MIT
/* OOM kills, also those whose cgroup is gone by the next read. */
#include "replay/replay.h"

#include "base/text.h"

static int kills_of_host;

/* Gives the cgroup the memory controller, and this count of kills. */
static void set_kills(const char *cgroup, int count) {
  bool v1 = machine.has.cgroup_v1;

  make_cgroup(cgroup);
  cgroup_file(cgroup, v1 ? "memory.usage_in_bytes" : "memory.current", "9\n");
  cgroup_file(cgroup, "memory.stat", "inactive_file 0\n");
  cgroup_file(cgroup, v1 ? "memory.oom_control" : "memory.events",
              "oom_kill_disable 0\noom 9\noom_kill %d\n", count);
}

static void add_to_host(int count) {
  kills_of_host += count;
  fixture_file("proc/vmstat", "pgfault 1\noom_kill %d\n", kills_of_host);
}

/* A slice with three services. One of them had a kill long ago. */
static void start_services(struct hardware hardware) {
  machine_boot(hardware);
  kills_of_host = 0;
  add_to_host(5);
  set_kills("/s", hardware.cgroup_v1 ? 0 : 5);
  set_kills("/s/a", 5);
  set_kills("/s/b", 0);
  set_kills("/s/c", 0);
  select_cgroups("/s/*", "%{1}");
  select_cgroups("/s", "slice");
  select_cgroups("/s/*", "merged");
  start("memory");
}

TEST(a_kill_counts_once_for_its_cgroup_and_those_above) {
  start_services((struct hardware){0});
  next_read();
  expect("a", "memory-oom_kills=0");

  set_kills("/s/a", 7);
  set_kills("/s", 7);
  add_to_host(2);
  remove_cgroup("/s/b");
  next_read();
  expect_targets("a c merged slice");
  expect("a", "memory-oom_kills=2");
  expect("c", "memory-oom_kills=0");
  expect("slice", "memory-oom_kills=2");
  expect("merged", "memory-oom_kills=2");
  next_read();
  expect("a", "memory-oom_kills=0");
}

TEST(a_kill_is_counted_although_its_cgroup_is_removed) {
  start_services((struct hardware){0});
  remove_cgroup("/s/c");
  pass_ms(100);
  set_kills("/s/a/inner", 0);
  set_kills("/s", 6);
  add_to_host(1);
  remove_cgroup("/s/a");
  pass_ms(100);
  remove_cgroup("/s/b");
  next_read();
  expect_targets("a merged slice");
  expect_only("a", "memory-oom_kills=1");
  expect("slice", "memory-oom_kills=1");
  expect_only("merged", "memory-oom_kills=1");
}

TEST(a_restart_after_a_kill_keeps_the_kill) {
  start_services((struct hardware){0});
  set_kills("/s", 6);
  add_to_host(1);
  remove_cgroup("/s/b");
  set_kills("/s/b", 0);
  next_read();
  expect("b", "memory-oom_kills=1 memory-usage=9");
}

TEST(the_hosts_count_serves_where_the_whole_slice_goes) {
  boot(0);
  add_to_host(0);
  set_kills("/job", 0);
  start("memory");
  add_to_host(1);
  remove_cgroup("/job");
  next_read();
  expect_only("job", "memory-oom_kills=1");
}

TEST(of_two_that_go_at_once_neither_is_blamed) {
  start_services((struct hardware){0});
  replay.stalled = true;
  set_kills("/s", 6);
  add_to_host(1);
  remove_cgroup("/s/b");
  remove_cgroup("/s/c");
  set_kills("/s/b", 0);
  next_read();
  expect("b", "memory-oom_kills=none memory-usage=9");
  expect("c", "memory-oom_kills=none");
  expect("a", "memory-oom_kills=0");
  expect("slice", "memory-oom_kills=1");
  expect("merged", "memory-oom_kills=1");
  assert_int_equal(logged("one of several removed cgroups"), 1);
}

TEST(a_kill_among_the_parents_own_tasks_is_not_the_childs) {
  start_services((struct hardware){0});
  set_kills("/s", 6);
  cgroup_file("/s", "memory.events.local", "oom_kill 1\n");
  add_to_host(1);
  remove_cgroup("/s/b");
  next_read();
  expect("b", "memory-oom_kills=none");
  expect("slice", "memory-oom_kills=1");
}

TEST(a_kill_that_a_child_shows_first_is_not_counted_again) {
  start_services((struct hardware){0});
  set_kills("/s/a", 6);
  set_kills("/s/c", 1);
  set_kills("/s", 6);
  add_to_host(1);
  next_read();
  expect("slice", "memory-oom_kills=2");
  set_kills("/s", 7);
  add_to_host(1);
  remove_cgroup("/s/b");
  next_read();
  expect("slice", "memory-oom_kills=0");
  expect("b", "memory-oom_kills=none");
}

TEST(cgroup_v1_counts_in_each_cgroup_alone_and_guesses_at_nothing) {
  start_services((struct hardware){.cgroup_v1 = true});
  set_kills("/s/b", 1);
  add_to_host(1);
  next_read();
  expect("b", "memory-oom_kills=1");
  expect("slice", "memory-oom_kills=1");

  add_to_host(1);
  remove_cgroup("/s/c");
  next_read();
  expect("c", "memory-oom_kills=none");
  expect("slice", "memory-oom_kills=none");
  expect("b", "memory-oom_kills=0");
}

#define HYBRID "sys/fs/memory"

static void set_kills_beside(const char *cgroup, int count) {
  static const char *const files[] = {"memory.oom_control", "memory.stat",
                                      "memory.usage_in_bytes", "cgroup.procs"};
  char path[128];

  for (size_t i = 0; i < COUNT_OF(files); i++) {
    text_format(path, sizeof(path), HYBRID "%s/%s", cgroup, files[i]);
    fixture_file(path, i == 0 ? "oom_kill %d\n" : "%d\n", count);
  }
}

TEST(with_memory_on_v1_a_kill_outside_our_tree_is_nobodys) {
  boot(0);
  cgroup_file("", "cgroup.controllers", "\n");
  fixture_file("proc/self/mountinfo",
               "1 0 0:1 / /" CGROUP_MOUNT " rw - cgroup2 none rw\n"
               "2 0 0:2 / /" HYBRID " rw - cgroup none rw,memory\n");
  add_to_host(0);
  set_kills_beside("", 0);
  make_cgroup("/innocent");
  make_cgroup("/victim");
  start("memory");
  set_kills_beside("/elsewhere", 1);
  add_to_host(1);
  remove_cgroup("/innocent");
  add_to_host(1);
  remove_cgroup("/victim");
  next_read();
  expect_targets("victim");
  expect_only("victim", "memory-oom_kills=1");
}

SUITE(REPLAY(with_memory_on_v1_a_kill_outside_our_tree_is_nobodys),
      EACH_ENGINE(a_kill_counts_once_for_its_cgroup_and_those_above),
      EACH_ENGINE(a_kill_is_counted_although_its_cgroup_is_removed),
      EACH_ENGINE(a_restart_after_a_kill_keeps_the_kill),
      EACH_ENGINE(the_hosts_count_serves_where_the_whole_slice_goes),
      EACH_ENGINE(of_two_that_go_at_once_neither_is_blamed),
      REPLAY(a_kill_among_the_parents_own_tasks_is_not_the_childs),
      REPLAY(a_kill_that_a_child_shows_first_is_not_counted_again),
      REPLAY(cgroup_v1_counts_in_each_cgroup_alone_and_guesses_at_nothing));
