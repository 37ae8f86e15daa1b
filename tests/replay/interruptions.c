// SPDX-License-Identifier: MIT
/* An interval that was counted only in part is withheld, and the next is whole.
 */
#include "replay/replay.h"

#include "base/text.h"

static void expect_withheld_interval(void) {
  next_read();
  expect_targets("");
  expect("_self", "core-withheld=1 dram-withheld=1 plugin-errors=1");
}

static void expect_whole_interval(struct task *task, int cpu) {
  run_ms(task, cpu, 500);
  next_read();
  expect("a", "core-cycles=1e9 core-cpi=2");
  expect("_host", "dram-bandwidth=2e9");
  expect("_self", "core-withheld=0 plugin-errors=0");
}

/* The engines may meet more than one error in such an interval. */
static void expect_hotplug(void) {
  next_read();
  expect_targets("");
  expect("_self", "core-withheld=1 dram-withheld=1");
  assert_true(sent("_self", "plugin-errors") >= 1);
}

TEST(a_cpu_goes_offline_and_comes_back) {
  boot(0);
  struct task *task = spawn("/a", 2);
  start("core dram");
  run_ms(task, 3, 100);
  set_online(3, false);
  expect_hotplug();
  assert_int_equal(logged("3 are online"), 1);
  expect_whole_interval(task, 1);

  set_online(3, true);
  run_ms(task, 3, 100);
  expect_withheld_interval();
  expect_whole_interval(task, 3);
}

TEST(a_cpu_goes_and_comes_between_two_reads) {
  boot(0);
  struct task *task = spawn("/a", 2);
  start("core dram");
  set_online(3, false);
  set_online(3, true);
  run_ms(task, 3, 100);
  expect_hotplug();
  expect_whole_interval(task, 3);
}

TEST(an_ignored_cpu_is_not_counted) {
  struct error error;

  boot(0);
  struct task *task = spawn("/a", 2);
  assert_int_equal(settings_ignore_cpus(&replay.settings, "3", &error), 0);
  start("os");
  run_ms(task, 3, 300);
  run_ms(task, 0, 200);
  set_online(3, false);
  next_read();
  expect("a", "os-cpus=0.2");
}

TEST(a_pause_file_releases_every_counter_at_once) {
  boot(0);
  struct task *task = spawn("/a", 2);
  text_format(replay.settings.pause_file, PATH_MAX, "%s/run/pause",
              fixture.prefix);
  start("core dram");
  fixture_file("run/pause", "\n");
  run_ms(task, 0, 100);
  assert_int_equal(perf_events_open(), 0);
  for (int i = 0; i < 2; i++) {
    next_read();
    expect_targets("");
    expect("_self", "plugin-paused=1 core-withheld=1 plugin-errors=0");
    assert_int_equal(perf_events_open(), 0);
  }

  fixture_remove("run/pause");
  run_ms(task, 0, 100);
  next_read();
  expect_targets("");
  expect_whole_interval(task, 0);
}

TEST(events_that_cannot_be_opened_are_tried_at_each_read) {
  boot(0);
  struct task *task = spawn("/a", 2);
  start("core dram");
  set_online(3, false);
  machine.perf_errno = EIO;
  for (int i = 0; i < 3; i++)
    expect_hotplug();
  machine.perf_errno = 0;
  next_read();
  expect_targets("");
  expect_whole_interval(task, 0);
}

TEST(a_target_without_descriptors_is_left_out_until_there_are_some) {
  boot(0);
  make_cgroup("/first");
  start("core");
  machine.perf_errno = EMFILE;
  struct task *task = spawn("/a", 2);
  next_read();
  expect_targets("first");
  expect("_self", "plugin-targets=1 plugin-targets_dropped=1");
  assert_int_equal(logged("out of descriptors"), 1);

  machine.perf_errno = 0;
  run_ms(task, 0, 100);
  next_read();
  expect_targets("first");
  run_ms(task, 0, 500);
  next_read();
  expect("a", "core-cycles=1e9");
}

TEST(a_cgroup_that_ran_before_its_events_were_open_is_withheld_once) {
  boot(0);
  start("os");
  replay.stalled = true;
  struct task *early = spawn("/early", 1), *prompt = spawn("/prompt", 1);
  run_ms(early, 0, 21);
  replay.stalled = false;
  run_ms(prompt, 0, 100);
  run_ms(early, 0, 100);
  next_read();
  expect_targets("prompt");
  expect("prompt", "os-cpus=0.1");
  expect("_self", "os-withheld=1");
  next_read();
  expect_targets("early prompt");
}

static void expect_fallback(const char *cause) {
  switch_to(0, spawn("/a", 1));
  start("os");
  next_read();
  expect("a", "os-cpus=1");
  assert_string_equal(monitor_engine(replay.monitor), "fd");
  assert_int_equal(logged(cause), 1);
}

TEST(auto_falls_back_to_fd_on_cgroup_v1) {
  boot(.cgroup_v1 = true);
  expect_fallback("bpf cannot work: perf_event is on cgroup v1");
}

TEST(auto_falls_back_to_fd_where_bpf_is_forbidden) {
  boot(0);
  machine.bpf_errno = EPERM;
  expect_fallback("bpf cannot work: not allowed to load BPF");
}

SUITE(EACH_ENGINE(a_cpu_goes_offline_and_comes_back),
      EACH_ENGINE(a_cpu_goes_and_comes_between_two_reads),
      EACH_ENGINE(an_ignored_cpu_is_not_counted),
      EACH_ENGINE(a_pause_file_releases_every_counter_at_once),
      EACH_ENGINE(events_that_cannot_be_opened_are_tried_at_each_read),
      ON_ENGINE("fd",
                a_target_without_descriptors_is_left_out_until_there_are_some),
      ON_ENGINE("fd",
                a_cgroup_that_ran_before_its_events_were_open_is_withheld_once),
      REPLAY(auto_falls_back_to_fd_on_cgroup_v1),
      REPLAY(auto_falls_back_to_fd_where_bpf_is_forbidden));
