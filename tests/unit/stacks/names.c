// SPDX-License-Identifier: MIT
#include "stacks/names.h"

#include "base/text.h"
#include "unit.h"

static size_t add_map(struct names *names, const char *text) {
  return names_add_perf_map(names, text, strlen(text));
}

TEST(a_perf_map_is_read_as_jits_write_it) {
  const char *text =
      "1000 10 a name with spaces\r\n0x2000 0x8 b  \nnonsense\n3000 0 "
      "empty\nffffffffffffffff 2 wraps\n4000 1";
  struct names names = {0};

  assert_int_equal(add_map(&names, text), strlen(text) - strlen("4000 1"));
  assert_int_equal(names.ranges.count, 2);
  assert_string_equal(names_find(&names, 0x100f), "a name with spaces");
  assert_string_equal(names_find(&names, 0x2000), "b");
  assert_null(names_find(&names, 0x1010));
  names_done(&names);
}

TEST(newer_code_wins_before_and_after_sorting) {
  struct names names = {0};
  char line[64];

  add_map(&names, "1000 100 old\n2080 10 older\n1080 10 new\n2000 100 newer\n");
  for (int pass = 0; pass < 2; pass++) {
    assert_string_equal(names_find(&names, 0x1088), "new");
    assert_string_equal(names_find(&names, 0x2088), "newer");
    for (int i = 0; i < 2000; i++) {
      text_format(line, sizeof(line), "%x 10 f%d\n", 0x90000 - 16 * i, i);
      add_map(&names, line);
    }
  }
  assert_string_equal(names_find(&names, 0x90000 - 16 * 7), "f7");
  names_done(&names);
}

TEST(a_kernel_function_ends_at_the_next_symbol) {
  const char *text = "ffffffffc0000000 t in_module\t[ext4]\nffffffff81000000 T "
                     "first\nffffffff81000100 D data\n"
                     "ffffffff81000200 t last\nffffffff81000300 T "
                     "_etext\n0000000000000000 T hidden\n";
  struct names names = {0};

  names_add_kallsyms(&names, text, strlen(text));
  names_end_kallsyms(&names);
  assert_string_equal(names_find(&names, 0xffffffff810000ff), "first");
  assert_string_equal(names_find(&names, 0xffffffffc0000010), "in_module");
  assert_null(names_find(&names, 0xffffffff81000100));
  assert_null(names_find(&names, 0xffffffff81000301));
  assert_null(names_find(&names, 0xffffffffc1000000));
  assert_null(names_find(&names, 1));
  names_done(&names);
}

SUITE(PLAIN(a_perf_map_is_read_as_jits_write_it),
      PLAIN(newer_code_wins_before_and_after_sorting),
      PLAIN(a_kernel_function_ends_at_the_next_symbol));
