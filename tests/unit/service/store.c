// SPDX-License-Identifier: MIT
#include "service/store.h"

#include "unit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool exists(const char *name) {
  struct stat file;

  return fstatat(fixture.root, name, &file, AT_SYMLINK_NOFOLLOW) == 0;
}

TEST(only_our_oldest_files_are_deleted) {
  static const char *const ours[] = {"cgperf-z-20251231T235959Z.svg",
                                     "cgperf-a-b-20260101T000000Z.pb.gz",
                                     "cgperf-a-20260101T000001Z.svg"};
  static const char *const others[] = {
      "notes.svg",
      "cgperf-.svg",
      "cgperf--20200101T000000Z.svg",
      "cgperf-a-20200101T000000Z.svg.keep",
      "cgperf-a-20200101T000000Z-keep.svg",
      "cgperf-a-2020010xT000000Z.svg",
      "old-cgperf-a-20200101T000000Z.svg",
      "cgperf-folder-20200101T000000Z.svg/file",
  };
  const char *link = "cgperf-link-20200101T000000Z.svg";

  for (size_t i = 0; i < COUNT_OF(ours); i++)
    fixture_file(ours[i], "0123456789");
  for (size_t i = 0; i < COUNT_OF(others); i++)
    fixture_file(others[i], "0123456789");
  assert_int_equal(symlinkat("notes.svg", fixture.root, link), 0);

  for (size_t gone = 0; gone <= COUNT_OF(ours); gone++) {
    assert_int_equal(store_prune(fixture.prefix, 30 - 10 * gone, "x", ""), 0);
    for (size_t i = 0; i < COUNT_OF(ours); i++)
      assert_int_equal(exists(ours[i]), i >= gone);
  }
  for (size_t i = 0; i < COUNT_OF(others); i++)
    assert_true(exists(others[i]));
  assert_true(exists(link));
}

TEST(a_new_recording_stays_though_the_clock_went_back) {
  static const char *const names[] = {"cgperf-a-19700101T000000Z.svg",
                                      "cgperf-a-19700101T000000Z.pb.gz",
                                      "cgperf-a-20260101T000000Z.svg"};

  for (size_t i = 0; i < COUNT_OF(names); i++)
    fixture_file(names[i], "0123456789");
  assert_int_equal(store_prune(fixture.prefix, 20, "a", "19700101T000000Z"), 0);
  for (size_t i = 0; i < COUNT_OF(names); i++)
    assert_int_equal(exists(names[i]), i < 2);
}

TEST(a_name_has_the_target_and_the_time_in_utc) {
  char path[PATH_MAX];

  assert_true(store_path("/d", "web", stamp_of(86399).text, STORE_PPROF, path));
  assert_string_equal(path, "/d/cgperf-web-19700101T235959Z.pb.gz");
}

SUITE(WITH_FIXTURE(only_our_oldest_files_are_deleted),
      WITH_FIXTURE(a_new_recording_stays_though_the_clock_went_back),
      PLAIN(a_name_has_the_target_and_the_time_in_utc));
