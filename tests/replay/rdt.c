// SPDX-License-Identifier: MIT
/* The rdt group: which threads get an RMID, and what is sent for them. */
#include "replay/replay.h"

#include <sys/stat.h>

#define OURS "/mon_groups/cgperf-"
#define COUNTERS "sys/fs/resctrl/mon_groups/runc/mon_data/mon_L3_00/"

TEST(bandwidth_is_the_traffic_of_the_interval) {
  boot(.rmids = 32);
  struct task *task = spawn("/a/below", 1), *rival = spawn("/rival", 1);
  replay.settings.by_domain = true;
  start("rdt");
  run_ms(task, 0, 100);
  run_ms(task, 3, 400);
  run_ms(rival, 3, 250);
  next_read();
  expect("a", "rdt-bandwidth=2e9 rdt-bandwidth_local=1.5e9 "
              "rdt-bandwidth_remote=5e8 rdt-bandwidth-domain0=4e8 "
              "rdt-bandwidth-domain1=1.6e9 rdt-llc_occupancy=2097152 "
              "rdt-coverage=100");
  expect("rival", "rdt-bandwidth=1e9 rdt-llc_occupancy=1048576");
  expect("_self", "plugin-rmids=2 plugin-errors=0");

  run_ms(task, 0, 1000);
  replay.read_at += NS_PER_SECOND;
  next_read();
  expect("a", "rdt-bandwidth=2e9 rdt-bandwidth-domain1=0");
  stop();
  assert_int_equal(resctrl_rmids_used(), 1);
}

TEST(a_sleepers_occupancy_waits_for_ten_reads) {
  boot(.rmids = 32);
  spawn("/a", 1);
  start("rdt");
  for (int read = 1; read < 10; read++) {
    next_read();
    expect("a", "rdt-bandwidth=0 rdt-llc_occupancy=none");
  }
  next_read();
  expect("a", "rdt-llc_occupancy=0");
}

TEST(nested_and_merged_targets_share_rmids) {
  boot(.rmids = 32);
  struct task *x = spawn("/pod/x", 1), *y = spawn("/pod/y", 1);
  struct task *first = spawn("/job1", 1), *second = spawn("/job2", 1);
  select_cgroups("/pod", "pod");
  select_cgroups("/pod/*", "%{1}");
  select_cgroups("/job*", "jobs");
  start("rdt");
  run_ms(x, 0, 100);
  run_ms(y, 2, 200);
  run_ms(first, 1, 50);
  run_ms(second, 1, 75);
  next_read();
  expect("x", "rdt-bandwidth=4e8");
  expect("y", "rdt-bandwidth=8e8");
  expect("pod", "rdt-bandwidth=1.2e9");
  expect("jobs", "rdt-bandwidth=5e8");
  expect("_self", "plugin-rmids=3");
}

TEST(a_thread_that_moves_in_lowers_coverage_and_one_that_leaves_withholds) {
  boot(.rmids = 32);
  struct task *visitor = spawn("/outside", 1);
  switch_to(0, spawn("/a", 1));
  switch_to(1, visitor);
  select_cgroups("/a", "a");
  start("rdt");
  move_task(visitor, "/a", NULL);
  next_read();
  expect("a", "rdt-bandwidth=4e9 rdt-coverage=50");
  next_read();
  expect("a", "rdt-bandwidth=8e9 rdt-coverage=100");

  move_task(visitor, "/outside", NULL);
  next_read();
  expect("a", "rdt-bandwidth=none");
  expect("_self", "rdt-withheld=1");
  assert_string_equal(resctrl_place_of(visitor), ".");
  next_read();
  expect("a", "rdt-bandwidth=4e9 rdt-coverage=100");
}

