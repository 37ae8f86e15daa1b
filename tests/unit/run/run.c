// SPDX-License-Identifier: MIT
#include "run/run.h"

#include "unit.h"

#define HEAD "{\"format\": 1, \"interval\": 1, \"seconds\": 2, \"sources\": "

static int parse(const char *manifest, struct error *error) {
  struct run run = {0};
  int status = run_parse(&run, manifest, error);

  run_done(&run);
  return status;
}

TEST(unknown_members_are_ignored_and_a_later_format_is_refused) {
  struct error error;

  assert_int_equal(
      parse(HEAD "[{\"label\": \"a\", \"new\": 1}], \"x\": []}", &error), 0);
  assert_int_equal(parse("{\"format\": 2}", &error), -ENOTSUP);
  assert_contains(error.text, "needs a newer cgperf");
}

TEST(a_damaged_manifest_is_refused) {
  static const char *const manifests[] = {
      "",
      "[]",
      "{\"format\": 1}",
      HEAD "7}",
      HEAD "[7]}",
      HEAD "[{\"label\": \"../a\"}]}",
      HEAD "[{\"label\": \"a\", \"counters\": [{\"at\": 1}]}]}"};
  struct error error;

  for (size_t i = 0; i < COUNT_OF(manifests); i++)
    assert_int_equal(parse(manifests[i], &error), -EINVAL);
}

SUITE(PLAIN(unknown_members_are_ignored_and_a_later_format_is_refused),
      PLAIN(a_damaged_manifest_is_refused));
