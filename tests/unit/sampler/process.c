// SPDX-License-Identifier: MIT
#include "sampler/process.h"

#include "base/text.h"
#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

static void map_file(struct processes *table, pid_t pid, const char *path,
                     uint64_t start, uint64_t end) {
  processes_apply(table, &(struct record){.type = PERF_RECORD_MMAP2,
                                          .pid = pid,
                                          .tid = pid,
                                          .area = {.start = start,
                                                   .end = end,
                                                   .inode = 1,
                                                   .executable = true,
                                                   .path = path}});
}

static void expect(struct processes *table, pid_t pid, uint64_t address,
                   const char *path, uint64_t offset) {
  const struct mapping *mapping =
      process_mapping(processes_get(table, pid, pid), address);

  assert_non_null(mapping);
  assert_string_equal(mapping->image->path, path);
  assert_int_equal(address - mapping->start + mapping->offset, offset);
}

TEST(a_mapping_replaces_only_what_it_covers) {
  struct processes table;

  processes_init(&table, &fixture);
  map_file(&table, 7, "/a", 0x1000, 0x5000);
  map_file(&table, 7, "/b", 0x6000, 0x8000);
  map_file(&table, 7, "/c", 0x2000, 0x3000);
  map_file(&table, 7, "/d", 0x4000, 0x7000);
  expect(&table, 7, 0x1fff, "/a", 0xfff);
  expect(&table, 7, 0x2000, "/c", 0);
  expect(&table, 7, 0x3000, "/a", 0x2000);
  expect(&table, 7, 0x6fff, "/d", 0x2fff);
  expect(&table, 7, 0x7000, "/b", 0x1000);
  assert_null(process_mapping(processes_get(&table, 7, 7), 0x8000));
  map_file(&table, 7, "/e", 0, 0x9000);
  assert_int_equal(table.nr_mappings, 1);
  processes_done(&table);
  assert_int_equal(table.images.by_id.count, 0);
}

TEST(a_child_has_its_parents_code_until_it_executes) {
  struct processes table;

  processes_init(&table, &fixture);
  map_file(&table, 7, "/a", 0x1000, 0x2000);
  map_file(&table, 8, "/earlier", 0x3000, 0x4000);
  processes_apply(
      &table, &(struct record){
                  .type = PERF_RECORD_FORK, .pid = 8, .tid = 8, .parent = 7});
  expect(&table, 8, 0x1000, "/a", 0);
  assert_null(process_mapping(processes_get(&table, 8, 8), 0x3000));

  processes_apply(&table, &(struct record){.type = PERF_RECORD_COMM,
                                           .pid = 8,
                                           .tid = 8,
                                           .comm = {"new", true}});
  assert_string_equal(processes_get(&table, 8, 8)->comm, "new");
  assert_null(process_mapping(processes_get(&table, 8, 8), 0x1000));
  expect(&table, 7, 0x1000, "/a", 0);
  processes_done(&table);
}

TEST(after_lost_records_a_process_gets_its_new_name) {
  struct processes table;

  fixture_file("proc/7/comm", "bash\n");
  processes_init(&table, &fixture);
  map_file(&table, 7, "/bash", 0x1000, 0x2000);
  fixture_file("proc/7/comm", "nginx\n");
  processes_sweep(&table);
  assert_string_equal(processes_get(&table, 7, 7)->comm, "bash");

  processes_doubt(&table);
  assert_string_equal(processes_get(&table, 7, 7)->comm, "nginx");
  assert_null(process_mapping(processes_get(&table, 7, 7), 0x1000));
  processes_done(&table);
}

TEST(a_file_of_the_host_does_not_stand_in_for_another) {
  struct processes table;
  struct root borrowed = {.dir = fixture.root, .users = 1};
  struct stat about;

  fixture_file("program", "\177ELF");
  assert_int_equal(fstatat(fixture.root, "program", &about, 0), 0);
  processes_init(&table, &fixture);
  for (dev_t distance = 0; distance < 2; distance++) {
    struct image *image =
        images_get(&table.images, 7, &borrowed,
                   &(struct area){.device = about.st_dev + distance,
                                  .inode = about.st_ino,
                                  .path = "/program"});

    assert_int_equal(image->fd >= 0, distance == 0);
    image_release(image);
  }
  processes_done(&table);
}

TEST(a_process_that_has_ended_outlives_two_sweeps) {
  struct processes table;

  processes_init(&table, &fixture);
  map_file(&table, 7, "/a", 0x1000, 0x2000);
  processes_apply(
      &table, &(struct record){.type = PERF_RECORD_EXIT, .pid = 7, .tid = 7});
  for (int sweeps = 1; sweeps <= 3; sweeps++) {
    processes_sweep(&table);
    assert_int_equal(!processes_find(&table, 7), sweeps == 3);
  }
  processes_done(&table);
}

TEST(a_perf_map_reveals_no_secret_of_roots) {
  static const mode_t modes[] = {0644, 0600};
  struct processes table;

  if (getuid() != 0)
    skip();
  fixture_file("root/secret", "10 10 word\n");
  fixture_folder("root/tmp");
  fixture_file("proc/7/status", "NStgid:\t1\nUid:\t1000\n");
  assert_int_equal(symlinkat("/secret", fixture.root, "root/tmp/perf-1.map"),
                   0);
  assert_int_equal(symlinkat("../../root", fixture.root, "proc/7/root"), 0);
  for (size_t i = 0; i < COUNT_OF(modes); i++) {
    assert_int_equal(fchmodat(fixture.root, "root/secret", modes[i], 0), 0);
    processes_init(&table, &fixture);
    assert_int_equal(process_perf_map(&table, processes_get(&table, 7, 7)) < 0,
                     i);
    processes_done(&table);
  }
}

SUITE(WITH_FIXTURE(a_perf_map_reveals_no_secret_of_roots),
      WITH_FIXTURE(a_mapping_replaces_only_what_it_covers),
      WITH_FIXTURE(a_child_has_its_parents_code_until_it_executes),
      WITH_FIXTURE(after_lost_records_a_process_gets_its_new_name),
      WITH_FIXTURE(a_file_of_the_host_does_not_stand_in_for_another),
      WITH_FIXTURE(a_process_that_has_ended_outlives_two_sweeps));