TEST(threads_that_cannot_be_listed_leave_coverage_unknown) {
  boot(.rmids = 32);
  spawn("/a/listed", 1);
  spawn("/a/hidden", 1);
  fixture_remove(CGROUP_MOUNT "/a/hidden/cgroup.threads");
  mkfifoat(fixture.root, CGROUP_MOUNT "/a/hidden/cgroup.threads", 0600);
  start("rdt");
  next_read();
  expect_only("a", "");
  expect("_self", "rdt-withheld=1");
}

TEST(a_thread_keeps_its_class) {
  boot(.rmids = 32);
  struct task *rich = spawn("/a", 1), *poor = spawn("/a", 1);
  resctrl_put("gold", rich);
  start("rdt");
  assert_contains(resctrl_place_of(rich), "gold" OURS);
  assert_contains(resctrl_place_of(poor), "." OURS);
  run_ms(rich, 0, 100);
  run_ms(poor, 0, 150);
  next_read();
  expect("a", "rdt-bandwidth=1e9 rdt-coverage=100");
  stop();
  assert_string_equal(resctrl_place_of(rich), "gold");
}

TEST(groups_of_other_tools_are_read_and_never_robbed) {
  boot(.rmids = 32);
  struct task *whole = spawn("/in/whole", 1), *shared = spawn("/in/mixed", 1);
  switch_to(0, whole);
  switch_to(1, shared);
  switch_to(2, spawn("/in/mixed", 1));
  resctrl_put("./mon_groups/runc", whole);
  resctrl_put("./mon_groups/pqos", shared);
  resctrl_put("./mon_groups/pqos", spawn("/out", 1));
  select_cgroups("/in/*", "%{1}");
  start("rdt");
  next_read();
  expect("whole", "rdt-bandwidth=4e9 rdt-coverage=100");
  expect("mixed", "rdt-bandwidth=4e9 rdt-coverage=50");
  expect("_self", "plugin-rmids=1");
  stop();
  assert_string_equal(resctrl_place_of(whole), "./mon_groups/runc");
  assert_string_equal(resctrl_place_of(shared), "./mon_groups/pqos");
}

TEST(a_group_that_is_removed_from_outside_is_made_again) {
  boot(.rmids = 32);
  struct task *task = spawn("/a", 1);
  switch_to(0, task);
  start("rdt");
  pass_ms(500);
  resctrl_remove_group_of(task);
  next_read();
  expect("a", "rdt-bandwidth=none");
  next_read();
  expect("a", "rdt-bandwidth=4e9");
}

/* A target with threads in two classes needs a group in each of them. */
TEST(losing_one_of_two_groups_withholds_the_sum) {
  boot(.rmids = 32);
  struct task *rich = spawn("/a", 1), *poor = spawn("/a", 1);
  resctrl_put("gold", rich);
  switch_to(0, rich);
  switch_to(1, poor);
  start("rdt");
  pass_ms(500);
  resctrl_remove_group_of(rich);
  next_read();
  expect("a", "rdt-bandwidth=none rdt-llc_occupancy=none rdt-coverage=50");
  next_read();
  expect("a", "rdt-bandwidth=8e9 rdt-coverage=100");
}

TEST(a_thread_that_leaves_one_of_two_groups_withholds_the_sum) {
  boot(.rmids = 32);
  struct task *visitor = spawn("/pod/x", 1);
  switch_to(0, visitor);
  switch_to(1, spawn("/pod/x", 1));
  switch_to(2, spawn("/pod/y", 1));
  spawn("/outside", 1);
  select_cgroups("/pod", "pod");
  select_cgroups("/pod/*", "%{1}");
  start("rdt");
  pass_ms(500);
  move_task(visitor, "/outside", NULL);
  next_read();
  expect("pod", "rdt-bandwidth=none");
  expect("x", "rdt-bandwidth=none");
  expect("y", "rdt-bandwidth=4e9");
  next_read();
  expect("pod", "rdt-bandwidth=8e9 rdt-coverage=100");
}

