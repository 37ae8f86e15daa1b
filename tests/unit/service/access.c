// SPDX-License-Identifier: MIT
#include "service/access.h"

#include "base/file.h"
#include "base/text.h"
#include "unit.h"

#define SECRET "0123456789abcdef"

/* The plugin takes it with token_parse(), the command with text_only_word(). */
TEST(a_token_file_may_come_from_any_editor) {
  static const char *const starts[] = {"", "\xef\xbb\xbf", "\n\t"};
  static const char *const ends[] = {"\n", "",      "\r\n",
                                     "  ", " \t\n", " \r\n\r\n"};
  struct token token;
  struct error error;

  for (size_t s = 0; s < COUNT_OF(starts); s++) {
    for (size_t e = 0; e < COUNT_OF(ends); e++) {
      const char *word;
      char *text;

      fixture_file("token", "%s" SECRET "%s", starts[s], ends[e]);
      assert_int_equal(file_read_text(fixture.root, "token", 99, &text, &error),
                       0);
      assert_int_equal(token_parse(text, &token, &error), 0);
      assert_string_equal(token.text, SECRET);
      assert_int_equal(text_only_word(text, &word), strlen(SECRET));
      assert_memory_equal(word, SECRET, strlen(SECRET));
      free(text);
    }
  }
}

TEST(a_token_is_one_long_word) {
  char too_long[TOKEN_MAX_LENGTH + 2] = "";
  const char *const texts[] = {"",         "\n",    "short", SECRET "\nmore",
                               SECRET "é", too_long};
  struct token token;
  struct error error;

  memset(too_long, 'x', TOKEN_MAX_LENGTH + 1);
  for (size_t i = 0; i < COUNT_OF(texts); i++)
    assert_int_equal(token_parse(texts[i], &token, &error), -EINVAL);

  assert_int_equal(token_parse(too_long + 1, &token, &error), 0);
  assert_true(token_matches(&token, too_long + 1));
  assert_false(token_matches(&token, too_long));
}

TEST(only_the_whole_token_matches) {
  static const char *const wrong[] = {NULL, "", "0123456789abcde", (SECRET "0"),
                                      "1123456789abcdef"};
  struct token token = {SECRET}, none = {""};

  for (size_t i = 0; i < COUNT_OF(wrong); i++) {
    assert_false(token_matches(&token, wrong[i]));
    assert_false(token_matches(&none, wrong[i]));
  }
}

TEST(a_host_header_must_be_loopback_itself) {
  static const char *const good[] = {"localhost",   "LOCALHOST:6060",
                                     "127.0.0.1:1", "127.8.9.10",
                                     "[::1]",       "[::1]:6060"};
  static const char *const bad[] = {NULL,
                                    "",
                                    "localhost.example",
                                    "127.0.0.1.example:80",
                                    "0.0.0.0:6060",
                                    "[::]",
                                    "[::1",
                                    "[::1]x",
                                    "::1",
                                    "[",
                                    "localhost:80@x",
                                    "128.0.0.1"};

  for (size_t i = 0; i < COUNT_OF(good); i++)
    assert_true(host_header_is_loopback(good[i]));
  for (size_t i = 0; i < COUNT_OF(bad); i++)
    assert_false(host_header_is_loopback(bad[i]));
}

SUITE(WITH_FIXTURE(a_token_file_may_come_from_any_editor),
      PLAIN(a_token_is_one_long_word), PLAIN(only_the_whole_token_matches),
      PLAIN(a_host_header_must_be_loopback_itself));
