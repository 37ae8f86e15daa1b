// SPDX-License-Identifier: MIT
/* From what tasks do to the values of event groups, on both engines. */
#include "replay/replay.h"

TEST(two_cgroups_on_one_cpu_keep_their_own_counts) {
  boot(0);
  struct task *slow = spawn("/slow", 2.5), *fast = spawn("/fast", 0.8);
  make_cgroup("/idle");
  start("os core");
  expect_targets("");

  for (int turn = 0; turn < 10; turn++) {
    switch_to(1, slow);
    pass_ms(30);
    run_ms(fast, 1, 20);
  }
  next_read();
  expect_only(
      "slow",
      "os-cpus=0.3 os-cpus_system=0 os-context_switches=10 os-cpu_migrations=0 "
      "os-page_faults=3e5 core-running=100 core-cycles=6e8 "
      "core-instructions=2.4e8 core-cpi=2.5 core-ipc=0.4");
  expect("fast", "os-cpus=0.2 core-cycles=4e8 core-cpi=0.8 core-ipc=1.25");
  expect_only(
      "idle",
      "os-cpus=0 os-cpus_system=0 os-context_switches=0 os-cpu_migrations=0 "
      "os-page_faults=0 core-cycles=0 core-instructions=0");
  expect("_self", "plugin-targets=3 plugin-errors=0 core-withheld=0");

  next_read();
  expect("slow", "os-cpus=0 core-cycles=0 core-cpi=none");
}

TEST(a_task_that_never_leaves_its_cpu_counts_in_each_interval) {
  boot(0);
  switch_to(1, spawn("/a", 1));
  start("os");
  for (int i = 0; i < 4; i++) {
    next_read();
    expect("a", "os-cpus=1 os-context_switches=0");
  }
}

TEST(rates_are_for_the_time_that_really_passed) {
  boot(0);
  struct task *task = spawn("/a", 1);
  start("os");
  run_ms(task, 0, 1000);
  replay.read_at += 3 * NS_PER_SECOND;
  next_read();
  expect("a", "os-cpus=0.25 os-page_faults=2.5e5");
}

TEST(counts_are_added_before_ratios) {
  boot(0);
  struct task *x = spawn("/pod/x", 4), *y = spawn("/pod/y/deep/er", 0.5);
  select_cgroups("/*", "%{1}");
  select_cgroups("/pod/*", "%{1}");
  select_cgroups("/pod/*", "merged");
  select_cgroups("/**", "nested");
  start("core");
  run_ms(x, 0, 400);
  run_ms(y, 3, 100);
  next_read();
  expect("x", "core-cycles=8e8 core-cpi=4");
  expect("y", "core-cycles=2e8 core-cpi=0.5");
  expect("pod", "core-cycles=1e9 core-instructions=6e8 core-ipc=0.6");
  expect("merged", "core-cycles=1e9 core-instructions=6e8 core-ipc=0.6");
  expect("nested", "core-cycles=1e9 core-instructions=6e8 core-ipc=0.6");
}

TEST(the_root_does_not_count_idle_time) {
  boot(0);
  struct task *task = spawn("/a", 2);
  select_cgroups("/", "root");
  start("os core");
  run_ms(task, 2, 250);
  next_read();
  expect("root", "os-cpus=0.25 core-cycles=5e8 core-cpi=2");
}

TEST(multiplexed_counts_are_scaled_on_each_cpu) {
  boot(0);
  struct task *slow = spawn("/a", 4), *fast = spawn("/a", 1);
  start("os core");
  machine.pmu_percent[0] = 10;
  machine.pmu_percent[1] = 50;
  run_ms(slow, 0, 400);
  run_ms(fast, 1, 400);
  next_read();
  expect("a", "os-cpus=0.8 core-running=30 core-cycles=1.6e9 "
              "core-instructions=1e9 core-cpi=1.6");
}