TEST(what_a_killed_instance_left_is_removed) {
  boot(.rmids = 32);
  struct task *task = spawn("/a", 1);
  resctrl_put("./mon_groups/cgperf-4999999-77-1", task);
  start("rdt");
  run_ms(task, 0, 250);
  next_read();
  expect("a", "rdt-bandwidth=1e9");
  stop();
  assert_int_equal(resctrl_rmids_used(), 1);
}

TEST(a_quarter_of_the_rmids_is_left_to_others) {
  boot(.rmids = 8);
  for (char path[] = "/a"; path[1] <= 'h'; path[1]++)
    spawn(path, 1);
  start("rdt");
  next_read();
  expect_targets("a b c d e");
  expect("_self", "plugin-rmids=5 rdt-withheld=3");
  assert_int_equal(resctrl_rmids_used(), 6);
  assert_int_equal(logged("too few RMIDs"), 1);
}

TEST(parents_get_rmids_before_children) {
  boot(.rmids = 32);
  spawn("/p/a", 1);
  spawn("/p/b", 1);
  spawn("/q/c", 1);
  spawn("/q/d", 1);
  select_cgroups("/*/*", "%{2}");
  select_cgroups("/*", "%{1}");
  replay.settings.max_rmids = 2;
  start("rdt");
  next_read();
  expect_targets("p q");
}

TEST(a_busy_target_takes_an_rmid_from_an_idle_one_only) {
  boot(.rmids = 32);
  switch_to(0, spawn("/a-busy", 1));
  spawn("/b-idle", 1);
  replay.settings.max_rmids = 2;
  start("rdt");
  switch_to(1, spawn("/c-busy", 1));
  for (int read = 0; read < 6; read++) {
    next_read();
    expect_targets("a-busy b-idle");
  }

  switch_to(2, spawn("/d-busy", 1));
  for (int read = 0; read < 12; read++) {
    next_read();
    expect_targets("a-busy c-busy");
    expect("c-busy", "rdt-bandwidth=4e9");
  }
}

TEST(without_resctrl_it_says_so_once) {
  boot(0);
  spawn("/a", 1);
  start("rdt");
  next_read();
  expect_targets("");
  expect("_self", "rdt-available=0 plugin-errors=0");
  assert_int_equal(logged("rdt is not collected: this host has no resctrl"), 1);
}

TEST(a_cache_where_it_has_not_run_adds_nothing) {
  boot(.rmids = 32, .cpuinfo = AMD_ZEN(25));
  machine.amd_counters = true;
  struct task *task = spawn("/a", 1);
  start("rdt os");
  run_ms(task, 0, 250);
  next_read();
  expect("a", "rdt-bandwidth=1e9 rdt-bandwidth_remote=2.5e8");

  run_ms(task, 3, 500);
  next_read();
  expect("a", "rdt-bandwidth=2e9");

  /* It loses a counter where it has not run, and then one where it has. */
  resctrl_evict(task, 0);
  run_ms(task, 3, 100);
  next_read();
  expect("a", "rdt-bandwidth=4e8");
  run_ms(task, 0, 100);
  next_read();
  expect("a", "rdt-bandwidth=4e8");
  assert_int_equal(logged("Unavailable"), 0);

  run_ms(task, 3, 100);
  resctrl_evict(task, 1);
  next_read();
  expect("a", "rdt-bandwidth=none");
  run_ms(task, 3, 100);
  next_read();
  expect("a", "rdt-bandwidth=none");
  run_ms(task, 3, 100);
  next_read();
  expect("a", "rdt-bandwidth=4e8");
}

TEST(an_ignored_cpu_leaves_the_other_caches_known) {
  boot(.rmids = 32, .cpuinfo = AMD_ZEN(25));
  machine.amd_counters = true;
  struct task *task = spawn("/a", 1);
  assert_int_equal(
      settings_ignore_cpus(&replay.settings, "1", &(struct error){0}), 0);
  start("rdt os");
  run_ms(task, 0, 250);
  next_read();
  expect("a", "rdt-bandwidth=1e9");
}

