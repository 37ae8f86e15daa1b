// SPDX-License-Identifier: MIT
/* Cgroups are born, named, merged and removed while the monitor runs. */
#include "replay/replay.h"

#include "base/text.h"

#define ID "0123456789abcccccccccccccccccccccccccccccccccccccccccccccccccccc"

TEST(a_cgroup_counts_from_its_birth_to_its_removal) {
  boot(0);
  select_cgroups("/**/job", "job");
  start("os");
  assert_int_equal(logged("selects nothing so far"), 1);

  /* The second is another cgroup with the same path. */
  for (int life = 0; life < 2; life++) {
    pass_ms(200);
    struct task *task = spawn("/made/later/job", 1);
    run_ms(task, 1, 300);
    next_read();
    expect("job", "os-cpus=0.3");

    run_ms(task, 2, 100);
    end_task(task);
    remove_cgroup("/made");
    next_read();
    expect("job", "os-cpus=0.1");
    next_read();
    expect_targets("");
    expect("_self", "plugin-targets=0 plugin-errors=0");
  }
}

TEST(a_restart_within_one_interval_loses_nothing) {
  boot(0);
  struct task *old = spawn("/web", 1);
  start("os");
  run_ms(old, 0, 100);
  end_task(old);
  remove_cgroup("/web");
  struct task *new = spawn("/web", 1);
  run_ms(new, 0, 200);
  next_read();
  expect("web", "os-cpus=0.3");

  run_ms(new, 0, 50);
  next_read();
  expect("web", "os-cpus=0.05");
}

TEST(members_join_and_leave_a_merged_target) {
  boot(0);
  struct task *first = spawn("/job-1", 1);
  select_cgroups("/job-*", "jobs");
  start("os");
  run_ms(first, 0, 100);
  struct task *second = spawn("/job-2", 1);
  run_ms(second, 1, 200);
  end_task(first);
  remove_cgroup("/job-1");
  next_read();
  expect("jobs", "os-cpus=0.3");

  run_ms(second, 1, 400);
  next_read();
  expect("jobs", "os-cpus=0.4");
}

TEST(blocks_of_one_name_unite_their_groups_and_values) {
  boot(0);
  struct task *task = spawn("/b", 2);
  make_cgroup("/a");
  strings_add(&select_cgroups("/a", "both")->send, "os-cpus");
  strings_add(&select_cgroups("/b", "both")->send, "core-cpi");
  start("os core");
  run_ms(task, 0, 100);
  next_read();
  expect_only("both", "os-cpus=0.1 core-cpi=2");

  remove_cgroup("/a");
  next_read();
  run_ms(task, 0, 100);
  next_read();
  expect_only("both", "core-cpi=2");
}

TEST(max_targets_goes_by_block_and_then_by_name) {
  boot(0);
  make_cgroup("/late/a");
  make_cgroup("/late/b");
  make_cgroup("/early/z");
  select_cgroups("/early/*", "%{1}");
  select_cgroups("/late/*", "%{1}");
  replay.settings.max_targets = 2;
  start("os");
  struct task *waiting = spawn("/early/y", 1);
  switch_to(0, waiting);
  next_read();
  expect_targets("a z");
  expect("_self", "plugin-targets=2 plugin-targets_dropped=2");

  remove_cgroup("/late/a");
  next_read();
  next_read();
  expect_targets("y z");
  expect("y", "os-cpus=1");
  assert_int_equal(logged("MaxTargets is 2"), 1);
}

TEST(skip_idle_sends_zeros_once) {
  boot(0);
  struct task *task = spawn("/a", 1);
  replay.settings.skip_idle = true;
  start("core");
  for (int burst = 0; burst < 2; burst++) {
    run_ms(task, 0, 1);
    next_read();
    expect("a", "core-cycles=2e6");
    next_read();
    expect_only("a", "core-cycles=0 core-instructions=0");
    next_read();
    expect_targets("");
  }

  /* Those zeros may never have reached the writers. */
  monitor_snapshot_lost(replay.monitor);
  next_read();
  expect("a", "core-cycles=0");
  expect("_self", "plugin-errors=1");
}

static struct task *start_container(void) {
  boot(0);
  settings_add_block(&replay.settings)->kinds = KIND_DEFAULT;
  start("os");
  return spawn("/docker/" ID, 1);
}

TEST(a_container_is_counted_while_it_waits_for_its_name) {
  struct task *task = start_container();

  next_read();
  expect_targets("");
  expect("_self", "os-withheld=1");

  run_ms(task, 0, 300);
  fixture_file("var/lib/docker/containers/" ID "/config.v2.json",
               "{\"Name\": \"/web\", \"Config\": {}}");
  run_ms(task, 0, 100);
  next_read();
  expect_targets("docker-web");
  expect("docker-web", "os-cpus=0.4");
}

