// SPDX-License-Identifier: MIT
#include "profile/pprof.h"

#include "profile/example.h"
#include "unit.h"

#include <zlib.h>

/* One type, and the strings "" and "a". */
#define HEAD "\x0a\x04\x08\x01\x10\x01\x32\x00\x32\x01\x61"
#define FUNCTION "\x2a\x04\x08\x09\x10\x01"
#define LOCATION "\x22\x06\x08\x07\x22\x02\x08\x09"
#define SAMPLE "\x12\x04\x08\x07\x10\x05"

TEST(everything_survives_writing_and_reading) {
  struct profile *written = example_cpu(), *read;
  struct error error;
  size_t size;

  written->default_type = 0;
  char *data = example_written(written, PROFILE_PPROF, &size);
  assert_int_equal(pprof_parse(data, size, &read, &error), 0);
  assert_folds_to(read, "x;main;inlined;read 3\n");
  assert_int_equal(profile_total(read, 1), 30000000);
  assert_int_equal(read->default_type, 0);
  assert_int_equal(read->time, 1);
  assert_int_equal(read->duration, 2000000000);
  assert_int_equal(read->period, 10000000);
  assert_string_equal(read->period_type.unit, "nanoseconds");
  assert_string_equal(read->comments.items[0], "12 samples lost");
  assert_string_equal(read->mappings.items[0].build_id, "ab12");
  assert_int_equal(read->mappings.items[0].offset, 64);
  assert_string_equal(read->functions.items[0].system_name, "_Z1i");
  assert_int_equal(read->locations.items[1].address, 0x1100);
  assert_int_equal(read->locations.items[1].lines[1].line, 20);
  assert_int_equal(read->samples.items[0].labels[0].number, 7);
  profile_free(read);

  while (size-- > 0)
    assert_int_equal(pprof_parse(data, size, &read, &error), -EINVAL);
  free(data);
  profile_free(written);
}

TEST(every_reference_is_checked) {
#define CASE(bytes, reason)                                                    \
  { bytes, sizeof(bytes) - 1, reason }
  static const struct {
    const char *bytes;
    size_t size;
    const char *reason;
  } cases[] = {
      CASE("<html>", "not a pprof profile"),
      CASE("\x0a\x00\x32\x01\x61", "not a pprof profile"),
      CASE(HEAD SAMPLE, "there is no location 7"),
      CASE(HEAD LOCATION, "there is no function 9"),
      CASE(HEAD "\x22\x04\x08\x07\x10\x03", "there is no mapping 3"),
      CASE(HEAD FUNCTION FUNCTION, "function id 9 is 0 or used twice"),
      CASE(HEAD "\x22\x00", "location id 0"),
      CASE(HEAD "\x2a\x04\x08\x09\x10\x02", "not in the string table"),
      CASE(HEAD "\x12\x00", "0 values for 1 types"),
  };
  struct profile *profile;
  struct error error;

  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    assert_int_equal(
        pprof_parse(cases[i].bytes, cases[i].size, &profile, &error), -EINVAL);
    assert_contains(error.text, cases[i].reason);
  }
}

TEST(no_changed_byte_does_harm) {
  char bytes[] = HEAD FUNCTION LOCATION SAMPLE;
  struct profile *profile;
  struct error error;

  assert_int_equal(pprof_parse(bytes, sizeof(bytes) - 1, &profile, &error), 0);
  assert_folds_to(profile, "a 5\n");
  profile_free(profile);
  for (size_t at = 0; at < sizeof(bytes) - 1; at++) {
    for (unsigned bit = 0; bit < 8; bit++) {
      bytes[at] = (char)(bytes[at] ^ 1 << bit);
      if (pprof_parse(bytes, sizeof(bytes) - 1, &profile, &error) == 0) {
        free(example_written(profile, PROFILE_SVG, NULL));
        profile_free(profile);
      }
      bytes[at] = (char)(bytes[at] ^ 1 << bit);
    }
  }
}

TEST(a_small_file_that_unpacks_without_end_is_refused) {
  static uint8_t zeros[1 << 20], packed[1 << 17];
  z_stream gzip = {.next_in = zeros,
                   .avail_in = sizeof(zeros),
                   .next_out = packed,
                   .avail_out = sizeof(packed)};
  struct profile *profile;
  struct error error;

  deflateInit2(&gzip, 9, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  assert_int_equal(deflate(&gzip, Z_FINISH), Z_STREAM_END);
  deflateEnd(&gzip);
  for (size_t i = 1; i < 70; i++)
    memcpy(packed + i * gzip.total_out, packed, gzip.total_out);
  assert_int_equal(pprof_parse(packed, 70 * gzip.total_out, &profile, &error),
                   -EFBIG);
  assert_contains(error.text, "over 64 MiB once unpacked");
}

SUITE(PLAIN(everything_survives_writing_and_reading),
      PLAIN(every_reference_is_checked), PLAIN(no_changed_byte_does_harm),
      PLAIN(a_small_file_that_unpacks_without_end_is_refused));
