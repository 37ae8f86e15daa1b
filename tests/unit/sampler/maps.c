// SPDX-License-Identifier: MIT
#include "sampler/maps.h"

#include "unit.h"

#include <sys/sysmacros.h>

TEST(lines_of_maps_and_smaps) {
  char file[] = "7f00-8f00 r-xp 00002000 fe:01 77     /opt/a b (deleted)\n";
  char anonymous[] = "1000-2000 rw-p 00000000 00:00 0 \n";
  char field[] = "Anonymous:  4 kB\n", cut[] = "1000-2000 r";
  struct area area;

  assert_true(area_parse(file, &area));
  assert_true(area.start == 0x7f00 && area.end == 0x8f00 &&
              area.offset == 0x2000 && area.executable);
  assert_true(area.device == makedev(0xfe, 1) && area.inode == 77);
  assert_string_equal(area.path, "/opt/a b (deleted)");
  assert_int_equal(area_path_length(area.path), strlen("/opt/a b"));
  assert_true(area_parse(anonymous, &area));
  assert_string_equal(area.path, "");
  assert_false(area.executable);
  assert_false(area_parse(field, &area));
  assert_false(area_parse(cut, &area));
}

TEST(a_processes_cgroup_is_that_of_perf_event) {
  char one[] = "3:cpu:/c\n2:freezer,perf_event:/a:b\n0::/two\n";
  char two[] = "3:cpu:/c\n0::/two\n", none[] = "0::/two\n";

  assert_string_equal(proc_find_cgroup(one, 1), "/a:b");
  assert_string_equal(proc_find_cgroup(two, 2), "/two");
  assert_null(proc_find_cgroup(none, 1));
}

SUITE(PLAIN(lines_of_maps_and_smaps),
      PLAIN(a_processes_cgroup_is_that_of_perf_event));
