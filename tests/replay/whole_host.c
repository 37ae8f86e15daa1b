// SPDX-License-Identifier: MIT
/* _host and _other: nothing that runs is invisible, or counted twice. */
#include "replay/replay.h"

#define ID "0123456789abcccccccccccccccccccccccccccccccccccccccccccccccccccc"

static void start_whole(const char *groups) {
  replay.settings.whole_host = true;
  start(groups);
}

TEST(the_outermost_targets_and_other_add_up_to_the_host) {
  boot(0);
  struct task *inner = spawn("/pod/app", 1), *beside = spawn("/pod/init", 1);
  struct task *web = spawn("/web", 1), *stray = spawn("/stray", 1);
  struct task *in_root = spawn("", 1);
  select_cgroups("/pod", "pod");
  select_cgroups("/pod/app", "app");
  select_cgroups("/web", "web");
  select_cgroups("/web", "again");
  start_whole("os");
  stray->system_percent = 50;
  run_ms(inner, 0, 100);
  run_ms(beside, 1, 50);
  run_ms(web, 2, 200);
  run_ms(stray, 3, 300);
  run_ms(in_root, 0, 20);
  next_read();
  expect("pod", "os-cpus=0.15");
  expect("_other", "os-cpus=0.32 os-cpus_system=0.15");
  expect("_host", "os-cpus=0.67 os-cpus_system=0.15");
  expect("_self", "plugin-targets=4");

  next_read();
  expect("_other", "os-cpus=0");
  expect("_host", "os-cpus=0");
}

TEST(other_is_exact_where_the_hosts_samples_fall_short) {
  boot(0);
  struct task *web = spawn("/web", 1), *stray = spawn("/stray", 1);
  select_cgroups("/web", "web");
  start_whole("os");
  run_ms(web, 0, 104);
  run_ms(stray, 0, 5); /* /proc/stat now shows ten ticks of 10 ms */
  next_read();
  expect("_other", "os-cpus=0.005");
  expect("_host", "os-cpus=0.109");
}

TEST(only_bpf_has_the_counts_of_the_whole_host) {
  boot(0);
  struct task *web = spawn("/web", 1), *stray = spawn("/stray", 1);
  select_cgroups("/web", "web");
  start_whole("os core");
  run_ms(web, 0, 100);
  run_ms(stray, 0, 10);
  next_read();
  if (replay.settings.engine == ENGINE_FD) {
    expect_only("_other", "os-cpus=0.01 os-cpus_system=0");
    return;
  }
  expect_only("_other", "os-cpus=0.01 os-cpus_system=0 os-page_faults=10000 "
                        "os-context_switches=1 os-cpu_migrations=0");
  expect("_host", "os-page_faults=110000 os-context_switches=2");
}

TEST(a_job_that_has_gone_stays_with_its_target) {
  boot(0);
  select_cgroups("/jobs/*", "jobs");
  start_whole("os");
  struct task *job = spawn("/jobs/1", 1), *stray = spawn("/stray", 1);
  run_ms(job, 0, 100);
  run_ms(stray, 0, 200);
  end_task(job);
  end_task(stray);
  remove_cgroup("/jobs/1");
  remove_cgroup("/stray");
  next_read();
  expect("jobs", "os-cpus=0.1");
  expect("_other", "os-cpus=0.2");
}

TEST(what_has_no_place_no_name_or_no_os_is_in_other) {
  boot(0);
  struct task *placed = spawn("/a.service", 1), *left = spawn("/b.service", 1);
  struct task *silent = spawn("/silent", 1);
  strings_add(&select_cgroups("/silent", "silent")->collect, "core");
  settings_add_block(&replay.settings)->kinds = KIND_DEFAULT;
  replay.settings.max_targets = 2;
  struct task *nameless = spawn("/docker/" ID, 1);
  start_whole("os");
  run_ms(placed, 0, 400);
  run_ms(left, 0, 100);
  run_ms(silent, 0, 20);
  run_ms(nameless, 0, 50);
  next_read();
  expect("service-a", "os-cpus=0.4");
  expect("_other", "os-cpus=0.17");
}

TEST(other_is_not_blamed_for_a_target_that_is_withheld) {
  boot(0);
  select_cgroups("/late", "late");
  start_whole("os");
  replay.stalled = true;
  run_ms(spawn("/late", 1), 0, 300);
  next_read();
  expect("late", "os-cpus=none");
  expect("_other", "os-cpus=none");
  expect("_host", "os-cpus=0.3");
}

TEST(a_cgroup_cannot_be_named_other) {
  boot(0);
  make_cgroup("/_other");
  start("os");
  next_read();
  expect_targets("_other-7aa16bec");
}

TEST(other_waits_and_delays_like_a_target) {
  boot(0);
  struct task *web = spawn("/web", 1);
  struct task *one = spawn("/one", 1), *two = spawn("/two", 1);
  select_cgroups("/web", "web");
  start_whole("sched");
  queue_on(0, web);
  queue_on(0, two);
  run_ms(one, 0, 100);
  run_ms(web, 0, 50);
  run_ms(two, 0, 10);
  next_read();
  expect("_other",
         "sched-waiting=0.15 sched-waiting_others=0.05 sched-delaying=0.1");
  expect_neighbours("_other", "web=0.05");
  expect_neighbours("web", "_other=0.1");
}

SUITE(EACH_ENGINE(the_outermost_targets_and_other_add_up_to_the_host),
      EACH_ENGINE(other_is_exact_where_the_hosts_samples_fall_short),
      EACH_ENGINE(only_bpf_has_the_counts_of_the_whole_host),
      EACH_ENGINE(a_job_that_has_gone_stays_with_its_target),
      EACH_ENGINE(what_has_no_place_no_name_or_no_os_is_in_other),
      ON_ENGINE("fd", other_is_not_blamed_for_a_target_that_is_withheld),
      REPLAY(a_cgroup_cannot_be_named_other),
      REPLAY(other_waits_and_delays_like_a_target));
