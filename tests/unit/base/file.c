// SPDX-License-Identifier: MIT
#include "base/file.h"
#include "unit.h"

#include <sys/stat.h>

TEST(refuses_what_is_not_a_small_text_file) {
  char *text = NULL, small[4];

  fixture_file("five", "12345");
  fixture_file("nul", "a%cb", 0);
  assert_int_equal(mkfifoat(fixture.root, "fifo", 0600), 0);
  assert_int_equal(file_read(fixture.root, "five", 4, &text), -EFBIG);
  assert_int_equal(file_read(fixture.root, "nul", 9, &text), -EILSEQ);
  assert_int_equal(file_read(fixture.root, "fifo", 9, &text), -EINVAL);
  assert_int_equal(file_read(fixture.root, ".", 9, &text), -EISDIR);
  assert_int_equal(file_read_short(fixture.root, "five", small, 4), -EFBIG);
  assert_int_equal(file_read(fixture.root, "five", 5, &text), 0);
  assert_string_equal(text, "12345");
  free(text);
}

TEST(reads_any_bytes_and_says_why_not) {
  struct error error;
  size_t size;
  char *data;

  fixture_file("nul", "a%cb", 0);
  assert_int_equal(
      file_read_bytes(fixture.root, "nul", 3, &data, &size, &error), 0);
  assert_int_equal(size, 3);
  assert_memory_equal(data, "a\0b", 4);
  free(data);
  assert_int_equal(file_read_text(fixture.root, "nul", 3, &data, &error),
                   -EILSEQ);
  assert_contains(error.text, "not UTF-16");

  fixture_file("large", "%*s", (1 << 20) + 1, "");
  assert_int_equal(
      file_read_bytes(fixture.root, "large", 1 << 20, &data, &size, &error),
      -EFBIG);
  assert_string_equal(error.text, "too large: over 1 MiB");
  assert_int_equal(file_read_text(fixture.root, "large", 4096, &data, &error),
                   -EFBIG);
  assert_string_equal(error.text, "too large: over 4 KiB");
}

TEST(reads_numbers_and_nothing_else) {
  uint64_t number = 0;

  fixture_file("word", "Unavailable\n");
  fixture_file("huge", "18446744073709551616\n");
  fixture_file("keyed", "usage_usec_2 1\nusage_usec 42\n");
  assert_int_equal(file_read_u64(fixture.root, "word", &number), -EINVAL);
  assert_int_equal(file_read_u64(fixture.root, "huge", &number), -ERANGE);
  assert_int_equal(file_read_keyed(fixture.root, "keyed", "usage", &number),
                   -ENODATA);
  assert_int_equal(
      file_read_keyed(fixture.root, "keyed", "usage_usec", &number), 0);
  assert_int_equal(number, 42);
}

SUITE(WITH_FIXTURE(refuses_what_is_not_a_small_text_file),
      WITH_FIXTURE(reads_any_bytes_and_says_why_not),
      WITH_FIXTURE(reads_numbers_and_nothing_else));
