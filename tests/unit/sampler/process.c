// SPDX-License-Identifier: MIT
#include "sampler/process.h"

#include "unit.h"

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
  assert_int_equal(table.images.count, 0);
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

SUITE(WITH_FIXTURE(a_mapping_replaces_only_what_it_covers),
      WITH_FIXTURE(a_child_has_its_parents_code_until_it_executes));
