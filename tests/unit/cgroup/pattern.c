// SPDX-License-Identifier: MIT
#include "cgroup/pattern.h"
#include "unit.h"

#include "base/text.h"

/* The captures between brackets, or "no". */
static const char *match(const char *text, const char *path) {
  static char result[PATH_MAX];
  struct pattern *pattern = NULL;
  struct captures captures;
  struct error error;

  assert_int_equal(pattern_parse(text, &pattern, &error), 0);
  bool matched = pattern_match(pattern, path, &captures);
  free(pattern);
  result[0] = '\0';
  for (size_t i = 0; matched && i < captures.count; i++)
    text_append(result, sizeof(result), "[%.*s]", (int)captures.piece[i].length,
                captures.piece[i].start);
  return matched ? result : "no";
}

TEST(one_star_stays_in_its_level) {
  assert_string_equal(match("/a/*.service", "/a/b.c.service"), "[b.c]");
  assert_string_equal(match("/a/*.service", "/a/b/c.service"), "no");
  assert_string_equal(match("/*-*", "/a-b-c"), "[a][b-c]");
  assert_string_equal(match("/a/*", "/a"), "no");
  assert_string_equal(match("/*", "/"), "no");
}

TEST(two_stars_span_levels) {
  assert_string_equal(match("/a/**", "/a/b/c"), "[b/c]");
  assert_string_equal(match("/a/**", "/a"), "no");
  assert_string_equal(match("/**/*.scope", "/a/b/c.scope"), "[a/b][c]");
  assert_string_equal(match("/a/**/b", "/a/b"), "[]");
  assert_string_equal(match("/a/**/b", "/a/xb"), "no");
}

TEST(other_characters_are_plain_and_spare_slashes_are_dropped) {
  assert_string_equal(match("/a\\x2d[b]?", "/a\\x2d[b]?"), "");
  assert_string_equal(match("//a//b//", "/a/b"), "");
  assert_string_equal(match("//", "/"), "");
}

/* With plain backtracking this would not end. */
TEST(a_hostile_path_is_no_slower_than_others) {
  char path[PATH_MAX] = "/";

  memset(path + 1, 'a', sizeof(path) - 2);
  assert_string_equal(match("/**a**a**a**a**a**a**a**a**a**a**a**b", path),
                      "no");
}

SUITE(PLAIN(one_star_stays_in_its_level), PLAIN(two_stars_span_levels),
      PLAIN(other_characters_are_plain_and_spare_slashes_are_dropped),
      PLAIN(a_hostile_path_is_no_slower_than_others));
