// SPDX-License-Identifier: MIT
/* The io group: stacks of disks, late writeback, and cgroups that go. */
#include "replay/replay.h"

#include "base/text.h"

/* A line of io.stat. */
#define WROTE(disk, bytes, count)                                              \
  disk " rbytes=0 wbytes=" #bytes " rios=0 wios=" #count " dbytes=7 dios=7\n"

static void set_io(const char *cgroup, const char *lines) {
  make_cgroup(cgroup);
  cgroup_file(cgroup, "io.stat", "%s", lines);
}

/* `folder` is like "sda", or like "sda/sda1" for a partition. */
static void add_disk(const char *folder, const char *numbers) {
  char path[128], target[128];

  text_format(path, sizeof(path), "sys/block/%s/dev", folder);
  fixture_file(path, "%s\n", numbers);
  text_format(path, sizeof(path), "sys/block/%s/partition", folder);
  if (strchr(folder, '/'))
    fixture_file(path, "1\n");
  text_format(path, sizeof(path), "sys/dev/block/%s", numbers);
  text_format(target, sizeof(target), "../../block/%s", folder);
  fixture_link(path, target);
}

static void stack(const char *upper, const char *lower) {
  char path[128], target[128];

  text_format(path, sizeof(path), "sys/block/%s/slaves/%.3s", upper, lower);
  text_format(target, sizeof(target), "../../%s", lower);
  fixture_link(path, target);
}

static void boot_with_disks(struct hardware hardware) {
  machine_boot(hardware);
  add_disk("sda", "8:0");
  add_disk("sda/sda2", "8:2");
  add_disk("sdb", "8:16");
}

#define boot_disks(...) boot_with_disks((struct hardware){__VA_ARGS__})

TEST(disks_add_up_and_one_that_goes_takes_nothing_back) {
  boot_disks(0);
  set_io("/a", "8:0 rbytes=100 wbytes=200 rios=1 wios=2 dbytes=0 dios=0\n");
  start("io");
  /* Some kernels end no line after a disk without figures. */
  set_io("/a", "7:0 8:0 rbytes=400 wbytes=900 rios=4 wios=3\n"
               "8:16 rbytes=50 wbytes=60 rios=5 wios=6 cost.usage=9\n");
  next_read();
  expect_only("a", "io-read_bytes=350 io-write_bytes=760 io-reads=8 "
                   "io-writes=7");
  set_io("/a", WROTE("8:32", 10, 1));
  next_read();
  expect("a", "io-write_bytes=10 io-read_bytes=0");
  set_io("/a", WROTE("8:0", 30, 1) WROTE("8:32", 10, 1));
  next_read();
  expect("a", "io-write_bytes=30");

  set_io("/a", WROTE("8:0", 5, 1));
  next_read();
  expect_targets("");
  next_read();
  expect("a", "io-write_bytes=0");
}

TEST(lvm_on_a_mirror_counts_once) {
  boot_disks(0);
  add_disk("md0", "9:0");
  add_disk("dm-0", "253:0");
  stack("md0", "sda/sda2");
  stack("md0", "sdb");
  stack("dm-0", "md0");
  set_io("/a", "");
  start("io");
  set_io("/a", WROTE("8:16", 1000, 4) WROTE("253:0", 1000, 2)
                   WROTE("8:0", 1000, 4) WROTE("9:0", 1000, 2));
  next_read();
  expect("a", "io-write_bytes=1000 io-writes=2");

  /* Now it also writes to a plain partition of the first disk. */
  set_io("/a", WROTE("8:16", 2000, 6) WROTE("253:0", 2000, 4)
                   WROTE("8:0", 2500, 7) WROTE("9:0", 2000, 4));
  next_read();
  expect("a", "io-write_bytes=1500 io-writes=3");

  /* A layer that writes from its own threads owes the disks nothing later. */
  set_io("/a", WROTE("253:0", 9000, 5) WROTE("9:0", 2000, 4));
  next_read();
  set_io("/a", WROTE("253:0", 9000, 5) WROTE("9:0", 2100, 5));
  next_read();
  expect("a", "io-write_bytes=100");
}

TEST(a_loop_devices_file_counts_once_although_it_is_written_later) {
  boot_disks(0);
  add_disk("loop0", "7:0");
  fixture_file("sys/block/loop0/loop/backing_file", "/srv/image\n");
  fixture_file("proc/self/mountinfo",
               "1 0 8:16 / / rw - ext4 /dev/sdb rw\n"
               "2 1 8:2 / /srv rw - ext4 /dev/sda2 rw\n"
               "3 1 0:5 / /srv/im rw - tmpfs none rw\n"
               "4 1 0:1 / /" CGROUP_MOUNT " rw - cgroup2 none rw\n");
  set_io("/a", "");
  start("io");
  set_io("/a", WROTE("7:0", 1000, 10) WROTE("8:16", 5, 1));
  next_read();
  expect("a", "io-write_bytes=1005 io-writes=11");
  next_read();
  set_io("/a",
         WROTE("7:0", 1000, 10) WROTE("8:16", 5, 1) WROTE("8:0", 1000, 1));
  next_read();
  expect("a", "io-write_bytes=0 io-writes=0");
  set_io("/a",
         WROTE("7:0", 1000, 10) WROTE("8:16", 5, 1) WROTE("8:0", 1200, 3));
  next_read();
  expect("a", "io-write_bytes=200 io-writes=2");
}

static void set_dirty(const char *cgroup, int bytes) {
  cgroup_file(cgroup, "memory.stat",
              machine.has.cgroup_v1 ? "total_dirty %d\ntotal_writeback 0\n"
                                    : "file_dirty %d\nfile_writeback 0\n",
              bytes);
}

