// SPDX-License-Identifier: MIT
/* The sched group: how long tasks wait for a CPU, and who has it meanwhile. */
#include "replay/replay.h"

#include "base/text.h"
#include "sched/tables.h"

TEST(a_wait_is_divided_among_those_who_had_the_cpu) {
  boot(0);
  struct task *web = spawn("/web", 1), *own = spawn("/web/helper", 1);
  struct task *big = spawn("/big", 1), *small = spawn("/small", 1);
  make_cgroup("/idle");
  start("sched");
  queue_on(1, web);
  run_ms(big, 1, 300);
  run_ms(own, 1, 50);
  run_ms(small, 1, 100);
  pass_ms(10); /* the CPU is idle, and slow to wake */
  run_ms(web, 1, 20);
  next_read();
  expect_only("web", "sched-waiting=0.46 sched-waiting_others=0.4 "
                     "sched-delaying=0 sched-latency_mean=0.23 "
                     "sched-latency_p99=0.46");
  expect_neighbours("web", "big=0.3 small=0.1");
  expect("big", "sched-waiting=0 sched-delaying=0.3 sched-latency_mean=0");
  expect_only("idle",
              "sched-waiting=0 sched-waiting_others=0 sched-delaying=0");

  next_read();
  expect_only("web", "sched-waiting=0 sched-waiting_others=0 sched-delaying=0");
}

TEST(a_wait_for_the_observer_blames_no_cgroup) {
  boot(0);
  struct task *web = spawn("/web", 1), *hog = spawn("/login", 1);
  struct task *observer = spawn("/login", 1);
  replay.settings.observer = observer->tid;
  start("sched");
  queue_on(1, web);
  run_ms(observer, 1, 300);
  run_ms(hog, 1, 100);
  run_ms(web, 1, 20);
  next_read();
  expect_neighbours("web", "login=0.1");
  assert_near(snapshot_waits_of(&replay.snapshot, "web")->observer, 0.3);
}

TEST(a_neighbour_on_another_cpu_delays_nobody) {
  boot(0);
  struct task *first = spawn("/web", 1), *second = spawn("/web", 1);
  switch_to(0, spawn("/hog", 1));
  start("sched");
  switch_to(1, first);
  queue_on(1, second);
  pass_ms(400);
  preempt_with(1, second);
  next_read();
  expect("web", "sched-waiting=1 sched-waiting_others=0");
  expect("hog", "sched-delaying=0");
}

TEST(who_is_a_neighbour_depends_on_the_target) {
  boot(0);
  struct task *app = spawn("/pod/app", 1), *sidecar = spawn("/pod/sidecar", 1);
  struct task *batch = spawn("/other/batch/deep", 1);
  struct task *stray = spawn("/pod/app-not", 1);
  select_cgroups("/*", "%{1}");
  select_cgroups("/pod/app", "app");
  select_cgroups("/pod/sidecar", "sidecar");
  select_cgroups("/other/*", "%{1}");
  start("sched");
  queue_on(0, app);
  run_ms(sidecar, 0, 100);
  run_ms(batch, 0, 200);
  run_ms(stray, 0, 50);
  run_ms(app, 0, 10);
  next_read();
  expect("app", "sched-waiting=0.35 sched-waiting_others=0.35");
  expect_neighbours("app", "batch=0.2 sidecar=0.1 /pod/app-not=0.05");
  expect("pod", "sched-waiting=0.35 sched-waiting_others=0.2 sched-delaying=0");
  expect_neighbours("pod", "batch=0.2");
  expect("sidecar", "sched-delaying=0.1");
  expect("other", "sched-delaying=0.2");
}

TEST(a_task_that_never_gets_the_cpu_waits_in_each_interval) {
  boot(0);
  struct task *starved = spawn("/starved", 1);
  switch_to(2, spawn("/hog", 1));
  queue_on(2, starved);
  pass_ms(5000);
  start("sched");
  for (int i = 0; i < 3; i++) {
    next_read();
    expect_only("starved",
                "sched-waiting=1 sched-waiting_others=1 sched-delaying=0");
    expect("hog", "sched-delaying=1");
  }
  pass_ms(250);
  run_ms(starved, 2, 10);
  next_read();
  expect("starved", "sched-waiting=0.25 sched-latency_mean=8.25");
}

TEST(a_wait_on_two_cpus_blames_the_holder_of_each) {
  boot(0);
  struct task *web = spawn("/web", 1);
  switch_to(0, spawn("/first", 1));
  switch_to(1, spawn("/second", 1));
  start("sched");
  queue_on(0, web);
  pass_ms(200);
  queue_on(1, web);
  pass_ms(100);
  run_ms(web, 2, 10); /* an idle CPU takes it */
  next_read();
  expect("web", "sched-waiting=0.3 sched-latency_mean=0.3");
  expect_neighbours("web", "first=0.2 second=0.1");
}