TEST(a_short_job_is_missed_openly_and_not_charged_to_its_launcher) {
  boot(.rmids = 32);
  struct task *launcher = spawn("/launcher", 1), *lasting = spawn("/jobs/0", 1);
  switch_to(2, spawn("/bystander", 1));
  select_cgroups("/jobs/*", "jobs");
  select_cgroups("/jobs/1", "short");
  select_cgroups("/*er", "%{base}");
  start("rdt");

  struct task *job = launch(launcher, "/jobs/1");
  run_ms(launcher, 0, 10);
  run_ms(lasting, 0, 100);
  run_ms(job, 1, 500);
  end_task(job);
  remove_cgroup("/jobs/1");
  next_read();
  expect_only("short", "rdt-coverage=0");
  expect("jobs", "rdt-bandwidth=4e8 rdt-coverage=50");
  expect("launcher", "rdt-bandwidth=none");
  expect("bystander", "rdt-bandwidth=4e9 rdt-coverage=100");

  /* A child that stays at home is its own. */
  job = launch(launcher, "/launcher");
  run_ms(job, 1, 500);
  end_task(job);
  next_read();
  expect("launcher", "rdt-bandwidth=2e9 rdt-coverage=100");

  job = launch(launcher, "/no-target");
  run_ms(job, 1, 500);
  end_task(job);
  next_read();
  expect("launcher", "rdt-bandwidth=none");
  assert_int_equal(logged("\"launcher\" has started a job"), 1);
}

TEST(a_job_that_is_gone_before_anyone_looks_is_missed_openly) {
  boot(.rmids = 32);
  make_cgroup("/job");
  start("rdt os");
  replay.stalled = true;
  struct task *job = spawn("/job", 1);
  run_ms(job, 1, 5);
  end_task(job);
  next_read();
  expect("job", "rdt-coverage=0 rdt-bandwidth=none");
}

TEST(a_false_overflow_gives_no_rate_however_long_the_interval) {
  boot(.rmids = 32);
  resctrl_put("./mon_groups/runc", spawn("/a", 1));
  start("rdt");
  fixture_file(COUNTERS "mbm_total_bytes", "1125899000000000\n");
  replay.read_at += 599 * NS_PER_SECOND;
  next_read();
  expect("a", "rdt-bandwidth=none");
}

TEST(on_amd_a_counter_that_passes_its_wrap_gives_no_rate) {
  boot(.rmids = 32, .cpuinfo = AMD_ZEN(25));
  resctrl_put("./mon_groups/runc", spawn("/a", 1));
  fixture_file(COUNTERS "mbm_total_bytes", "1125899000000000\n");
  start("rdt");
  fixture_file(COUNTERS "mbm_total_bytes", "1125899500000000\n");
  next_read();
  expect("a", "rdt-bandwidth=5e8");
  fixture_file(COUNTERS "mbm_total_bytes", "1125900000000000\n");
  next_read();
  expect("a", "rdt-bandwidth=none");
}

TEST(a_total_below_its_local_part_is_withheld) {
  boot(.rmids = 32);
  resctrl_put("./mon_groups/runc", spawn("/a", 1));
  start("rdt");
  fixture_file(COUNTERS "mbm_local_bytes", "3000000\n");
  next_read();
  expect("a", "rdt-bandwidth=none rdt-bandwidth_local=3e6 rdt-coverage=100");

  fixture_file(COUNTERS "mbm_local_bytes", "6000000\n");
  fixture_file(COUNTERS "mbm_total_bytes", "1000000\n");
  next_read();
  expect("a", "rdt-bandwidth=none rdt-bandwidth_local=none");
  assert_int_equal(logged("below its local part"), 1);
}

