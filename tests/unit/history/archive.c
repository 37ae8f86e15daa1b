// SPDX-License-Identifier: MIT
/* A history is written, merged and read on a clock that the test gives it. */
#include "history/archive.h"

#include "base/text.h"
#include "history/excerpt.h"
#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

#define START (20000 * DAY_MS)
#define WINDOW HISTORY_WINDOW_MS

static struct archive *archive;
static struct error error;

static void open_archive(uint64_t max_bytes) {
  setenv("TZ", "UTC", 1);
  tzset();
  assert_int_equal(archive_open(fixture.prefix, max_bytes, &archive, &error),
                   0);
}

/* One sample of 50 ms, in a window that begins so long after START. */
static void add(const char *target, int64_t after, int64_t length) {
  struct span span = {START + after, START + after + length};
  struct profile *profile = profile_new();

  profile_add_type(profile, "samples", "count");
  profile_add_type(profile, "cpu", "nanoseconds");
  profile_add_sample(
      profile,
      &(struct profile_sample){
          .stack = &(uint32_t){profile_add_frame(profile, 0, "work")},
          .depth = 1,
          .labels = &(struct profile_label){.key = PROFILE_PID, .number = 7},
          .nr_labels = 1,
          .values = (int64_t[]){1, 50000000}});
  assert_int_equal(archive_add(archive, target, span, profile, &error), 0);
  assert_int_equal(archive_mark_recorded(archive, span, &error), 0);
  profile_free(profile);
}

static void tidy(int64_t after) {
  int status;

  while ((status = archive_tidy(archive, START + after, &error)) > 0)
    ;
  assert_int_equal(status, 0);
}

/* The range's comments, or the error. It lasts until the next call. */
static const char *look(const char *target, int64_t from, int64_t until) {
  static char text[2048];
  struct excerpt excerpt = {.wanted = {START + from, START + until}};
  struct profile *profile = NULL;
  struct history_dir history;
  int64_t recorded;

  assert_int_equal(history_open(&history, fixture.prefix, &error), 0);
  assert_int_equal(excerpt_read(&excerpt, &history, target, &error), 0);
  if (excerpt_merge(&excerpt, &profile, &recorded, &error) < 0)
    text_format(text, sizeof(text), "%s", error.text);
  else
    text_format(text, sizeof(text), "%ld s recorded", recorded / SECOND_MS);
  for (size_t i = 0; profile && i < profile->comments.count; i++)
    text_append(text, sizeof(text), "; %s", profile->comments.items[i]);
  profile_free(profile);
  excerpt_done(&excerpt);
  history_close(&history);
  return text;
}

static window_files_t windows_of(const char *target) {
  static struct window_file items[512];
  window_files_t windows = {items, 0, COUNT_OF(items)};
  struct history_dir history;

  assert_int_equal(history_open(&history, fixture.prefix, &error), 0);
  assert_int_equal(history_list_windows(&history, target, &windows), 0);
  history_close(&history);
  return windows;
}

static const char *path_of(const struct window_file *window) {
  static char path[PATH_MAX];

  text_format(path, sizeof(path), HISTORY_FOLDER "/%s",
              window_path("a", window).text);
  return path;
}

TEST(idle_time_is_not_a_gap) {
  open_archive(UINT64_MAX);
  add("a", 0, WINDOW);
  add("b", WINDOW, WINDOW);
  add("a", 5 * WINDOW, WINDOW);
  archive_close(archive);

  assert_string_equal(
      look("a", 0, 6 * WINDOW),
      "30 s recorded; 2 samples from 2024-10-04 00:00:00 to 00:01:00 "
      "UTC, 0 truncated (0.0%); gap: nothing was recorded from "
      "2024-10-04 00:00:20 to 00:00:50 UTC (30 s)");
  assert_contains(look("a", WINDOW, 2 * WINDOW), "it was idle");
  assert_contains(
      look("a", 3 * WINDOW, 4 * WINDOW),
      "nothing was recorded from 2024-10-04 00:00:30 to 00:00:40 UTC; the "
      "history reaches from 2024-10-04 00:00:00 to 00:01:00");
}

TEST(old_windows_are_merged_and_no_sample_is_lost) {
  static const struct {
    int64_t now;
    size_t windows;
  } ages[] = {{15 * MINUTE_MS, 126},
              {16 * MINUTE_MS, 121},
              {36 * MINUTE_MS, 21},
              {2 * HOUR_MS, 3},
              {7 * HOUR_MS, 1}};

  open_archive(UINT64_MAX);
  for (int64_t i = 0; i < 126; i++)
    add("a", i * WINDOW, WINDOW);
  for (size_t i = 0; i < COUNT_OF(ages); i++) {
    tidy(ages[i].now);
    assert_int_equal(windows_of("a").count, ages[i].windows);
    assert_contains(look("a", 0, HOUR_MS), "1260 s recorded; 126 samples");
  }
  archive_close(archive);
  assert_int_equal(windows_of("a").items->cpu_ms, 126 * 50);
  assert_contains(look("a", MINUTE_MS, 2 * MINUTE_MS),
                  "more than was asked for");
}

