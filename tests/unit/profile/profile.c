// SPDX-License-Identifier: MIT
#include "profile/example.h"

#include "base/text.h"
#include "unit.h"

static int add(struct profile *profile, const char *name, int64_t value,
               const struct profile_label *labels, uint32_t nr_labels) {
  uint32_t frame = profile_add_frame(profile, 0, name);

  return profile_add_sample(
      profile, &(struct profile_sample){&frame, labels, &value, 1, nr_labels});
}

TEST(equal_samples_merge_whatever_the_order_of_labels) {
  struct profile *profile = example_folded("");
  struct profile_label a = {.key = "a", .text = "x"};
  struct profile_label b = {.key = "b", .number = 1};
  struct profile_label other = {.key = "b", .number = 2};

  add(profile, "f", 1, (struct profile_label[]){a, b}, 2);
  add(profile, "f", 2, (struct profile_label[]){b, a}, 2);
  add(profile, "f", 4, (struct profile_label[]){a, other}, 2);
  assert_int_equal(profile->locations.count, 1);
  assert_int_equal(profile->samples.count, 2);
  assert_int_equal(profile->samples.items[0].values[0], 3);
  assert_folds_to(profile, "f 7\n");
  profile_free(profile);
}

TEST(a_thread_name_cut_inside_a_character_is_repaired) {
  struct profile *profile = example_folded("");
  struct profile_label name = {.key = "thread", .text = "работник-\xd0"};

  add(profile, "\xc0\x80 \xed\xa0\x80 \xf4\x90\x80\x80 😀", 1, &name, 1);
  assert_string_equal(profile_label_text(profile->samples.items, "thread"),
                      "работник-�");
  assert_string_equal(profile->functions.items[0].name, "�� ��� ���� 😀");
  profile_free(profile);
}

TEST(a_long_name_is_cut_between_characters) {
  struct profile *profile = example_folded("");
  char name[2 * PROFILE_MAX_STRING] = "";

  while (strlen(name) < PROFILE_MAX_STRING)
    text_append(name, sizeof(name), "é");
  add(profile, name, 1, NULL, 0);
  assert_int_equal(strlen(profile->functions.items[0].name),
                   PROFILE_MAX_STRING - 2);
  profile_free(profile);
}

TEST(a_full_profile_keeps_its_total_and_its_known_stacks) {
  struct profile *profile = example_folded("");
  char name[16];

  profile->max_bytes = 100000;
  for (int i = 0; i < 10000; i++) {
    text_format(name, sizeof(name), "f%d", i);
    assert_int_equal(add(profile, name, 1, NULL, 0), 0);
  }
  add(profile, "f0", 1, NULL, 0);
  assert_true(profile->full);
  assert_in_range(profile->samples.count, 100, 500);
  assert_int_equal(profile_total(profile, 0), 10001);
  assert_int_equal(profile_comment(profile, "still fits"), 0);

  char *text = example_written(profile, PROFILE_FOLDED, NULL);
  assert_contains(text, PROFILE_FULL " 9");
  assert_contains(text, "\nf0 2\n");
  free(text);
  profile_free(profile);
}

TEST(sums_cannot_overflow) {
  struct profile *profile = example_folded("");

  assert_int_equal(add(profile, "a", INT64_MAX, NULL, 0), 0);
  assert_int_equal(add(profile, "b", -1, NULL, 0), -ERANGE);
  assert_int_equal(add(profile, "b", INT64_MIN, NULL, 0), -ERANGE);
  profile_free(profile);
}

SUITE(PLAIN(equal_samples_merge_whatever_the_order_of_labels),
      PLAIN(a_thread_name_cut_inside_a_character_is_repaired),
      PLAIN(a_long_name_is_cut_between_characters),
      PLAIN(a_full_profile_keeps_its_total_and_its_known_stacks),
      PLAIN(sums_cannot_overflow));