TEST(what_is_written_back_while_the_target_sleeps_is_counted_then) {
  char path[16];

  boot_disks(0);
  for (int i = 0; i < 80; i++) {
    text_format(path, sizeof(path), "/%d", i);
    set_io(path, "");
  }
  struct task *task = spawn("/7", 1);
  replay.settings.skip_idle = true;
  start("io");
  for (int pause = 3; pause < 7; pause++) {
    run_ms(task, 0, 10);
    set_dirty("/7", 4096);
    for (int i = 0; i < pause; i++)
      next_read();
    set_dirty("/7", 0);
    cgroup_file("/7", "io.stat", "8:0 wbytes=%d\n", 4096 * (pause - 2));
    next_read();
    expect("7", "io-write_bytes=4096");
  }
}

TEST(a_cgroup_without_the_controller_has_no_zeros) {
  boot_disks(0);
  set_io("/a", "");
  make_cgroup("/bare");
  select_cgroups("/*", "%{1}");
  select_cgroups("/*", "both");
  start("io");
  next_read();
  expect_targets("a");
  expect("_self", "io-withheld=2 plugin-errors=0");
  assert_int_equal(logged("DefaultIOAccounting=yes"), 1);
}

TEST(short_jobs_have_their_parents_io_or_none) {
  boot_disks(0);
  set_io("/jobs", "");
  set_io("/jobs/1", "");
  set_io("/jobs/2", "");
  set_io("/other", "");
  struct task *task = spawn("/jobs/2", 1);
  select_cgroups("/jobs/*", "jobs");
  select_cgroups("/jobs/*", "mixed");
  select_cgroups("/other", "mixed");
  start("io");
  run_ms(task, 0, 10);
  end_task(task);
  remove_cgroup("/jobs/2");
  set_io("/jobs/3", WROTE("8:0", 100, 1));
  set_io("/jobs", WROTE("8:0", 800, 2));
  next_read();
  expect_targets("jobs");
  expect("jobs", "io-write_bytes=800");
  expect("_self", "io-withheld=1");
}

#define ID "0123456789abcccccccccccccccccccccccccccccccccccccccccccccccccccc"

TEST(what_a_container_did_before_it_had_a_name_is_not_sent_as_one_interval) {
  boot_disks(0);
  settings_add_block(&replay.settings)->kinds = KIND_DEFAULT;
  start("io memory");
  for (int second = 1; second <= 4; second++) {
    make_cgroup("/docker/" ID);
    cgroup_file("/docker/" ID, "io.stat", "8:0 wbytes=%d\n", 100 * second);
    cgroup_file("/docker/" ID, "memory.stat", "pgmajfault %d\n", 7 * second);
    cgroup_file("/docker/" ID, "memory.current", "1\n");
    if (second == 3)
      fixture_file("var/lib/docker/containers/" ID "/config.v2.json",
                   "{\"Name\": \"/web\"}");
    next_read();
    expect("docker-web", second < 4
                             ? "io-write_bytes=none memory-major_faults=none"
                             : "io-write_bytes=100 memory-major_faults=7");
  }
}

static void set_io_v1(const char *cgroup, int read, int written) {
  cgroup_file(cgroup, "blkio.throttle.io_service_bytes_recursive",
              "8:0 Read %d\n8:0 Write %d\n8:0 Sync 9\n8:0 Total 9\nTotal 9\n",
              read, written);
  cgroup_file(cgroup, "blkio.throttle.io_serviced_recursive",
              "8:0 Read %d\n8:0 Write %d\nTotal 9\n", read / 100,
              written / 100);
}

TEST(cgroup_v1_has_writes_only_without_writeback) {
  boot_disks(.cgroup_v1 = true);
  fixture_file("sys/block/sda/stat", "  12 0 4\n");
  fixture_file("sys/block/sdb/stat", "  0 0 0\n");
  make_cgroup("/a");
  set_io_v1("", 0, 0);
  set_io_v1("/a", 0, 0);
  start("io");
  set_io_v1("/a", 200, 500);
  next_read();
  expect_only("a", "io-read_bytes=200 io-write_bytes=500 io-reads=2 "
                   "io-writes=5");
  set_dirty("/a", 4096);
  next_read();
  expect_only("a", "io-read_bytes=0 io-reads=0");
  set_dirty("/a", 0);
  next_read();
  expect("a", "io-write_bytes=none");
  next_read();
  expect("a", "io-write_bytes=0");
}

TEST(cgroup_v1_has_no_io_if_a_disk_is_not_counted) {
  boot_disks(.cgroup_v1 = true);
  fixture_file("sys/block/sdb/stat", "  12 0 4\n");
  make_cgroup("/a");
  set_io_v1("", 0, 0);
  set_io_v1("/a", 0, 0);
  start("io");
  next_read();
  expect_targets("");
  expect("_self", "io-available=0");
  assert_int_equal(logged("counts only disks that have a limit"), 1);
}

SUITE(
    REPLAY(
        what_a_container_did_before_it_had_a_name_is_not_sent_as_one_interval),
    REPLAY(disks_add_up_and_one_that_goes_takes_nothing_back),
    REPLAY(lvm_on_a_mirror_counts_once),
    REPLAY(a_loop_devices_file_counts_once_although_it_is_written_later),
    EACH_ENGINE(what_is_written_back_while_the_target_sleeps_is_counted_then),
    REPLAY(a_cgroup_without_the_controller_has_no_zeros),
    EACH_ENGINE(short_jobs_have_their_parents_io_or_none),
    REPLAY(cgroup_v1_has_writes_only_without_writeback),
    REPLAY(cgroup_v1_has_no_io_if_a_disk_is_not_counted));
