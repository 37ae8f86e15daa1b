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

TEST(each_region_has_the_domain_of_its_partition) {
  static const char *const roots[][2] = {
      {"eu-west-1", "https://bucket.s3.eu-west-1.amazonaws.com"},
      {"cn-north-1", "https://bucket.s3.cn-north-1.amazonaws.com.cn"},
      {"eusc-de-east-1", "https://bucket.s3.eusc-de-east-1.amazonaws.eu"}};
  struct s3 s3;

  unsetenv("AWS_ENDPOINT_URL");
  for (size_t i = 0; i < COUNT_OF(roots); i++) {
    setenv("AWS_REGION", roots[i][0], 1);
    assert_int_equal(configure(&s3, ""), 0);
    assert_string_equal(s3.root, roots[i][1]);
  }
}

static const char *signature_of(const char *link,
                                char ret[S3_SIGNED_LINK_SIZE]) {
  struct error error;
  struct s3 s3;

  assert_int_equal(configure(&s3, "https://h"), 0);
  assert_int_equal(s3_presign(&s3, link, 0, 60, ret, &error), 0);
  return strrchr(ret, '=');
}

TEST(a_link_is_signed_for_the_host_that_a_browser_sends) {
  char a[S3_SIGNED_LINK_SIZE], b[S3_SIGNED_LINK_SIZE];

  assert_string_equal(signature_of("https://h/k", a),
                      signature_of("https://h:443/k", b));
  assert_string_not_equal(signature_of("https://h/k", a),
                          signature_of("https://h:80/k", b));
}

SUITE(PLAIN(each_region_has_the_domain_of_its_partition),
      PLAIN(a_link_is_signed_for_the_host_that_a_browser_sends),
      PLAIN(a_bucket_is_never_taken_for_the_host));