TEST(a_merge_that_was_cut_short_counts_nothing_twice) {
  open_archive(UINT64_MAX);
  add("a", 0, WINDOW);
  add("a", WINDOW, WINDOW);

  struct window_file part = windows_of("a").items[1];
  assert_int_equal(
      linkat(fixture.root, path_of(&part), fixture.root, "part", 0), 0);
  tidy(HOUR_MS);
  archive_close(archive);
  assert_int_equal(renameat(fixture.root, "part", fixture.root, path_of(&part)),
                   0);
  assert_int_equal(windows_of("a").count, 2);
  assert_contains(look("a", 0, 2 * WINDOW), "; 2 samples");

  open_archive(UINT64_MAX);
  archive_close(archive);
  assert_int_equal(windows_of("a").count, 1);
}

TEST(a_window_from_after_the_clock_was_set_back_is_kept) {
  open_archive(UINT64_MAX);
  for (int64_t i = 0; i < 3; i++)
    add("a", i * WINDOW, WINDOW);
  tidy(HOUR_MS);
  add("a", WINDOW, WINDOW);
  archive_close(archive);
  assert_contains(look("a", 0, 3 * WINDOW), "; 4 samples");

  open_archive(UINT64_MAX);
  tidy(HOUR_MS);
  archive_close(archive);
  assert_int_equal(windows_of("a").count, 1);
  assert_contains(look("a", 0, 3 * WINDOW), "; 4 samples");
}

TEST(a_window_that_a_power_cut_has_emptied_is_a_gap) {
  open_archive(UINT64_MAX);
  for (int64_t i = 0; i < 3; i++)
    add("a", i * WINDOW, WINDOW);
  fixture_file(path_of(&windows_of("a").items[1]), "%s", "");
  assert_contains(look("a", 0, 3 * WINDOW), "20 s recorded; 2 samples");
  assert_contains(look("a", 0, 3 * WINDOW), "gap: nothing was recorded from "
                                            "2024-10-04 00:00:10 to 00:00:20");
  tidy(HOUR_MS);
  archive_close(archive);
  assert_contains(look("a", 0, 3 * WINDOW), "20 s recorded; 2 samples");
  assert_contains(look("a", 0, 3 * WINDOW), "gap: nothing was recorded from "
                                            "2024-10-04 00:00:10 to 00:00:20");
}

TEST(the_oldest_windows_go_and_leave_a_gap) {
  open_archive(UINT64_MAX);
  add("gone", 0, WINDOW);
  for (int64_t i = 1; i < 4; i++)
    add("a", i * WINDOW, WINDOW);

  uint64_t bytes = archive_bytes(archive);
  archive_close(archive);
  open_archive(bytes - 1);
  assert_int_equal(archive_bytes(archive), bytes);
  tidy(4 * WINDOW);
  assert_true(archive_bytes(archive) < bytes);
  archive_close(archive);
  assert_int_equal(windows_of("a").count, 3);
  assert_int_equal(faccessat(fixture.root, "history/targets/gone", F_OK, 0),
                   -1);
  assert_contains(look("a", 0, WINDOW), "nothing was recorded");
}

TEST(no_window_is_kept_whose_time_has_partly_become_a_gap) {
  open_archive(UINT64_MAX);
  for (int64_t i = 0; i < 7; i++)
    add("service", i * WINDOW, WINDOW);
  add("job", 4 * WINDOW, WINDOW);
  tidy(16 * MINUTE_MS);

  uint64_t bytes = archive_bytes(archive);
  archive_close(archive);
  open_archive(bytes - 1);
  tidy(16 * MINUTE_MS);
  archive_close(archive);
  assert_contains(look("service", 0, HOUR_MS), "10 s recorded; 1 samples");
}

TEST(a_window_that_only_some_targets_have_is_a_gap_for_all) {
  open_archive(UINT64_MAX);
  add("a", 0, WINDOW);
  add("a", 2 * WINDOW, WINDOW);
  archive_close(archive);
  /* As if it had been killed before this. */
  assert_int_equal(
      unlinkat(fixture.root, "history/recorded/1728000020000-1728000030000", 0),
      0);

  open_archive(UINT64_MAX);
  add("a", 3 * WINDOW, WINDOW);
  archive_close(archive);
  assert_contains(look("a", 0, HOUR_MS), "20 s recorded; 2 samples");
}

TEST(a_second_writer_and_a_newer_format_are_refused) {
  struct archive *second;

  open_archive(UINT64_MAX);
  assert_int_equal(archive_open(fixture.prefix, 1, &second, &error), -EBUSY);
  archive_close(archive);
  fixture_file("history/format", "2\n");
  assert_int_equal(archive_open(fixture.prefix, 1, &second, &error), -EPROTO);
  assert_contains(error.text, "has format 2");
}

SUITE(WITH_FIXTURE(idle_time_is_not_a_gap),
      WITH_FIXTURE(old_windows_are_merged_and_no_sample_is_lost),
      WITH_FIXTURE(a_merge_that_was_cut_short_counts_nothing_twice),
      WITH_FIXTURE(a_window_from_after_the_clock_was_set_back_is_kept),
      WITH_FIXTURE(a_window_that_a_power_cut_has_emptied_is_a_gap),
      WITH_FIXTURE(the_oldest_windows_go_and_leave_a_gap),
      WITH_FIXTURE(no_window_is_kept_whose_time_has_partly_become_a_gap),
      WITH_FIXTURE(a_window_that_only_some_targets_have_is_a_gap_for_all),
      WITH_FIXTURE(a_second_writer_and_a_newer_format_are_refused));
