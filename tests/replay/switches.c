// SPDX-License-Identifier: MIT
/* The BPF programs, on scripted switches and moves. */
#include "replay/replay.h"

#include "base/text.h"
#include "sched/tables.h"

/* Each job runs for 10 microseconds, in a cgroup of its own under /queue. */
static void run_jobs(struct task *task, int count) {
  for (int job = 0; job < count; job++) {
    char path[32];

    text_format(path, sizeof(path), "/queue/%d", job);
    task->cgroup = make_cgroup(path);
    switch_to(0, task);
    machine_pass(10 * NS_PER_US);
    switch_to(0, NULL);
  }
}

TEST(a_job_that_is_gone_before_anyone_looks_is_counted) {
  boot(0);
  make_cgroup("/queue");
  select_cgroups("/queue", "queue");
  select_cgroups("/queue/*", "%{1}");
  start("os");
  replay.stalled = true;
  struct task *job = spawn("/queue/job", 1);
  run_ms(job, 2, 40);
  end_task(job);
  remove_cgroup("/queue/job");
  next_read();
  expect("job", "os-cpus=0.04");
  expect("queue", "os-cpus=0.04");
}

TEST(a_task_that_moves_itself_is_charged_to_each_cgroup_in_turn) {
  boot(0);
  struct task *task = spawn("/old", 1);
  make_cgroup("/new");
  start("os");
  replay.stalled = true;
  switch_to(1, task);
  pass_ms(300);
  move_task(task, "/new", task);
  next_read();
  expect("old", "os-cpus=0.3");
  expect("new", "os-cpus=0.7");
  expect("_self", "plugin-switches_missed=0");
}

TEST(so_is_one_that_is_moved_from_another_cpu) {
  boot(0);
  struct task *task = spawn("/old", 1);
  make_cgroup("/new");
  start("os");
  switch_to(1, task);
  pass_ms(300);
  move_task(task, "/new", NULL);
  next_read();
  expect("old", "os-cpus=0.3");
  expect("new", "os-cpus=0.7");
  expect("_self", "plugin-switches_missed=0");
}

TEST(moving_a_sleeper_changes_no_count) {
  boot(0);
  struct task *mover = spawn("/mover", 1), *sleeper = spawn("/old", 1);
  start("os");
  switch_to(2, mover);
  pass_ms(300);
  move_task(sleeper, "/new", mover);
  next_read();
  expect("mover", "os-cpus=1");
  expect("old", "os-cpus=0");
  expect("new", "os-cpus=0");
}

static void skip_switch(struct task *first, uint64_t first_ms,
                        struct task *second, uint64_t second_ms) {
  switch_to(0, first);
  pass_ms(first_ms);
  machine.skips_bpf = true;
  switch_to(0, second);
  machine.skips_bpf = false;
  pass_ms(second_ms);
  switch_to(0, NULL);
  next_read();
}

TEST(a_skipped_switch_changes_nothing_in_os) {
  boot(0);
  struct task *a = spawn("/a", 1), *b = spawn("/b", 1);
  start("os");
  skip_switch(a, 51, b, 49);
  expect("a", "os-cpus=0.051 os-page_faults=51e3 os-context_switches=1");
  expect("b", "os-cpus=0.049 os-page_faults=49e3 os-context_switches=1");
  expect("_self", "plugin-switches_missed=1");
  next_read();
  expect("a", "os-cpus=0");
  expect("_self", "plugin-switches_missed=0");
}

TEST(nor_does_one_to_a_task_that_is_new) {
  boot(0);
  struct task *old = spawn("/old", 1);
  start("os");
  switch_to(0, old);
  pass_ms(30);
  machine.skips_bpf = true;
  switch_to(0, spawn("/new", 1));
  machine.skips_bpf = false;
  pass_ms(70);
  switch_to(0, NULL);
  next_read();
  expect("old", "os-cpus=0.03");
  expect("new", "os-cpus=0.07");
}

TEST(counters_that_a_skipped_switch_has_mixed_are_withheld) {
  boot(0);
  struct task *a = spawn("/a", 2), *b = spawn("/b", 0.5), *c = spawn("/c", 4);
  start("core");
  run_ms(c, 0, 100);
  skip_switch(a, 51, b, 49);
  expect_targets("c");
  expect("c", "core-cpi=4");
  expect("_self", "core-withheld=2");

  /* A turn of 1 ms is too little to matter to one of 500. */
  skip_switch(a, 1, c, 500);
  expect_targets("b c");
  expect("c", "core-cycles=1.002e9");
}

