// SPDX-License-Identifier: MIT
#include "report/s3.h"

#include "unit.h"

static int configure(struct s3 *s3, const char *endpoint) {
  struct error error;

  setenv("AWS_ACCESS_KEY_ID", "made-up", 1);
  setenv("AWS_SECRET_ACCESS_KEY", "made-up", 1);
  setenv("AWS_ENDPOINT_URL_S3", endpoint, 1);
  assert_int_equal(s3_parse(s3, "s3://bucket/a", &error), 0);
  return s3_configure(s3, &error);
}

TEST(a_bucket_is_never_taken_for_the_host) {
  struct s3 s3;

  assert_int_equal(configure(&s3, "http://"), -EINVAL);
  assert_int_equal(configure(&s3, "https:///store"), -EINVAL);
  assert_int_equal(configure(&s3, "https://h:9000/"), 0);
  assert_string_equal(s3.root, "https://h:9000/bucket");
}

SUITE(PLAIN(a_bucket_is_never_taken_for_the_host));
