// SPDX-License-Identifier: MIT
/* From scripted fights for a CPU to the warnings about them. */
#include "replay/replay.h"

#include "base/text.h"

/* Every finding so far, each on a line. */
static char said[4096];

static void start_contention(const char *groups) {
  *said = '\0';
  replay.settings.contention = CONTENTION_DEFAULTS;
  start(groups);
}

static void read_and_listen(void) {
  char line[256];
  size_t count;

  next_read();
  const struct finding *findings = monitor_findings(replay.monitor, &count);
  for (size_t i = 0; i < count; i++) {
    finding_describe(&findings[i], line, sizeof(line));
    text_append(said, sizeof(said), "%s\n", line);
  }
}

struct turn {
  struct task *task;
  uint64_t ms;
};

/*
 * In each interval the victim waits for these turns, and then runs for 50 ms.
 */
#define fight(intervals, victim, ...)                                          \
  fight_with(intervals, victim, (struct turn[]){__VA_ARGS__, {NULL, 0}})

static void fight_with(int intervals, struct task *victim,
                       const struct turn *turns) {
  for (int i = 0; i < intervals; i++) {
    queue_on(0, victim);
    for (const struct turn *turn = turns; turn->task; turn++)
      run_ms(turn->task, 0, turn->ms);
    run_ms(victim, 0, 50);
    read_and_listen();
  }
}

TEST(a_small_victim_without_psi_and_hogs_that_were_there_first) {
  boot(.no_pmu = true, .no_psi = true);
  struct task *big = spawn("/big", 1), *small = spawn("/small", 1);
  switch_to(0, big);
  start_contention("os");
  struct task *web = spawn("/web", 1);
  fight(4, web, {big, 75}, {small, 25});
  assert_string_equal(said, "");
  expect("web", "os-cpus=0.05 contention-slowdown=3 contention-victim=none");

  fight(20, web, {big, 75}, {small, 25});
  assert_string_equal(said,
                      "web is slowed: it waited 100 ms a second for other "
                      "cgroups; suspect big caused 75% of that, small 25%\n");
  expect("web", "contention-victim=1");
  expect("big", "contention-suspect=0.75 contention-slowdown=1");

  *said = '\0';
  fight(29, web, {big, 1});
  assert_string_equal(said, "");
  fight(1, web, {big, 1});
  assert_string_equal(said, "web is no longer slowed, after 49 intervals\n");
  expect("web", "contention-victim=0");
  expect("big", "contention-suspect=0");
}

TEST(cgroups_in_no_target_are_one_suspect_and_never_a_victim) {
  boot(.no_pmu = true);
  struct task *web = spawn("/web", 1), *db = spawn("/db", 1);
  struct task *one = spawn("/one", 1), *two = spawn("/two", 1);
  select_cgroups("/web", "web");
  select_cgroups("/db", "db");
  replay.settings.whole_host = true;
  start_contention("os");
  fight(5, web, {db, 40}, {one, 25}, {two, 35});
  assert_string_equal(said, "web is slowed: it waited 100 ms a second for "
                            "other cgroups; suspect _other caused 60% of that, "
                            "db 40%; the worst cgroup in _other is /two\n");
  assert_true(fabs(sent("_other", "contention-suspect") - 0.6) < 1e-6);

  *said = '\0';
  fight(10, one, {db, 100});
  assert_string_equal(said, "");
}

TEST(a_new_suspect_gets_a_new_warning) {
  boot(.no_pmu = true);
  struct task *web = spawn("/web", 1);
  struct task *first = spawn("/first", 1), *second = spawn("/second", 1);
  start_contention("os");
  fight(5, web, {first, 100});
  *said = '\0';
  fight(10, web, {first, 90}, {second, 110});
  assert_string_equal(said, "");
  fight(10, web, {second, 100});
  assert_contains(said, "suspect second caused");
  assert_ptr_equal(strchr(said, '\n'), strrchr(said, '\n'));
}

TEST(a_hog_in_no_target_is_named_by_its_path) {
  boot(.no_pmu = true);
  struct task *web = spawn("/web", 1), *hog = spawn("/user/login", 1);
  select_cgroups("/web", "web");
  start_contention("os");
  fight(5, web, {hog, 100});
  assert_contains(said, "suspect /user/login caused 100% of that\n");
  expect_only("/user/login", "");

  end_task(web);
  remove_cgroup("/web");
  for (int i = 0; i < 30; i++)
    read_and_listen();
  assert_contains(said, "web is idle, gone or no longer measured");
}

TEST(its_own_threads_and_small_delays_are_no_fight) {
  boot(.no_pmu = true);
  struct task *web = spawn("/web", 1), *own = spawn("/web/worker", 1);
  struct task *other = spawn("/other", 1);
  start_contention("os");
  fight(10, web, {own, 400}, {other, 50});
  fight(10, web, {other, 9});
  assert_string_equal(said, "");
}

