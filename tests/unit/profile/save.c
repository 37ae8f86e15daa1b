// SPDX-License-Identifier: MIT
#include "profile/example.h"
#include "profile/load.h"

#include "base/file.h"
#include "base/text.h"
#include "unit.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static int save(const char *name, enum profile_format format,
                struct error *error) {
  struct profile *profile = example_cpu();
  char path[PATH_MAX];

  text_format(path, sizeof(path), "%s/%s", fixture.prefix, name);
  int status = profile_save(profile, format, "title", path, error);
  profile_free(profile);
  return status;
}

static void assert_holds(const char *name, const char *wanted) {
  char text[64];

  assert_int_equal(file_read_short(fixture.root, name, text, sizeof(text)), 0);
  assert_string_equal(text, wanted);
}

TEST(a_failed_write_leaves_the_old_file_and_nothing_else) {
  struct rlimit before, small = {.rlim_cur = 1000};
  struct error error;
  size_t entries = 0;

  fixture_file("x.svg", "old");
  getrlimit(RLIMIT_FSIZE, &before);
  small.rlim_max = before.rlim_max;
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  int status = save("x.svg", PROFILE_SVG, &error);
  setrlimit(RLIMIT_FSIZE, &before);
  signal(SIGXFSZ, SIG_DFL);

  assert_int_equal(status, -EFBIG);
  assert_contains(error.text, "x.svg: File too large");
  assert_holds("x.svg", "old");
  DIR *dir = dir_open(fixture.root, ".");
  while (readdir(dir))
    entries++;
  closedir(dir);
  assert_int_equal(entries, 3);
}

TEST(a_link_stays_a_link) {
  struct error error;

  fixture_file("real", "old");
  assert_int_equal(symlinkat("real", fixture.root, "link"), 0);
  assert_int_equal(save("link", PROFILE_FOLDED, &error), 0);
  assert_holds("real", "x;main;inlined;read 3");
}

TEST(a_bad_place_is_known_beforehand) {
  enum profile_format format;
  struct error error;

  assert_int_equal(profile_can_save(fixture.prefix, &error), -EISDIR);
  assert_int_equal(save("no/such.svg", PROFILE_SVG, &error), -ENOENT);
  assert_int_equal(profile_format_of("x.png", &format, &error), -EINVAL);
  assert_int_equal(profile_format_of("x.svg", &format, &error), 0);
  assert_int_equal(format, PROFILE_SVG);
}

static int load_folded(const char *start, const char *text,
                       struct profile **ret, struct error *error) {
  char path[PATH_MAX];

  fixture_file("x.folded", "%s%s", start, text);
  text_format(path, sizeof(path), "%s/x.folded", fixture.prefix);
  return profile_load(path, ret, error);
}

TEST(folded_text_may_come_from_any_editor) {
  static const char *const marks[] = {"", "\xef\xbb\xbf"};
  static const char *const texts[] = {
      "a;b c 2\na;d 30\n", "a;b c 2\na;d 30", "a;b c 2\r\na;d 30\r\n",
      "a;b c 2 \na;d 30\t\n", "a;b c 2 \r\na;d 30 "};
  static const char *const blanks[] = {"", "\n", " \r\n"};
  struct profile *profile;
  struct error error;

  for (size_t m = 0; m < COUNT_OF(marks); m++) {
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
      assert_int_equal(load_folded(marks[m], texts[i], &profile, &error), 0);
      assert_folds_to(profile, texts[0]);
      profile_free(profile);
    }
    for (size_t i = 0; i < COUNT_OF(blanks); i++) {
      assert_int_equal(load_folded(marks[m], blanks[i], &profile, &error),
                       -EINVAL);
      assert_contains(error.text, "x.folded: empty");
    }
  }
}

SUITE(WITH_FIXTURE(folded_text_may_come_from_any_editor),
      WITH_FIXTURE(a_failed_write_leaves_the_old_file_and_nothing_else),
      WITH_FIXTURE(a_link_stays_a_link),
      WITH_FIXTURE(a_bad_place_is_known_beforehand));