/* It waits for 10 ms, is throttled for 70, and waits for 5 more. */
static void meet_limit(const char *limited, struct task *web,
                       struct task *hog) {
  switch_to(0, web);
  pass_ms(15);
  preempt_with(0, hog);
  pass_ms(10);
  throttle(limited);
  pass_ms(70);
  unthrottle(limited);
  pass_ms(5);
}

TEST(a_wait_under_a_limit_is_left_out_and_blames_nobody) {
  boot(0);
  struct task *web = spawn("/slice/web", 1), *hog = spawn("/hog", 1);
  select_cgroups("/slice/web", "web");
  select_cgroups("/hog", "hog");
  start("sched");
  for (int i = 0; i < 8; i++)
    meet_limit(i < 4 ? "/slice/web" : "/slice", web, hog);
  run_ms(web, 0, 1);
  next_read();
  expect("web", "sched-waiting=0.12 sched-waiting_others=0.12");
  expect("hog", "sched-delaying=0.12");
}

TEST(so_is_the_wait_of_a_task_that_wakes_while_throttled) {
  boot(0);
  struct task *web = spawn("/web", 1), *hog = spawn("/hog", 1);
  start("sched");
  switch_to(0, hog);
  throttle("/web");
  pass_ms(50);
  queue_on(0, web);
  pass_ms(30);
  unthrottle("/web");
  pass_ms(2);
  run_ms(web, 0, 1);

  /* A throttle that it slept through explains nothing. */
  switch_to(0, hog);
  throttle("/web");
  pass_ms(50);
  unthrottle("/web");
  pass_ms(1);
  queue_on(0, web);
  pass_ms(8);
  run_ms(web, 0, 1);
  next_read();
  expect("web", "sched-waiting=0.01");
  expect_neighbours("web", "hog=0.01");
}

TEST(a_read_during_a_throttle_blames_nobody) {
  boot(0);
  struct task *web = spawn("/web", 1);
  switch_to(0, spawn("/hog", 1));
  start("sched");
  throttle("/web");
  queue_on(0, web);
  next_read();
  expect("web", "sched-waiting=0");
  pass_ms(100);
  unthrottle("/web");
  run_ms(web, 0, 10);
  next_read();
  expect("web", "sched-waiting=0 sched-latency_mean=0");
}

/* Each round takes 40 us: three parts for the first, and one for the second. */
static void take_turns(struct task *first, struct task *second,
                       unsigned rounds) {
  for (unsigned i = 0; i < rounds; i++) {
    switch_to(0, first);
    machine_pass(30 * NS_PER_US);
    switch_to(0, second);
    machine_pass(10 * NS_PER_US);
  }
}

TEST(a_wait_over_many_slices_is_divided_by_sampling) {
  boot(0);
  struct task *web = spawn("/web", 1);
  struct task *big = spawn("/big", 1), *small = spawn("/small", 1);
  start("sched");
  for (int i = 0; i < 50; i++) {
    queue_on(0, web);
    take_turns(big, small, 15);
    run_ms(web, 0, 0);
  }
  next_read();
  expect("web", "sched-waiting=0.03 sched-waiting_others=0.03");
  assert_true(fabs(sent("big", "sched-delaying") - 0.0225) < 0.001);
}

TEST(what_the_history_no_longer_has_is_blamed_on_nobody) {
  boot(0);
  struct task *web = spawn("/web", 1), *gone = spawn("/gone", 1);
  struct task *big = spawn("/big", 1), *small = spawn("/small", 1);
  start("sched");
  queue_on(0, web);
  run_ms(gone, 0, 800);
  take_turns(big, small, SCHED_HISTORY / 2 + 1);
  run_ms(web, 0, 1);
  next_read();
  expect("web", "sched-waiting=0.841 sched-waiting_others=none");
  expect("gone", "sched-delaying=0");
  assert_true(sent("big", "sched-delaying") < 0.11);
}

TEST(the_slowest_percent_of_waits) {
  boot(0);
  struct task *web = spawn("/web", 1);
  start("sched");
  for (uint64_t i = 0; i < 200; i++) {
    queue_on(0, web);
    pass_ms(i < 2 ? 50 : i < 4 ? 3 : 1);
    run_ms(web, 0, 1);
  }
  next_read();
  expect("web", "sched-latency_mean=0.00151 sched-latency_p99=0.003");
}

TEST(a_skipped_switch_loses_no_wait) {
  boot(0);
  struct task *web = spawn("/web", 1), *hog = spawn("/hog", 1);
  start("sched");
  switch_to(0, hog);
  queue_on(0, web);
  pass_ms(100);
  machine.skips_bpf = true;
  switch_to(0, web);
  machine.skips_bpf = false;
  pass_ms(20);
  switch_to(0, NULL);
  next_read();
  expect("web", "sched-waiting=0.1 sched-latency_mean=0.1");
  expect_neighbours("web", "hog=0.1");
}

