// SPDX-License-Identifier: MIT
#include "http/request.h"

#include "base/text.h"
#include "unit.h"

/* The order as "TARGET TYPE SECONDS SUFFIX SAVEDFROM-UNTIL", or the error. */
static void check(const char *url, size_t max_seconds, int status,
                  const char *wanted) {
  char copy[256], *rest = copy;
  struct query query = {0};
  struct request request;
  struct error error;

  text_format(copy, sizeof(copy), "%s", url);
  const char *path = strsep(&rest, "?");
  while (rest) {
    char *value = strsep(&rest, "&");
    const char *name = strsep(&value, "=");
    query_add(&query, name, value);
  }
  assert_int_equal(
      request_parse(path, &query, max_seconds, 7200000, &request, &error),
      status);
  if (status == 0)
    fail(&error, 0, "%s %s %u %s %s%ld-%ld", request.order.target,
         type_names[request.order.type], request.order.seconds,
         request.route == ROUTE_SVG ? "svg" : "pprof", request.order.saved,
         request.order.span.from, request.order.span.until);
  assert_contains(error.text, wanted);
}

TEST(routes_and_defaults_are_those_of_go) {
  static const char *const cases[][2] = {
      {"/debug/pprof/profile", "_self cpu 30 pprof"},
      {"/debug/pprof/profile?seconds=0&target=a", "a cpu 30 pprof"},
      {"/debug/pprof/faults?target=a-b_c&seconds=60", "a-b_c faults 60 pprof"},
      {"/debug/pprof/heap?gc=1&debug=0&seconds=5&", "_self heap 0 pprof"},
      {"/debug/pprof/offcpu?target=a", "a offcpu 30 pprof"},
      {"/debug/pprof/allocs?target=a&seconds=5", "a allocs 5 pprof"},
      {"/debug/pprof/flamegraph?target=a", "a cpu 10 svg"},
      {"/target/web/debug/pprof/why", "web cpu 5"},
      {"/flamegraph?type=heap", "_self heap 0 svg"},
      {"/target/web/debug/pprof/profile?seconds=14", "web cpu 14 pprof"},
      {"/debug/pprof/profile?from=1h&until=@7000.5", "0 pprof 3600000-7000500"},
      {"/flamegraph?target=a&from=90s", "a cpu 0 svg 7110000-7200000"},
      {"/flamegraph?saved=heap-20260131T235959Z", "heap 0 svg heap-2026"},
  };

  for (size_t i = 0; i < COUNT_OF(cases); i++)
    check(cases[i][0], 60, 0, cases[i][1]);
  check("/debug/pprof/profile", 5, 0, "_self cpu 5 pprof");
}

TEST(a_bad_request_is_told_what_is_allowed) {
  static const char *const cases[][2] = {
      {"/debug/pprof/profile?seconds=61", "up to 60 (MaxSeconds)"},
      {"/debug/pprof/profile?seconds=1.5", "whole number"},
      {"/debug/pprof/profile?seconds=-1", "whole number"},
      {"/debug/pprof/profile?seconds=99999999999999999999", "whole number"},
      {"/debug/pprof/profile?target", "one of the names"},
      {"/debug/pprof/profile?target=/system.slice", "one of the names"},
      {"/debug/pprof/profile?cgroup=a",
       "parameter \"cgroup\"; allowed: target"},
      {"/debug/pprof/profile?type=heap", "parameter \"type\""},
      {"/debug/pprof/heap?debug=1", "parameter \"debug\""},
      {"/flamegraph?type=profile", "cpu, offcpu, allocs, faults or heap"},
      {"/debug/pprof/allocs?target=a", "it needs seconds"},
      {"/target/a/debug/pprof/heap?target=b", "twice"},
      {"/target//debug/pprof/heap", "one of the names"},
      {"/debug/pprof/profile?from=1h&seconds=5", "but not both"},
      {"/debug/pprof/profile?from=yesterday", "is not a time"},
      {"/debug/pprof/heap?from=1h", "parameter \"from\""},
      {"/flamegraph?type=faults&from=1h", "only CPU time"},
      {"/debug/pprof/why", "why needs a target"},
      {"/debug/pprof/why?target=a&from=1h", "parameter \"from\""},
      {"/flamegraph?saved=../x", "an id from"},
  };

  for (size_t i = 0; i < COUNT_OF(cases); i++)
    check(cases[i][0], 60, -EINVAL, cases[i][1]);
  check("/debug/pprof/mutex", 60, -ENOENT, "profile, offcpu, allocs, heap");
  check("/debug/pprof/goroutine?debug=2", 60, -ENOENT, "unknown profile");
  check("/target/a/b", 60, -ENOENT, "see /debug/pprof/");
}

SUITE(PLAIN(routes_and_defaults_are_those_of_go),
      PLAIN(a_bad_request_is_told_what_is_allowed));
