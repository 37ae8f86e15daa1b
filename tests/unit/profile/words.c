// SPDX-License-Identifier: MIT
#include "profile/words.h"

#include "unit.h"

static void assert_cut(const char *text, size_t columns, const char *wanted) {
  char got[64] = "";
  FILE *out = fmemopen(got, sizeof(got), "w");

  markup_put_cut(out, text, columns);
  fclose(out);
  assert_string_equal(got, wanted);
}

TEST(a_name_is_shortened_first_and_escaped_after) {
  assert_cut("a<é>&", 0, "");
  assert_cut("a<é>&", 1, "…");
  assert_cut("a<é>&", 3, "a&#60;…");
  assert_cut("a<é>&", 4, "a&#60;é…");
  assert_cut("a<é>&", 5, "a&#60;é&#62;&#38;");
  assert_cut("漢字漢", 5, "漢字…");
  assert_cut("\1\xff\xef\xbf\xbf\"'", 9, "���&#34;&#39;");
}

TEST(amounts_have_three_digits_and_a_unit) {
  assert_string_equal(amount_of(0, "nanoseconds").text, "0");
  assert_string_equal(amount_of(1.254e9, "nanoseconds").text, "1.25 s");
  assert_string_equal(amount_of(999.9e6, "nanoseconds").text, "1 s");
  assert_string_equal(amount_of(7.2e12, "nanoseconds").text, "7200 s");
  assert_string_equal(amount_of(1010, "bytes").text, "1010 B");
  assert_string_equal(amount_of(-3 * 1048576.0, "bytes").text, "-3 MiB");
  assert_string_equal(amount_of_change(12300, "count").text, "+12.3 k");
}

SUITE(PLAIN(a_name_is_shortened_first_and_escaped_after),
      PLAIN(amounts_have_three_digits_and_a_unit));
