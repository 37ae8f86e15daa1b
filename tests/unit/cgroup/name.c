// SPDX-License-Identifier: MIT
#include "cgroup/name.h"
#include "unit.h"

#include "base/text.h"

static const char *made(void (*make)(const char *, char[NAME_SIZE]),
                        const char *text) {
  static char name[NAME_SIZE];

  make(text, name);
  return name;
}

/* Stored series are named after these. The hashes are FNV-1a's, 32 bits. */
TEST(names_never_change) {
  assert_string_equal(made(name_clean, "Web_1-a"), "Web_1-a");
  assert_string_equal(made(name_clean, "a.b"), "a_b-108bf50c");
  assert_string_equal(made(name_clean, "_self"), "_self-e968e208");
  assert_string_equal(made(name_from_path, "/"), "root");
  assert_string_equal(made(name_from_path, "/batch/job-7"), "batch_job-7");
  assert_string_equal(made(name_from_path, "/batch_job-7"),
                      "batch_job-7-11e35a22");
}

TEST(different_paths_get_different_names) {
  char long_a[300] = "/", long_b[300] = "/", names[16][NAME_SIZE];

  memset(long_a + 1, 'x', 200);
  memset(long_b + 1, 'x', 201);
  const char *const paths[] = {"/",     "/root", "/a/b",  "/a_b",  "/a.b",
                               "/a b",  "/a\nb", "/a/_b", "/a_/b", "/\xff",
                               "/\xfe", long_a,  long_b};
  for (size_t i = 0; i < COUNT_OF(paths); i++) {
    name_from_path(paths[i], names[i]);
    assert_true(text_is_made_of(names[i], NAME_CHARACTERS));
    for (size_t j = 0; j < i; j++)
      assert_string_not_equal(names[i], names[j]);
  }
  assert_string_not_equal(made(name_from_path, "/service-a"), "service-a");
  assert_string_not_equal(made(name_from_path, "/_host"), "_host");
}

SUITE(PLAIN(names_never_change), PLAIN(different_paths_get_different_names));