TEST(after_five_seconds_without_a_name_it_gets_its_id) {
  switch_to(0, start_container());
  for (int second = 1; second <= 5; second++) {
    next_read();
    expect_targets("");
  }
  next_read();
  expect("docker-0123456789ab", "os-cpus=1");
  assert_int_equal(logged("found no state file"), 1);
}

#define SANDBOX                                                                \
  "5555555555555555555555555555555555555555555555555555555555555555"
#define POD "/kubepods/pod11111111222233334444555555555555"

static void write_bundle(const char *id, const char *type) {
  char path[256];

  text_format(
      path, sizeof(path),
      "run/containerd/io.containerd.runtime.v2.task/k8s.io/%s/config.json", id);
  fixture_file(
      path,
      "{\"annotations\": {\"io.kubernetes.cri.container-type\": \"%s\", "
      "\"io.kubernetes.cri.sandbox-namespace\": \"shop\", "
      "\"io.kubernetes.cri.sandbox-name\": \"web-0\", "
      "\"io.kubernetes.cri.container-name\": \"app\"}}",
      type);
}

static void boot_with_pod(unsigned kinds) {
  boot(0);
  fixture_folder("var/log/pods/shop_web-0_11111111222233334444555555555555");
  write_bundle(SANDBOX, "sandbox");
  write_bundle(ID, "container");
  make_cgroup(POD);
  settings_add_block(&replay.settings)->kinds = kinds;
}

TEST(a_sandbox_that_does_the_work_takes_its_empty_containers_place) {
  boot_with_pod(KIND_DEFAULT);
  struct task *sandbox = spawn(POD "/" SANDBOX, 1);
  make_cgroup(POD "/" ID);
  start("os");
  run_ms(sandbox, 0, 30); /* as pause does */
  next_read();
  next_read();
  expect_targets("k8s-shop_web_app");

  run_ms(sandbox, 0, 600);
  next_read();
  run_ms(sandbox, 0, 200);
  next_read();
  expect_targets("k8s-shop_web_POD");
  expect("k8s-shop_web_POD", "os-cpus=0.2");

  /* A container that starts again is left out, until it runs after all. */
  remove_cgroup(POD "/" ID);
  struct task *app = spawn(POD "/" ID, 1);
  next_read();
  expect_targets("k8s-shop_web_POD");
  run_ms(app, 0, 1);
  next_read();
  next_read();
  expect_targets("k8s-shop_web_POD k8s-shop_web_app");
}

TEST(a_pod_has_its_containers_that_lie_outside_it) {
  boot_with_pod(KIND_POD | KIND_CONTAINER);
  start("os");
  struct task *app = spawn("/s/kubepods-pod1.slice:cri-containerd:" ID, 1);
  struct task *overhead = spawn("/kata_overhead/" SANDBOX, 1);
  run_ms(app, 0, 300);
  run_ms(overhead, 0, 100);
  next_read();
  expect_targets("k8s-shop_web_app pod-shop_web-0");
  expect("k8s-shop_web_app", "os-cpus=0.3");
  expect("pod-shop_web-0", "os-cpus=0.4");
}

TEST(a_late_name_covers_what_joined_below_it_meanwhile) {
  boot(0);
  select_cgroups("web", "all");
  select_cgroups("/docker/*/inner", "all");
  start("os");
  struct task *inner = spawn("/docker/" ID "/inner", 1);
  run_ms(inner, 0, 100);
  fixture_file("var/lib/docker/containers/" ID "/config.v2.json",
               "{\"Name\": \"/web\"}");
  next_read();
  expect("all", "os-cpus=0.1");
}

SUITE(
    EACH_ENGINE(a_sandbox_that_does_the_work_takes_its_empty_containers_place),
    EACH_ENGINE(a_pod_has_its_containers_that_lie_outside_it),
    EACH_ENGINE(a_late_name_covers_what_joined_below_it_meanwhile),
    EACH_ENGINE(a_cgroup_counts_from_its_birth_to_its_removal),
    EACH_ENGINE(a_restart_within_one_interval_loses_nothing),
    EACH_ENGINE(members_join_and_leave_a_merged_target),
    EACH_ENGINE(blocks_of_one_name_unite_their_groups_and_values),
    EACH_ENGINE(max_targets_goes_by_block_and_then_by_name),
    EACH_ENGINE(skip_idle_sends_zeros_once),
    EACH_ENGINE(a_container_is_counted_while_it_waits_for_its_name),
    EACH_ENGINE(after_five_seconds_without_a_name_it_gets_its_id));