TEST(a_skipped_switch_from_a_cgroup_without_counters_costs_one_turn) {
  boot(0);
  struct task *a = spawn("/a", 2), *other = spawn("/other", 1);
  select_cgroups("/a", "a");
  start("core");
  run_ms(other, 0, 10);
  next_read();
  run_ms(a, 0, 500);
  skip_switch(other, 1, a, 2);
  expect("a", "core-cycles=1e9 core-cpi=2");

  skip_switch(other, 1, a, 500);
  expect_targets("");
}

TEST(a_turn_whose_notes_are_evicted_is_withheld) {
  boot(0);
  struct task *a = spawn("/a", 1), *b = spawn("/b", 1);
  start("os");
  evict_bpf_notes(b); /* it is asleep, so nothing is lost */
  run_ms(b, 0, 100);
  switch_to(0, a);
  pass_ms(100);
  evict_bpf_notes(a);
  next_read();
  expect_targets("b");
  expect("b", "os-cpus=0.1");
  next_read();
  expect("a", "os-cpus=1");
}

TEST(os_and_sched_need_no_perf_events) {
  boot(0);
  struct task *task = spawn("/a", 1);
  machine.perf_errno = EACCES;
  start("os sched");
  run_ms(task, 0, 100);
  next_read();
  expect("a", "os-cpus=0.1 sched-waiting=0");
}

TEST(but_os_does_under_fd) {
  boot(0);
  make_cgroup("/a");
  machine.perf_errno = EACCES;
  start("os core");
  next_read();
  expect_targets("");
  expect("_self", "os-available=0 plugin-errors=0");
  assert_int_equal(logged("core, os are not collected"), 1);
}

TEST(the_end_of_the_verifiers_log_is_shown) {
  char log[2048] = "";

  for (int line = 0; line < 100; line++)
    text_append(log, sizeof(log), "line %d.\n", line);
  text_append(log, sizeof(log), "R1 is bad\nprocessed 100 insns\n");
  boot(0);
  machine.verifier_log = log;
  start("os");
  assert_string_equal(monitor_engine(replay.monitor), "fd");
  assert_int_equal(logged("BPF verifier: line 88."), 0);
  assert_int_equal(logged("BPF verifier: line 89."), 1);
  assert_int_equal(logged("prog 'flush': BPF program load failed: R1 is bad"),
                   1);
}

TEST(more_busy_cgroups_than_a_table_has_rows) {
  _Static_assert(SCHED_ROWS_OF_ALL_CPUS / NR_POSSIBLE_CPUS < 1100, "too few");

  boot(0);
  struct task *task = spawn("/queue", 1);
  start("os");
  run_jobs(task, 1100);
  next_read();
  expect("queue", "os-cpus=0.011 os-context_switches=1100");
  expect("_self", "plugin-errors=0");
}

TEST(a_table_that_fills_up_costs_one_interval) {
  boot(0);
  struct task *task = spawn("/queue", 1);
  start("os");
  replay.stalled = true;
  run_jobs(task, 1100);
  next_read();
  expect_targets("");
  expect("_self", "os-withheld=1 plugin-errors=1");
  assert_int_equal(logged("its table filled up"), 1);

  run_ms(task, 0, 100);
  next_read();
  expect("queue", "os-cpus=0.1");
}

TEST(a_birth_that_is_lost_costs_one_interval) {
  boot(0);
  make_cgroup("/old");
  start("os");
  machine.drops_bpf_records = true;
  struct task *task = spawn("/new", 1);
  remove_cgroup("/old");
  machine.drops_bpf_records = false;
  run_ms(task, 0, 100);
  next_read();
  expect_targets("");
  assert_true(sent("_self", "plugin-errors") >= 1);
  assert_int_equal(logged("came and went faster"), 1);

  run_ms(task, 0, 200);
  next_read();
  expect("new", "os-cpus=0.2");
  next_read();
  expect_targets("new");
}

TEST(the_number_of_events_does_not_depend_on_the_cgroups) {
  boot(0);
  struct task *task = spawn("/queue", 1);
  select_cgroups("/queue/*", "%{1}");
  start("os core");
  size_t before = perf_events_open();
  run_jobs(task, 100);
  next_read();
  expect("_self", "plugin-targets=100");
  assert_int_equal(perf_events_open(), before);
}

