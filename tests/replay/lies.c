// SPDX-License-Identifier: MIT
/* Counters that lie, as they do in VMs, and hosts that restrict them. */
#include "replay/replay.h"

#include <linux/perf_event.h>

#define RAW(config, per_cycle)                                                 \
  { PERF_TYPE_RAW, config, per_cycle }
#define GENERIC(name, per_cycle)                                               \
  { PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name, per_cycle }
#define RATES(...) ((const struct event_rate[]){__VA_ARGS__, {0}})

/* Of 5 slots, 30% retire, 23% lack instructions and 36% wait in the back end.
 */
#define ICE_LAKE_GENERAL                                                       \
  RAW(0x1a4, 5), RAW(0x2c2, 1.5), RAW(0x19c, 1.25), RAW(0x2a4, 1.75),          \
      RAW(0x100d, 0.1), RAW(0x104010d, 0.01)
#define ICE_LAKE_SHARES                                                        \
  "topdown-retiring=30 topdown-frontend_bound=23 topdown-backend_bound=36 "    \
  "topdown-bad_speculation=11"

static void run_and_read(struct task *task) {
  run_ms(task, 1, 500);
  next_read();
}

TEST(an_event_that_never_moves_is_withheld_until_it_does) {
  boot(.counters = 8);
  struct task *task = spawn("/a", 2);
  make_cgroup("/idle");
  machine.rates = RATES(GENERIC(CACHE_MISSES, 0));
  start("cache");
  run_and_read(task);
  expect_only("a", "cache-running=100 cache-references=1e7");
  expect_only("idle", "cache-references=0");
  expect("_self", "cache-withheld=1");
  assert_int_equal(logged("cache-misses has never moved in any target"), 1);

  machine.rates = NULL;
  run_and_read(task);
  expect("a", "cache-mpki=5");
  machine.rates = RATES(GENERIC(CACHE_MISSES, 0));
  run_and_read(task);
  expect("a", "cache-misses=0 cache-mpki=0");
}

TEST(a_rare_events_zero_is_believed_only_if_the_common_ones_move) {
  boot(.cpuinfo = INTEL_IN_A_VM);
  struct task *task = spawn("/a", 1);
  start("numa");
  run_and_read(task);
  expect_only("a", "numa-running=100");

  machine.rates = RATES(RAW(0x1d3, 0.01));
  run_and_read(task);
  expect("a", "numa-local=1e7 numa-remote=0 numa-remote_share=0");
}

#define OWN_GROUPS                                                             \
  "{\"groups\": [{\"name\": \"own\", \"events\": [\"r1c3\"]}, {\"name\": "     \
  "\"rare\", \"events\": [{\"event\": \"r1c3\", \"rare\": true}]}]}"

TEST(a_users_event_is_doubted_in_a_vm) {
  boot(.cpuinfo = INTEL_IN_A_VM);
  struct task *task = spawn("/a", 1);
  define_groups(OWN_GROUPS);
  start("own rare");
  run_and_read(task);
  expect("a", "own-r1c3=none rare-r1c3=0");
  assert_int_equal(logged("in a group file as \"rare\""), 1);
}

TEST(a_users_event_is_believed_on_bare_metal) {
  boot(.cpuinfo = AMD_ZEN(25));
  struct task *task = spawn("/a", 1);
  define_groups(OWN_GROUPS);
  start("own");
  run_and_read(task);
  expect("a", "own-r1c3=0");
}

TEST(a_total_below_its_part_is_withheld) {
  boot(0);
  struct task *task = spawn("/a", 1);
  start("cache");
  machine.rates = RATES(GENERIC(CACHE_MISSES, 0.03));
  run_and_read(task);
  expect_only("a", "cache-running=100");
  expect("_self", "cache-withheld=1");
  assert_int_equal(logged("they break is: misses <= references"), 1);
}

TEST(shares_that_read_slots_give_way_to_general_counters) {
  boot(.counters = 8, .cpuinfo = INTEL_IN_A_VM, .slots = true);
  struct task *task = spawn("/a", 1);
  machine.rates =
      RATES(ICE_LAKE_GENERAL, RAW(0x400, 5), RAW(0x8000, 5.001),
            RAW(0x8100, 5.002), RAW(0x8200, 5.003), RAW(0x8300, 5.004));
  define_groups("{\"groups\": [{\"name\": \"own\", \"events\": "
                "[\"topdown-retiring\"]}]}");
  start("topdown own");
  run_and_read(task);
  expect_only("a", ICE_LAKE_SHARES " topdown-running=100");
  assert_int_equal(logged("own is not collected: each topdown-* event reads"),
                   1);
}

TEST(shares_that_do_not_add_up_are_withheld) {
  boot(.counters = 8, .cpuinfo = INTEL_IN_A_VM, .slots = true);
  struct task *task = spawn("/a", 1);
  machine.rates = RATES(RAW(0x400, 5), RAW(0x8000, 1), RAW(0x8100, 0.5),
                        RAW(0x8200, 1), RAW(0x8300, 1));
  start("topdown");
  run_and_read(task);
  expect_only("a", "topdown-running=100");
  assert_int_equal(logged("shares add up to slots"), 1);

  machine.rates = RATES(ICE_LAKE_GENERAL, RAW(0x400, 5), RAW(0x8000, 1.5),
                        RAW(0x8100, 0.5), RAW(0x8200, 1.25), RAW(0x8300, 1.75));
  run_and_read(task);
  expect("a", ICE_LAKE_SHARES);
}

