// SPDX-License-Identifier: MIT
/* The groups that come from a cgroup's own files: pressure and memory. */
#include "replay/replay.h"

#include <unistd.h>

static void set_throttling(const char *cgroup, int periods, int throttled,
                           int ms) {
  cgroup_file(cgroup, "cpu.stat",
              machine.has.cgroup_v1
                  ? "nr_periods %d\nnr_throttled %d\nthrottled_time %d000000\n"
                  : "nr_periods %d\nnr_throttled %d\nthrottled_usec %d000\n",
              periods, throttled, ms);
}

TEST(stalls_are_a_share_of_the_interval) {
  boot(0);
  set_cpu_stalls("/a", 5000);
  set_stalls("/a", "memory.pressure", 70, 60);
  set_stalls("/a", "io.pressure", 0, 0);
  start("pressure");
  set_stalls("/a", "cpu.pressure", 5250, 100);
  set_stalls("/a", "memory.pressure", 100, 80);
  set_stalls("/a", "io.pressure", 1001, 5);
  next_read();
  expect_only("a", "pressure-cpu_some=25 pressure-cpu_full=10 "
                   "pressure-memory_some=3 pressure-memory_full=2 "
                   "pressure-io_some=100 pressure-io_full=0.5");
  next_read();
  expect("a", "pressure-cpu_some=0");
}

TEST(a_merged_target_has_the_worst_stall_and_the_sum_of_throttling) {
  boot(0);
  set_cpu_stalls("/a", 0);
  set_cpu_stalls("/b", 0);
  set_throttling("/a", 0, 0, 0);
  set_throttling("/b", 0, 0, 0);
  select_cgroups("/*", "both");
  start("pressure");
  set_cpu_stalls("/a", 400);
  set_cpu_stalls("/b", 100);
  set_throttling("/a", 10, 1, 50);
  set_throttling("/b", 10, 4, 200);
  next_read();
  expect("both", "pressure-cpu_some=40 pressure-throttled=25 "
                 "pressure-throttled_seconds=0.25");
}

TEST(a_total_that_falls_gives_no_value) {
  boot(0);
  set_cpu_stalls("/a", 5000);
  start("pressure");
  set_cpu_stalls("/a", 100);
  next_read();
  expect("a", "pressure-cpu_some=none pressure-cpu_full=0");
  set_cpu_stalls("/a", 300);
  next_read();
  expect("a", "pressure-cpu_some=20");
}

TEST(a_new_cgroup_stalls_from_zero_and_a_removed_one_says_nothing) {
  boot(0);
  start("pressure");
  pass_ms(500);
  set_cpu_stalls("/a", 100);
  next_read();
  expect("a", "pressure-cpu_some=10");
  remove_cgroup("/a");
  next_read();
  expect_targets("");
  expect("_self", "pressure-withheld=0 plugin-errors=0");
}

TEST(the_root_has_no_full_cpu_stall) {
  boot(0);
  set_cpu_stalls("", 0);
  select_cgroups("/", "root");
  start("pressure");
  set_cpu_stalls("", 300);
  next_read();
  expect_only("root", "pressure-cpu_some=30");
}

TEST(cgroup_v1_has_throttling_only) {
  boot(.cgroup_v1 = true);
  make_cgroup("/a");
  set_throttling("/a", 100, 100, 1000);
  start("pressure");
  set_throttling("/a", 110, 108, 1800);
  next_read();
  expect_only("a", "pressure-throttled=80 pressure-throttled_seconds=0.8");
  assert_int_equal(logged("pressure has only throttling"), 1);
}

TEST(an_ancestors_cpu_limit_is_the_limit_of_those_that_ran) {
  boot(0);
  struct task *web = spawn("/slice/web", 1), *db = spawn("/slice/db", 1);
  make_cgroup("/slice/idle");
  set_cpu_stalls("/slice/web", 0);
  set_cpu_stalls("/slice/db", 0);
  set_throttling("/slice", 100, 100, 1000);
  cgroup_file("/slice/idle", "cpu.stat",
              "usage_usec 9\nuser_usec 9\nsystem_usec 0\nnr_periods 0\n"
              "nr_throttled 0\nthrottled_usec 0\n");
  select_cgroups("/slice/*", "%{1}");
  select_cgroups("/slice/web", "both");
  select_cgroups("/slice/db", "both");
  start("pressure");
  run_ms(web, 0, 100);
  run_ms(db, 0, 100);
  set_throttling("/slice", 110, 108, 1800);
  next_read();
  expect("web", "pressure-throttled=80 pressure-throttled_seconds=0.8");
  expect("both", "pressure-throttled=80 pressure-throttled_seconds=0.8");
  expect("idle", "pressure-throttled_seconds=0");
}

TEST(the_limit_that_throttles_most_counts) {
  boot(0);
  struct task *web = spawn("/slice/web", 1);
  set_throttling("/slice", 0, 0, 0);
  set_throttling("/slice/web", 0, 0, 0);
  select_cgroups("/slice/*", "%{1}");
  start("pressure");
  run_ms(web, 0, 100);
  set_throttling("/slice", 10, 1, 50);
  set_throttling("/slice/web", 10, 5, 300);
  next_read();
  expect("web", "pressure-throttled=50 pressure-throttled_seconds=0.3");

  run_ms(web, 0, 100);
  set_throttling("/slice", 20, 7, 450);
  set_throttling("/slice/web", 20, 5, 300);
  next_read();
  expect("web", "pressure-throttled=60 pressure-throttled_seconds=0.4");
}

