// SPDX-License-Identifier: MIT
#include "base/mount.h"
#include "unit.h"

TEST(finds_the_widest_mount_with_the_option) {
  char path[PATH_MAX];

  fixture_file("proc/self/mountinfo",
               "broken\n"
               "1 0 0:1 / /cpu rw shared:1 - cgroup cgroup rw,cpu\n"
               "2 0 0:2 /docker /part rw - cgroup cgroup rw,perf_event\n"
               "3 0 0:2 / /hidden rw - cgroup cgroup rw,perf_event\n"
               "4 0 0:2 / /a\\040b rw shared:2 - cgroup x rw,perf_event,pids");
  fixture_file("cpu/tasks", "\n");
  fixture_file("part/tasks", "\n");
  fixture_file("a b/tasks", "\n");
  assert_int_equal(mount_find(&fixture, "cgroup", "perf_event", "tasks", path),
                   0);
  assert_string_equal(path + strlen(fixture.prefix), "/a b");
  assert_int_equal(mount_find(&fixture, "cgroup", "perf", "tasks", path),
                   -ENOENT);
  assert_int_equal(mount_find(&fixture, "cgroup2", NULL, "tasks", path),
                   -ENOENT);
}

TEST(prefers_the_hosts_mount_to_the_containers_own) {
  char path[PATH_MAX];

  fixture_file("proc/self/mountinfo",
               "1 0 0:1 / /own rw - cgroup2 x rw\n"
               "2 0 0:1 /../.. %s/cg rw - cgroup2 x rw\n",
               fixture.prefix);
  fixture_file("own/tasks", "\n");
  fixture_file("cg/tasks", "\n");
  assert_int_equal(mount_find(&fixture, "cgroup2", NULL, "tasks", path), 0);
  assert_string_equal(path + strlen(fixture.prefix), "/cg");
}

SUITE(WITH_FIXTURE(finds_the_widest_mount_with_the_option),
      WITH_FIXTURE(prefers_the_hosts_mount_to_the_containers_own));
