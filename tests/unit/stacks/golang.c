// SPDX-License-Identifier: MIT
#include "stacks/golang.h"

#include "unit.h"

#define TABLE_AT 0x500000
#define TEXT_AT 0x401000

/* One function of 32 bytes, whose frame has 24 bytes after the first 4. */
struct table {
  uint32_t magic;
  uint8_t sizes[4];
  uint64_t count, files, text, parts[5];
  char names[16];
  uint8_t values[8];
  uint32_t index[4], function[12];
};

static struct table go_1_20(uint64_t text) {
  return (struct table){.magic = 0xfffffff1,
                        .sizes = {0, 0, 1, 8},
                        .count = 1,
                        .text = text,
                        .parts = {offsetof(struct table, names), 0, 0,
                                  offsetof(struct table, values),
                                  offsetof(struct table, index)},
                        .names = "main.work",
                        .values = {0, 2, 4, 48, 28},
                        .index = {16, 16, 48},
                        .function = {[0] = 16, [4] = 1}};
}

TEST(names_and_frame_sizes) {
  struct table bytes = go_1_20(TEXT_AT);
  struct go_function function;
  struct go_table table;

  assert_true(go_table_parse(&bytes, sizeof(bytes), &table));
  assert_false(go_table_find(&table, TEXT_AT + 15, &function));
  assert_false(go_table_find(&table, TEXT_AT + 48, &function));
  assert_true(go_table_find(&table, TEXT_AT + 19, &function));
  assert_string_equal(function.name, "main.work");
  assert_int_equal(function.start, TEXT_AT + 16);
  assert_int_equal(function.frame_size, 0);
  assert_true(go_table_find(&table, TEXT_AT + 20, &function));
  assert_int_equal(function.frame, GO_FRAME_PLAIN);
  assert_int_equal(function.frame_size, 24);

  bytes.function[10] = 1 << 8;
  assert_true(go_table_find(&table, TEXT_AT + 20, &function));
  assert_int_equal(function.frame, GO_FRAME_OUTERMOST);
}

TEST(a_text_start_of_zero_is_looked_up_and_never_guessed) {
  uint64_t data[32] = {[2] = TABLE_AT,
                       [3] = TABLE_AT + offsetof(struct table, names),
                       [24] = TEXT_AT};
  struct table bytes = go_1_20(0);
  struct go_function function;
  struct go_table table;

  assert_true(go_table_parse(&bytes, sizeof(bytes), &table));
  go_table_find_module(&table, TABLE_AT, data, 24 * sizeof(*data));
  assert_false(go_table_find(&table, 20, &function));
  assert_false(go_table_find(&table, TEXT_AT + 20, &function));
  go_table_find_module(&table, TABLE_AT, data, sizeof(data));
  assert_true(go_table_find(&table, TEXT_AT + 20, &function));
}

TEST(damage_gives_no_name_from_outside_the_table) {
  for (size_t at = 0; at < sizeof(struct table); at++) {
    struct table bytes = go_1_20(TEXT_AT);
    struct go_function function;
    struct go_table table;

    ((uint8_t *)&bytes)[at] = 0xff;
    if (go_table_parse(&bytes, sizeof(bytes), &table) &&
        go_table_find(&table, TEXT_AT + 20, &function))
      assert_in_range(function.name + strlen(function.name) - (char *)&bytes, 0,
                      sizeof(bytes) - 1);
  }
}

SUITE(PLAIN(names_and_frame_sizes),
      PLAIN(a_text_start_of_zero_is_looked_up_and_never_guessed),
      PLAIN(damage_gives_no_name_from_outside_the_table));