static void set_memory(const char *cgroup, const char *limit) {
  make_cgroup(cgroup);
  cgroup_file(cgroup, "memory.current", "1000\n");
  cgroup_file(cgroup, "memory.max", "%s\n", limit);
  cgroup_file(cgroup, "memory.stat", "file 700\ninactive_file 300\n");
  cgroup_file(cgroup, "memory.numa_stat",
              "anon N0=100 N2=200\nfile N0=700 N2=0\nshmem N0=700 N2=0\n");
}

TEST(memory_adds_up_and_a_sum_lacks_what_one_part_lacks) {
  boot(0);
  set_memory("/a", "4096");
  set_memory("/b", "max");
  select_cgroups("/a", "a");
  select_cgroups("/*", "both");
  start("memory");
  next_read();
  expect("a", "memory-usage=1000 memory-limit=4096 memory-working_set=700");
  expect_only("both", "memory-usage=2000 memory-working_set=1400 "
                      "memory-resident=2000 memory-resident-node0=1600 "
                      "memory-resident-node2=400");
}

TEST(an_ancestors_memory_limit_binds_and_is_shared) {
  boot(0);
  set_memory("/slice", "10000");
  set_memory("/slice/free", "max");
  set_memory("/slice/small", "3000");
  set_memory("/slice/pod", "20000");
  set_memory("/slice/pod/large", "8000");
  set_memory("/apart", "500");
  select_cgroups("/slice/**", "%{base}");
  select_cgroups("/slice/small", "three");
  select_cgroups("/slice/pod/large", "three");
  select_cgroups("/apart", "three");
  start("memory");
  next_read();
  expect("free", "memory-limit=10000");
  expect("small", "memory-limit=3000");
  expect("pod", "memory-limit=10000");
  expect("three", "memory-limit=10500");
}

TEST(swap_major_faults_and_a_working_set_that_lags) {
  boot(0);
  set_memory("/a", "max");
  cgroup_file("/a", "memory.swap.current", "8192\n");
  cgroup_file("/a", "memory.stat", "inactive_file 0\npgmajfault 70\n");
  start("memory");
  cgroup_file("/a", "memory.stat",
              "anon 600\ninactive_file 1200\npgmajfault 75\n");
  set_memory("/new", "max");
  cgroup_file("/new", "memory.stat", "inactive_file 1200\npgmajfault 3\n");
  next_read();
  expect("a", "memory-swap=8192 memory-major_faults=5 memory-working_set=600");
  expect("new",
         "memory-swap=none memory-major_faults=3 memory-working_set=none "
         "memory-oom_kills=none");
  next_read();
  expect("a", "memory-major_faults=0");
}

TEST(a_cgroup_without_the_files_withholds_its_target) {
  boot(0);
  set_memory("/a", "max");
  set_cpu_stalls("/a", 0);
  make_cgroup("/bare");
  select_cgroups("/*", "%{1}");
  select_cgroups("/*", "both");
  start("pressure memory");
  next_read();
  expect_targets("a");
  expect("_self", "memory-withheld=2 pressure-withheld=2 plugin-errors=0");
  assert_int_equal(logged("without the memory controller"), 1);
  assert_int_equal(logged("without pressure files"), 1);
}

TEST(memory_on_cgroup_v1) {
  boot(.cgroup_v1 = true);
  make_cgroup("/a");
  cgroup_file("/a", "memory.usage_in_bytes", "1000\n");
  cgroup_file("/a", "memory.limit_in_bytes", "9223372036854771712\n");
  cgroup_file("/a", "memory.stat",
              "inactive_file 1\ntotal_inactive_file 400\ntotal_swap 70\n");
  cgroup_file("/a", "memory.numa_stat",
              "total=1 N0=1\nhierarchical_total=3 N0=3\n");
  start("memory");
  next_read();
  expect("a", "memory-usage=1000 memory-working_set=600 memory-limit=none "
              "memory-swap=70");
  assert_near(sent("a", "memory-resident-node0"),
              3.0 * (double)sysconf(_SC_PAGESIZE));
}

SUITE(REPLAY(stalls_are_a_share_of_the_interval),
      REPLAY(a_merged_target_has_the_worst_stall_and_the_sum_of_throttling),
      REPLAY(a_total_that_falls_gives_no_value),
      REPLAY(a_new_cgroup_stalls_from_zero_and_a_removed_one_says_nothing),
      REPLAY(the_root_has_no_full_cpu_stall),
      REPLAY(cgroup_v1_has_throttling_only),
      EACH_ENGINE(an_ancestors_cpu_limit_is_the_limit_of_those_that_ran),
      EACH_ENGINE(the_limit_that_throttles_most_counts),
      REPLAY(an_ancestors_memory_limit_binds_and_is_shared),
      REPLAY(swap_major_faults_and_a_working_set_that_lags),
      REPLAY(memory_adds_up_and_a_sum_lacks_what_one_part_lacks),
      REPLAY(a_cgroup_without_the_files_withholds_its_target),
      REPLAY(memory_on_cgroup_v1));