TEST(a_sleep_that_the_kernel_counts_as_a_wait_is_left_out) {
  boot(0);
  struct task *web = spawn("/web", 1), *hog = spawn("/hog", 1);
  start("sched");
  run_ms(web, 0, 10);
  switch_to(1, hog);
  web->asleep_in_queue = true;
  queue_on(1, web); /* the balancer moves it, and starts its wait */
  next_read();
  expect("web", "sched-waiting=0");
  pass_ms(500);
  web->asleep_in_queue = false;
  run_ms(web, 1, 10);
  next_read();
  expect("web", "sched-waiting=0 sched-latency_mean=none");

  /* A kernel without that fault starts the wait when the task wakes. */
  switch_to(0, hog);
  web->asleep_in_queue = true;
  queue_on(0, web);
  web->last_queued = 0;
  pass_ms(500);
  web->asleep_in_queue = false;
  queue_on(0, web);
  pass_ms(3);
  run_ms(web, 0, 10);
  next_read();
  expect("web", "sched-waiting=0.003 sched-latency_mean=0.003");
}

TEST(a_full_table_of_waits_costs_only_sched) {
  char path[16];

  boot(0);
  struct task *web = spawn("/a/web", 1), *hog = spawn("/a/hog", 1);
  start("os sched");
  replay.stalled = true;
  for (int victim = 0; victim < 64; victim++) {
    text_format(path, sizeof(path), "/a/v%d", victim);
    web->cgroup = make_cgroup(path);
    for (int neighbour = 0; neighbour < 64; neighbour++) {
      text_format(path, sizeof(path), "/a/n%d", neighbour);
      hog->cgroup = make_cgroup(path);
      switch_to(0, hog);
      queue_on(0, web);
      machine.now += NS_PER_US;
      switch_to(0, web);
    }
  }
  replay.read_at += 4096 * NS_PER_US;
  next_read();
  assert_near(sent("a", "os-context_switches") * replay.snapshot.seconds, 8191);
  expect("a", "sched-waiting=none");
  expect("_self", "sched-withheld=1 plugin-errors=1");
}

TEST(waits_on_an_ignored_cpu_are_left_out) {
  struct error error;

  boot(0);
  struct task *web = spawn("/web", 1);
  assert_int_equal(settings_ignore_cpus(&replay.settings, "3", &error), 0);
  start("sched");
  queue_on(3, web);
  pass_ms(100);
  queue_on(0, web);
  pass_ms(20);
  run_ms(web, 0, 10);
  next_read();
  expect("web", "sched-waiting=0.02");
}

static void expect_missing(const char *cause) {
  switch_to(0, spawn("/a", 1));
  start("os sched");
  next_read();
  expect("a", "os-cpus=1 sched-waiting=none");
  expect("_self", "sched-available=0");
  assert_int_equal(logged(cause), 1);
}

TEST(it_says_that_it_needs_the_bpf_engine) {
  boot(0);
  expect_missing("sched is not collected: it needs the bpf engine");
}

TEST(it_says_why_there_is_no_bpf) {
  boot(0);
  machine.bpf_errno = EPERM;
  expect_missing("sched is not collected: it needs BPF: not allowed");
}

TEST(it_says_what_the_kernel_lacks) {
  boot(.no_sched_info = true);
  expect_missing("it needs CONFIG_SCHED_INFO");
}

SUITE(REPLAY(a_wait_is_divided_among_those_who_had_the_cpu),
      REPLAY(a_wait_for_the_observer_blames_no_cgroup),
      REPLAY(a_neighbour_on_another_cpu_delays_nobody),
      REPLAY(who_is_a_neighbour_depends_on_the_target),
      REPLAY(a_task_that_never_gets_the_cpu_waits_in_each_interval),
      REPLAY(a_wait_on_two_cpus_blames_the_holder_of_each),
      REPLAY(a_wait_under_a_limit_is_left_out_and_blames_nobody),
      REPLAY(so_is_the_wait_of_a_task_that_wakes_while_throttled),
      REPLAY(a_read_during_a_throttle_blames_nobody),
      REPLAY(a_wait_over_many_slices_is_divided_by_sampling),
      REPLAY(what_the_history_no_longer_has_is_blamed_on_nobody),
      REPLAY(the_slowest_percent_of_waits),
      REPLAY(a_skipped_switch_loses_no_wait),
      REPLAY(a_sleep_that_the_kernel_counts_as_a_wait_is_left_out),
      REPLAY(a_full_table_of_waits_costs_only_sched),
      REPLAY(waits_on_an_ignored_cpu_are_left_out),
      ON_ENGINE("fd", it_says_that_it_needs_the_bpf_engine),
      REPLAY(it_says_why_there_is_no_bpf),
      REPLAY(it_says_what_the_kernel_lacks));
