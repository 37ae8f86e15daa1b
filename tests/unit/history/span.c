// SPDX-License-Identifier: MIT
#include "history/span.h"

#include "unit.h"

/* 2026-01-31 14:07:00 in a zone that is one hour ahead of UTC. */
#define NOW INT64_C(1769864820000)

static int64_t ago(const char *text) {
  struct error error;
  int64_t time;

  setenv("TZ", "CET-1", 1);
  tzset();
  assert_int_equal(time_parse(text, NOW, &time, &error), 0);
  return NOW - time;
}

TEST(each_form_of_a_time) {
  assert_int_equal(ago("now"), 0);
  assert_int_equal(ago("90s"), 90 * SECOND_MS);
  assert_int_equal(ago("1h30m"), 90 * MINUTE_MS);
  assert_int_equal(ago("1.5d"), 36 * HOUR_MS);
  assert_int_equal(ago("99999999d"), NOW);
  assert_int_equal(ago("14:05"), 2 * MINUTE_MS);
  assert_int_equal(ago("9:06:30"), 5 * HOUR_MS + 30 * SECOND_MS);
  assert_int_equal(ago("14:08"), DAY_MS - MINUTE_MS);
  assert_int_equal(ago("@1769864819.25"), 750);
  assert_int_equal(ago("2026-01-31T13:05:00Z"), 2 * MINUTE_MS);
  assert_int_equal(ago("2026-01-31t13:06:59.5z"), 500);
  assert_int_equal(ago("2026-01-31T18:35:00+05:30"), 2 * MINUTE_MS);
  assert_int_equal(ago("2026-01-31T18:35:00 05:30"), 2 * MINUTE_MS);
  assert_int_equal(ago("2026-01-31T05:05:00-08:00"), 2 * MINUTE_MS);
  assert_int_equal(ago("2026-01-31 14:05"), 2 * MINUTE_MS);
}

TEST(what_is_no_time_is_refused) {
  static const char *const texts[] = {"",
                                      "10",
                                      "10x",
                                      "m",
                                      "-5m",
                                      "1e3s",
                                      "@",
                                      "@1e400",
                                      "@12x",
                                      "25:00",
                                      "14:05pm",
                                      "14:05:99",
                                      "2026-01-31",
                                      "2026-04-31T00:00:00Z",
                                      "2026-01-31T13:05:00Q"};
  struct error error;

  for (size_t i = 0; i < COUNT_OF(texts); i++) {
    assert_int_equal(time_parse(texts[i], NOW, &(int64_t){0}, &error), -EINVAL);
    assert_contains(error.text, "give a time ago");
  }
}

TEST(a_range_ends_now_at_the_latest_and_after_it_begins) {
  struct error error;
  struct span span;

  assert_int_equal(ago("now"), 0);
  assert_int_equal(span_parse("14:05", "14:10", NOW, &span, &error), 0);
  assert_string_equal(span_describe(span).text,
                      "2026-01-31 14:05:00 to 14:07:00 CET");
  assert_int_equal(span_parse("23:50", "00:10", NOW, &span, &error), 0);
  assert_string_equal(span_describe(span).text,
                      "2026-01-30 23:50:00 to 2026-01-31 00:10:00 CET");
  assert_int_equal(span_parse(NULL, "@9999999999", NOW, &span, &error), 0);
  assert_true(span.from == 0 && span.until == NOW);
  assert_int_equal(span_parse("5m", "10m", NOW, &span, &error), -EINVAL);
  assert_contains(error.text, "must begin before it ends");
  assert_int_equal(span_parse("@9999999999", NULL, NOW, &span, &error),
                   -EINVAL);
  assert_contains(error.text, "in the future");
}

SUITE(PLAIN(each_form_of_a_time), PLAIN(what_is_no_time_is_refused),
      PLAIN(a_range_ends_now_at_the_latest_and_after_it_begins));