TEST(traffic_between_the_reads_of_total_and_local_is_no_fault) {
  boot(.rmids = 32);
  struct task *task = spawn("/a", 1);
  start("rdt");
  resctrl_preempt_reader(task, 5);
  next_read();
  expect("a", "rdt-bandwidth=2e7 rdt-bandwidth_local=1.5e7");
  assert_int_equal(logged("below its local part"), 0);
}

TEST(counters_that_never_move_under_load_are_withheld) {
  boot(.rmids = 32);
  struct task *task = spawn("/a", 1);
  resctrl_put("./mon_groups/runc", task);
  start("rdt");
  run_ms(task, 0, 500);
  fixture_file(COUNTERS "mbm_local_bytes", "0\n");
  fixture_file(COUNTERS "mbm_total_bytes", "0\n");
  next_read();
  expect("a", "rdt-bandwidth=none rdt-bandwidth_local=none");
}

TEST(amd_gets_few_rmids_unless_told_otherwise) {
  boot(.rmids = 256, .cpuinfo = AMD_ZEN(25));
  struct task *stranger = spawn("/z", 1);
  for (char path[] = "./mon_groups/A"; path[13] < 'A' + 26; path[13]++)
    resctrl_put(path, stranger);
  for (char path[] = "/a"; path[1] <= 'h'; path[1]++)
    spawn(path, 1);
  start("rdt");
  next_read();
  expect("_self", "plugin-rmids=5"); /* 32, less the class and those 26 */
}

TEST(under_mpam_a_class_has_only_its_own_rmids) {
  boot(.rmids = 64, .cpuinfo = ARM_PART(0xd49));
  fixture_file("sys/fs/resctrl/info/L3/num_closids", "8\n");
  for (char path[] = "/a"; path[1] <= 'h'; path[1]++)
    spawn(path, 1);
  start("rdt");
  next_read();
  expect("_self", "plugin-rmids=5"); /* of 8, less the class and a quarter */
}

SUITE(REPLAY(bandwidth_is_the_traffic_of_the_interval),
      REPLAY(a_sleepers_occupancy_waits_for_ten_reads),
      REPLAY(nested_and_merged_targets_share_rmids),
      REPLAY(
          a_thread_that_moves_in_lowers_coverage_and_one_that_leaves_withholds),
      REPLAY(threads_that_cannot_be_listed_leave_coverage_unknown),
      REPLAY(a_thread_keeps_its_class),
      REPLAY(groups_of_other_tools_are_read_and_never_robbed),
      REPLAY(a_group_that_is_removed_from_outside_is_made_again),
      REPLAY(losing_one_of_two_groups_withholds_the_sum),
      REPLAY(a_thread_that_leaves_one_of_two_groups_withholds_the_sum),
      REPLAY(what_a_killed_instance_left_is_removed),
      REPLAY(a_quarter_of_the_rmids_is_left_to_others),
      REPLAY(parents_get_rmids_before_children),
      REPLAY(a_busy_target_takes_an_rmid_from_an_idle_one_only),
      REPLAY(without_resctrl_it_says_so_once),
      EACH_ENGINE(a_cache_where_it_has_not_run_adds_nothing),
      EACH_ENGINE(an_ignored_cpu_leaves_the_other_caches_known),
      EACH_ENGINE(a_short_job_is_missed_openly_and_not_charged_to_its_launcher),
      EACH_ENGINE(a_job_that_is_gone_before_anyone_looks_is_missed_openly),
      REPLAY(a_false_overflow_gives_no_rate_however_long_the_interval),
      REPLAY(on_amd_a_counter_that_passes_its_wrap_gives_no_rate),
      REPLAY(a_total_below_its_local_part_is_withheld),
      REPLAY(traffic_between_the_reads_of_total_and_local_is_no_fault),
      REPLAY(counters_that_never_move_under_load_are_withheld),
      REPLAY(amd_gets_few_rmids_unless_told_otherwise),
      REPLAY(under_mpam_a_class_has_only_its_own_rmids));