TEST(more_retiring_than_slots_is_withheld) {
  boot(.counters = 8, .cpuinfo = INTEL_IN_A_VM);
  struct task *task = spawn("/a", 1);
  machine.rates = RATES(ICE_LAKE_GENERAL);
  start("topdown");
  machine.rates = RATES(RAW(0x2c2, 8.4), ICE_LAKE_GENERAL);
  run_and_read(task);
  expect_only("a", "topdown-running=100");
}

TEST(an_arm_cpu_without_retired_branches_says_what_it_counts) {
  boot(.counters = 8, .cpuinfo = ARM_PART(0xd08));
  struct task *task = spawn("/a", 1);
  machine.rates =
      RATES(GENERIC(BRANCH_INSTRUCTIONS, 0.2), GENERIC(BRANCH_MISSES, 0.01));
  start("branch cache");
  run_and_read(task);
  expect("a", "branch-miss=5");
  assert_int_equal(logged("only run speculatively"), 1);
  assert_int_equal(logged("cache differs on this CPU: it counts the level 1"),
                   1);
}

static void mediate(void) {
  fixture_file("sys/module/kvm_intel/parameters/enable_mediated_pmu", "Y\n");
}

TEST(beside_a_guest_that_owns_the_pmu_the_host_is_counted) {
  boot(0);
  struct task *task = spawn("/a", 2);
  mediate();
  machine.guest_owns_pmu = true;
  start("core");
  run_and_read(task);
  expect("a", "core-cpi=2");
  assert_int_equal(logged("leave out the time in guests"), 1);
}

TEST(our_events_make_way_when_kvm_is_loaded_later) {
  boot(0);
  struct task *task = spawn("/a", 2);
  start("core");
  assert_true(perf_events_counting_guests() > 0);
  mediate();
  run_and_read(task);
  expect("a", "core-cpi=none");
  assert_int_equal(perf_events_counting_guests(), 0);
  run_and_read(task);
  expect("a", "core-cycles=1e9");
}

TEST(a_refusal_by_selinux_is_named) {
  boot(0);
  fixture_file("sys/fs/selinux/enforce", "1");
  fixture_file("proc/self/attr/current", "system_u:system_r:collectd_t:s0");
  machine.perf_errno = machine.bpf_errno = EACCES;
  start("os core");
  assert_int_equal(logged("not allowed to load BPF, and SELinux confines"), 1);
  assert_int_equal(logged("not allowed to count, and SELinux confines this "
                          "process as \"system_u:system_r:collectd_t:s0\""),
                   1);
  assert_int_equal(logged("run as root"), 0);
}

TEST(apparmor_is_not_blamed_for_a_missing_capability) {
  boot(0);
  fixture_file("proc/self/attr/current", "docker-default (enforce)");
  fixture_file("proc/self/status", "Name:\tc\nCapEff:\t00000000a80425fb\n");
  machine.perf_errno = machine.bpf_errno = EACCES;
  start("os core");
  assert_int_equal(logged("AppArmor"), 0);
  assert_true(logged("CAP_PERFMON") > 0);
}

/* One CPU moves a line in 16 ns, so the counter of reads is full in 70 days. */
TEST(a_memory_controller_is_reopened_before_its_counter_is_full) {
  boot(0);
  switch_to(0, spawn("/a", 1));
  start("dram");
  for (int week = 0; week < 15; week++) {
    replay.read_at += (7 * 24 * 3600 - 1) * NS_PER_SECOND;
    next_read();
    expect("_host", "dram-bandwidth_read=3e9");
  }
}

TEST(taking_turns_is_mentioned_once) {
  boot(0);
  struct task *task = spawn("/a", 1);
  start("core");
  run_and_read(task);
  assert_int_equal(logged("wakes every CPU"), 0);
  machine.pmu_percent[1] = 50;
  run_and_read(task);
  run_and_read(task);
  assert_int_equal(logged("wakes every CPU"), 1);
}

SUITE(EACH_ENGINE(an_event_that_never_moves_is_withheld_until_it_does),
      EACH_ENGINE(a_rare_events_zero_is_believed_only_if_the_common_ones_move),
      EACH_ENGINE(a_users_event_is_doubted_in_a_vm),
      EACH_ENGINE(a_users_event_is_believed_on_bare_metal),
      EACH_ENGINE(a_total_below_its_part_is_withheld),
      EACH_ENGINE(shares_that_read_slots_give_way_to_general_counters),
      EACH_ENGINE(shares_that_do_not_add_up_are_withheld),
      EACH_ENGINE(more_retiring_than_slots_is_withheld),
      REPLAY(an_arm_cpu_without_retired_branches_says_what_it_counts),
      EACH_ENGINE(beside_a_guest_that_owns_the_pmu_the_host_is_counted),
      EACH_ENGINE(our_events_make_way_when_kvm_is_loaded_later),
      REPLAY(a_refusal_by_selinux_is_named),
      REPLAY(apparmor_is_not_blamed_for_a_missing_capability),
      REPLAY(a_memory_controller_is_reopened_before_its_counter_is_full),
      REPLAY(taking_turns_is_mentioned_once));
