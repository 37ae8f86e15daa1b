// SPDX-License-Identifier: MIT
#include "profile/folded.h"

#include "profile/example.h"
#include "unit.h"

TEST(stacks_begin_with_the_process_and_count_samples) {
  struct profile *profile = example_cpu();

  assert_folds_to(profile, "x;main;inlined;read 3\n");
  profile_free(profile);
}

TEST(a_semicolon_in_a_name_makes_no_second_frame) {
  struct profile *profile = example_folded("");
  uint32_t frame = profile_add_frame(profile, 0, "<[u8; 2]>::len\n");

  profile_add_sample(
      profile, &(struct profile_sample){&frame, NULL, &(int64_t){5}, 1, 0});
  profile_add_sample(profile,
                     &(struct profile_sample){.values = &(int64_t){1}});
  assert_folds_to(profile, "[no stack] 1\n<[u8: 2]>::len? 5\n");

  char *svg = example_written(profile, PROFILE_SVG, NULL);
  assert_contains(svg, "<title>&#60;[u8; 2]&#62;::len�\n");
  free(svg);
  profile_free(profile);
}

TEST(text_is_read_as_editors_save_it) {
  struct profile *profile = example_folded(
      "\xef\xbb\xbf# a note\r\nb;c d 2  \r\n\r\nb\t1\rb;c d   3\na 0\nb;a 4");

  assert_folds_to(profile, "b 1\nb;a 4\nb;c d 5\n");
  profile_free(profile);
}

TEST(a_bad_line_is_named) {
  static const char *const texts[] = {"a 1\nb", "a 1\n7", "a 1\r\nb -1",
                                      "a 1\nb 1,5",
                                      "a 1\nb 9223372036854775807"};
  struct profile *profile;
  struct error error;

  for (size_t i = 0; i < COUNT_OF(texts); i++) {
    assert_true(folded_parse(texts[i], strlen(texts[i]), &profile, &error) < 0);
    assert_contains(error.text, "line 2: ");
  }
  assert_int_equal(folded_parse("a\0 \0001", 5, &profile, &error), -EINVAL);
}

SUITE(PLAIN(stacks_begin_with_the_process_and_count_samples),
      PLAIN(a_semicolon_in_a_name_makes_no_second_frame),
      PLAIN(text_is_read_as_editors_save_it), PLAIN(a_bad_line_is_named));