TEST(time_on_a_starved_cpu_is_estimated_from_the_others) {
  boot(0);
  struct task *task = spawn("/a", 2);
  start("core");
  machine.pmu_percent[1] = 0;
  run_ms(task, 1, 300);
  run_ms(task, 2, 200);
  next_read();
  expect("a", "core-running=40 core-cycles=1e9 core-cpi=2");
}

TEST(a_group_that_hardly_ran_sends_only_running) {
  boot(0);
  struct task *task = spawn("/a", 2);
  start("core");
  machine.pmu_percent[1] = 5;
  run_ms(task, 1, 500);
  next_read();
  expect("a", "core-running=5 core-cycles=1e9");

  machine.pmu_percent[1] = 4;
  run_ms(task, 1, 500);
  next_read();
  expect_only("a", "core-running=4");
  expect("_self", "core-withheld=1");
  assert_int_equal(logged("on the PMU for only 4.0% of the time"), 1);
}

TEST(a_starved_group_names_the_nmi_watchdog) {
  boot(0);
  struct task *task = spawn("/a", 2);
  fixture_file("proc/sys/kernel/nmi_watchdog", "1\n");
  start("core");
  machine.pmu_percent[1] = 0;
  run_ms(task, 1, 50);
  next_read();
  expect_only("a", "core-running=0");
  assert_int_equal(logged("watchdog"), 0); /* it may have missed its turn */

  run_ms(task, 1, 500);
  next_read();
  assert_int_equal(logged("the NMI watchdog holds a counter"), 1);
}

TEST(a_group_too_large_for_the_pmu_takes_turns_in_parts) {
  boot(.counters = 2);
  struct task *task = spawn("/a", 2);
  start("cache");
  machine.pmu_percent[0] = 50;
  run_ms(task, 0, 1000);
  next_read();
  expect_only("a", "cache-running=50 cache-misses=5e6 cache-references=2e7 "
                   "cache-mpki=5 cache-miss=25");
  assert_int_equal(logged("takes turns in 2 parts"), 1);
}

TEST(a_pmu_that_counts_nothing_gives_no_zeros) {
  boot(0);
  struct task *task = spawn("/a", 1);
  define_groups("{\"groups\": [{\"name\": \"rare\", \"events\": [\"r0\"]}]}");
  start("core rare");
  run_ms(task, 0, 500);
  next_read();
  expect("a", "core-cpi=1 rare-r0=0");

  machine.pmu_counts_nothing = true;
  run_ms(task, 0, 500);
  next_read();
  expect_only("a", "core-running=100 rare-running=100");
  expect("_self", "core-withheld=1 rare-withheld=1");
  assert_int_equal(logged("\"core\" but counts next to nothing"), 1);

  machine.pmu_counts_nothing = false;
  run_ms(task, 0, 500);
  next_read();
  expect("a", "core-cpi=1 rare-r0=0");
}

TEST(two_kinds_of_core_are_never_estimated_from_each_other) {
  boot(.hybrid = true);
  struct task *task = spawn("/a", 2);
  start("core");
  machine.pmu_percent[3] = 25;
  run_ms(task, 0, 100);
  run_ms(task, 3, 400);
  next_read();
  expect("a", "core-running=40 core-cycles=1e9 core-cpi=2");

  machine.pmu_percent[3] = 0;
  run_ms(task, 0, 100);
  run_ms(task, 3, 400);
  next_read();
  expect_only("a", "core-running=20");
}

TEST(without_a_pmu_only_os_is_collected) {
  boot(.no_pmu = true);
  switch_to(0, spawn("/a", 1));
  start("os core cache");
  next_read();
  expect_only(
      "a",
      "os-cpus=1 os-cpus_system=0 os-context_switches=0 os-cpu_migrations=0 "
      "os-page_faults=1e6");
  expect("_self", "os-available=1 core-available=0 cache-available=0 "
                  "core-withheld=0 plugin-errors=0");
  assert_int_equal(logged("core, cache are not collected: this host has no"),
                   1);
}