TEST(kernel_threads_are_shown_but_are_no_suspect) {
  boot(.no_pmu = true);
  struct task *web = spawn("/web", 1), *softirq = spawn("", 1);
  struct task *process = spawn("", 1);
  softirq->kernel_thread = true;
  start_contention("os");
  fight(10, web, {softirq, 200}, {process, 5});
  expect_neighbours("web", "(kernel threads)=0.2 /=0.005");
  assert_string_equal(said, "");
  fight(5, web, {softirq, 200}, {process, 100});
  assert_contains(
      said,
      "100 ms a second for other cgroups; suspect / caused 100% of that\n");
}

TEST(a_target_that_is_mostly_held_by_a_limit_blames_nobody) {
  boot(.no_pmu = true);
  struct task *web = spawn("/slice/web", 1), *peer = spawn("/slice/peer", 1);
  select_cgroups("/slice/*", "%{1}");
  start_contention("os");
  for (int i = 0; i < 10; i++) {
    queue_on(0, web);
    throttle("/slice");
    pass_ms(70);
    unthrottle("/slice");
    fight(1, web, {peer, 60});
  }
  expect("web", "sched-waiting_others=0.06");
  assert_string_equal(said, "");
}

TEST(occasional_delays_must_come_within_one_window) {
  boot(.no_pmu = true);
  struct task *web = spawn("/web", 1), *hog = spawn("/hog", 1);
  start_contention("os");
  for (int i = 0; i < 6; i++) {
    fight(1, web, {hog, 100});
    fight(7, web, {hog, 0});
  }
  assert_string_equal(said, "");
  fight(2, web, {hog, 100});
  assert_contains(said, "suspect hog");
}

TEST(with_a_pmu_both_signals_work_and_share_one_alert) {
  boot(0);
  struct task *web = spawn("/web", 1), *thrasher = spawn("/thrasher", 1);
  struct task *hog = spawn("/hog", 1);
  start_contention("os");
  for (int i = 0; i < 60; i++) {
    web->cpi = i < 50 ? 1 : 2;
    switch_to(1, i < 50 ? NULL : thrasher);
    run_ms(web, 0, 500);
    read_and_listen();
  }
  assert_string_equal(said,
                      "web is slowed: CPI 2.00, 100% above its 1.00; suspect "
                      "thrasher, score 1.00 by cache misses\n");

  *said = '\0';
  switch_to(1, NULL);
  web->cpi = 1;
  fight(40, web, {hog, 100});
  assert_contains(said, "suspect hog caused 100%");
  assert_null(strstr(said, "no longer"));
  fight(30, web, {hog, 0});
  assert_contains(said, "web is no longer slowed");
  expect("web", "contention-victim=0");
}

TEST(without_bpf_auto_goes_by_pressure_and_sched_says_so) {
  boot(.no_pmu = true);
  machine.bpf_errno = EPERM;
  start_contention("os");
  assert_int_equal(logged("without a PMU it goes by CPU pressure"), 1);

  replay_rewind();
  boot(.no_pmu = true);
  machine.bpf_errno = EPERM;
  replay.settings.contention = CONTENTION_DEFAULTS;
  replay.settings.contention.signal = SIGNAL_SCHED;
  start("os");
  assert_int_equal(logged("the group \"sched\" is not available here"), 1);
}

/* The batch job comes in bursts, and the server's CPI doubles in each. */
static void fight_for_the_cache(void) {
  struct task *web = spawn("/web", 1), *batch = spawn("/batch", 1);

  start_contention("os");
  switch_to(0, web);
  for (int i = 0; i < 120; i++) {
    bool burst = i >= 90 && i % 3 != 0;

    web->cpi = burst ? 2 : 1;
    switch_to(1, burst ? batch : NULL);
    read_and_listen();
  }
  assert_contains(said, "suspect batch");
}

TEST(misses_in_the_last_level_rank_the_suspects) {
  boot(.counters = 8);
  fight_for_the_cache();
  assert_contains(said, "by cache misses");
}

TEST(misses_in_a_private_cache_do_not) {
  boot(.counters = 8, .cpuinfo = ARM_PART(0xd08));
  fight_for_the_cache();
  assert_null(strstr(said, "by cache misses"));
}

SUITE(REPLAY(cgroups_in_no_target_are_one_suspect_and_never_a_victim),
      REPLAY(a_small_victim_without_psi_and_hogs_that_were_there_first),
      REPLAY(a_new_suspect_gets_a_new_warning),
      REPLAY(a_hog_in_no_target_is_named_by_its_path),
      REPLAY(its_own_threads_and_small_delays_are_no_fight),
      REPLAY(kernel_threads_are_shown_but_are_no_suspect),
      REPLAY(a_target_that_is_mostly_held_by_a_limit_blames_nobody),
      REPLAY(occasional_delays_must_come_within_one_window),
      REPLAY(with_a_pmu_both_signals_work_and_share_one_alert),
      REPLAY(without_bpf_auto_goes_by_pressure_and_sched_says_so),
      REPLAY(misses_in_the_last_level_rank_the_suspects),
      REPLAY(misses_in_a_private_cache_do_not));