TEST(without_perfs_times_a_clock_in_each_set_gives_them) {
  boot(.counters = 8);
  machine.bpf_reads_no_times = true;
  struct task *slow = spawn("/a", 4), *fast = spawn("/a", 1);
  start("core cache");
  run_ms(slow, 0, 400);
  next_read();
  expect("a", "core-running=100 core-cycles=8e8 core-cpi=4 cache-mpki=5");

  machine.pmu_percent[0] = 10;
  machine.pmu_percent[1] = 50;
  run_ms(slow, 0, 400);
  run_ms(fast, 1, 400);
  next_read();
  expect("a", "core-running=30 core-cycles=1.6e9 core-cpi=1.6 cache-mpki=5");
}

static size_t reads_for_a_turn(struct task *task) {
  size_t before = machine.bpf_counter_reads;

  run_ms(task, 1, 100);
  return machine.bpf_counter_reads - before;
}

TEST(counters_are_read_only_for_cgroups_that_want_them) {
  boot(.counters = 8);
  struct task *both = spawn("/both", 2), *one = spawn("/one", 4);
  struct task *none = spawn("/none", 1), *root = spawn("", 1);
  select_cgroups("/both", "both");
  strings_add(&select_cgroups("/one", "one")->collect, "core");
  start("core cache");
  for (struct task *task = both; task <= root; task++)
    run_ms(task, 1, 10);
  next_read();
  next_read();

  /* Each turn has two switches; core has two events, and cache three. */
  assert_int_equal(reads_for_a_turn(none), 0);
  assert_int_equal(reads_for_a_turn(one), 4);
  assert_int_equal(reads_for_a_turn(both), 10);
  switch_to(1, none);
  pass_ms(100);
  switch_to(1, one);
  pass_ms(100);
  run_ms(both, 1, 100);
  next_read();
  expect("one", "core-cycles=4e8 core-cpi=4");
  expect("both", "core-cycles=4e8 core-cpi=2 cache-misses=1e6");
}

TEST(a_cgroup_that_gets_a_place_later_is_read_from_then_on) {
  boot(0);
  make_cgroup("/first");
  replay.settings.max_targets = 1;
  start("core");
  switch_to(1, spawn("/second/below", 2));
  next_read();
  next_read();
  remove_cgroup("/first");
  for (int i = 0; i < 5 && isnan(sent("second", "core-running")); i++) {
    next_read();
    expect("_self", "core-withheld=0");
  }
  expect("second", "core-cycles=2e9 core-cpi=2");
}

SUITE(ON_ENGINE("bpf", a_job_that_is_gone_before_anyone_looks_is_counted),
      EACH_ENGINE(a_task_that_moves_itself_is_charged_to_each_cgroup_in_turn),
      EACH_ENGINE(so_is_one_that_is_moved_from_another_cpu),
      EACH_ENGINE(moving_a_sleeper_changes_no_count),
      ON_ENGINE("bpf", a_skipped_switch_changes_nothing_in_os),
      ON_ENGINE("bpf", nor_does_one_to_a_task_that_is_new),
      ON_ENGINE("bpf", counters_that_a_skipped_switch_has_mixed_are_withheld),
      ON_ENGINE("bpf", a_turn_whose_notes_are_evicted_is_withheld),
      ON_ENGINE("bpf", os_and_sched_need_no_perf_events),
      ON_ENGINE("fd", but_os_does_under_fd),
      REPLAY(the_end_of_the_verifiers_log_is_shown),
      ON_ENGINE("bpf", more_busy_cgroups_than_a_table_has_rows),
      ON_ENGINE("bpf", a_table_that_fills_up_costs_one_interval),
      ON_ENGINE("bpf", a_birth_that_is_lost_costs_one_interval),
      ON_ENGINE("bpf", the_number_of_events_does_not_depend_on_the_cgroups),
      REPLAY(without_perfs_times_a_clock_in_each_set_gives_them),
      REPLAY(a_skipped_switch_from_a_cgroup_without_counters_costs_one_turn),
      REPLAY(counters_are_read_only_for_cgroups_that_want_them),
      REPLAY(a_cgroup_that_gets_a_place_later_is_read_from_then_on));