TEST(memory_bandwidth_is_sent_for_the_host_and_each_socket) {
  boot(0);
  struct task *task = spawn("/a", 1);
  start("dram");
  run_ms(task, 1, 200);
  run_ms(task, 3, 800);
  next_read();
  expect_targets("_host");
  expect("_host", "dram-bandwidth=4e9 dram-bandwidth_read=3e9 "
                  "dram-bandwidth_write=1e9 dram-bandwidth-socket0=8e8 "
                  "dram-bandwidth-socket1=3.2e9");
}

TEST(each_cpus_counts_add_up_to_the_total) {
  boot(.counters = 2);
  struct task *x = spawn("/pod/x", 2), *y = spawn("/pod/y", 1);
  make_cgroup("/idle");
  select_cgroups("/pod/*", "merged");
  select_cgroups("/idle", "idle");
  replay.settings.by_cpu = true;
  start("os cache");
  machine.pmu_percent[1] = 50;
  machine.pmu_percent[2] = 0;
  run_ms(x, 0, 200);
  run_ms(y, 0, 100);
  run_ms(x, 1, 100);
  run_ms(x, 2, 100);
  next_read();

  /* CPU 2 was starved, and is estimated from the 2.5e6 misses in 400 ms. */
  expect("merged", "cache-misses=3.125e6 cache-misses-cpu0=2e6 "
                   "cache-misses-cpu1=5e5 cache-misses-cpu2=6.25e5 "
                   "cache-misses-cpu3=0 cache-references-cpu0=8e6 "
                   "cache-mpki-cpu0=none os-page_faults-cpu0=3e5 "
                   "os-page_faults-cpu2=1e5");
  expect("idle", "cache-misses-cpu3=0 os-page_faults-cpu0=0");
}

TEST(the_interval_and_the_parts_of_cpu_time_are_events) {
  boot(0);
  struct task *task = spawn("/a", 1);
  make_cgroup("/idle");
  task->system_percent = 25;
  define_groups(
      "{\"groups\": [{\"name\": \"g\", \"events\": [\"duration_time\"]},"
      "{\"name\": \"t\", \"events\": [\"user_time\", \"cpu-time\"]}]}");
  start("g t");
  run_ms(task, 0, 400);
  next_read();
  expect("a", "g-duration_time=1e9 t-user_time=3e8");
  expect("idle", "g-duration_time=1e9 t-user_time=0");
}

SUITE(EACH_ENGINE(two_cgroups_on_one_cpu_keep_their_own_counts),
      EACH_ENGINE(a_task_that_never_leaves_its_cpu_counts_in_each_interval),
      EACH_ENGINE(rates_are_for_the_time_that_really_passed),
      EACH_ENGINE(counts_are_added_before_ratios),
      EACH_ENGINE(the_root_does_not_count_idle_time),
      EACH_ENGINE(multiplexed_counts_are_scaled_on_each_cpu),
      EACH_ENGINE(time_on_a_starved_cpu_is_estimated_from_the_others),
      EACH_ENGINE(a_group_that_hardly_ran_sends_only_running),
      EACH_ENGINE(a_starved_group_names_the_nmi_watchdog),
      EACH_ENGINE(a_group_too_large_for_the_pmu_takes_turns_in_parts),
      EACH_ENGINE(a_pmu_that_counts_nothing_gives_no_zeros),
      EACH_ENGINE(two_kinds_of_core_are_never_estimated_from_each_other),
      EACH_ENGINE(without_a_pmu_only_os_is_collected),
      EACH_ENGINE(memory_bandwidth_is_sent_for_the_host_and_each_socket),
      EACH_ENGINE(each_cpus_counts_add_up_to_the_total),
      EACH_ENGINE(the_interval_and_the_parts_of_cpu_time_are_events));
