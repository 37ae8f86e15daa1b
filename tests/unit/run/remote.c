// SPDX-License-Identifier: MIT
#include "run/remote.h"

#include "unit.h"

TEST(every_way_to_write_an_endpoint_gives_its_base) {
  static const char *const urls[] = {
      "http://h:6060", "http://h:6060/", "http://h:6060/debug/pprof/",
      "http://h:6060/debug/pprof/heap?gc=1#top",
      "http://h:6060/debug/pprof/profile?seconds=30"};
  struct remote remote;
  struct error error;

  for (size_t i = 0; i < COUNT_OF(urls); i++) {
    assert_int_equal(remote_parse(urls[i], REMOTE_PPROF, &remote, &error), 0);
    assert_string_equal(remote.base, "http://h:6060/debug/pprof");
    assert_string_equal(remote.query, "");
    assert_string_equal(remote.label, "h_6060");
  }
}

TEST(what_is_shown_has_the_target_and_no_credential) {
  struct remote remote;
  struct error error;

  assert_int_equal(remote_parse("https://u:p@[::1]/app?k=v&target=service-a",
                                REMOTE_PPROF, &remote, &error),
                   0);
  assert_string_equal(remote.base, "https://u:p@[::1]/app/debug/pprof");
  assert_string_equal(remote.query, "&k=v&target=service-a");
  assert_string_equal(remote.shown,
                      "https://[::1]/app/debug/pprof?target=service-a");
  assert_string_equal(remote.label, "1_service-a");
}

TEST(nothing_else_is_taken_for_the_host) {
  struct remote remote;
  struct error error;

  assert_int_equal(
      remote_parse("http:///debug/pprof", REMOTE_PPROF, &remote, &error),
      -EINVAL);
  assert_string_equal(error.text, "the URL has no host");
  assert_int_equal(remote_parse("http://", REMOTE_PPROF, &remote, &error),
                   -EINVAL);
  assert_int_equal(
      remote_parse("http://u:1/p@h", REMOTE_PPROF, &remote, &error), -EINVAL);
  assert_contains(error.text, "in a password as %2F");
}

TEST(a_prometheus_is_found_from_any_of_its_pages) {
  static const char *const urls[][2] = {
      {"http://h:9090", "http://h:9090"},
      {"http://h:9090/graph?g0.expr=up", "http://h:9090"},
      {"https://h/prometheus/alerts/", "https://h/prometheus"}};
  struct remote remote;
  struct error error;

  for (size_t i = 0; i < COUNT_OF(urls); i++) {
    assert_int_equal(
        remote_parse(urls[i][0], REMOTE_PROMETHEUS, &remote, &error), 0);
    assert_string_equal(remote.base, urls[i][1]);
  }
}

SUITE(PLAIN(a_prometheus_is_found_from_any_of_its_pages),
      PLAIN(nothing_else_is_taken_for_the_host),
      PLAIN(every_way_to_write_an_endpoint_gives_its_base),
      PLAIN(what_is_shown_has_the_target_and_no_credential));
