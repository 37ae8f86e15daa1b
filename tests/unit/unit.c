// SPDX-License-Identifier: MIT
#include "unit.h"

#include "base/text.h"
#include "sampler/sampler.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SUITES 128

struct host fixture;

static struct suite {
  const char *name;
  const struct CMUnitTest *tests;
  size_t count;
} suites[MAX_SUITES];
static size_t nr_suites;

void suite_register(const char *name, const struct CMUnitTest *tests,
                    size_t count) {
  suites[nr_suites++] = (struct suite){name, tests, count};
}

/* Like cgroupfs and sysfs, tmpfs never gives a new file an old inode number. */
int fixture_set_up(void **state) {
  char path[] = "/dev/shm/cgperf-unit-XXXXXX";
  struct error error;

  (void)state;
  return mkdtemp(path) ? host_open(&fixture, path, &error) : -1;
}

static int remove_one(const char *path, const struct stat *about, int type,
                      struct FTW *place) {
  (void)about;
  (void)type;
  (void)place;
  return remove(path);
}

void fixture_remove(const char *path) {
  char full[2 * PATH_MAX];

  text_format(full, sizeof(full), "%s/%s", fixture.prefix, path);
  assert_int_equal(nftw(full, remove_one, 16, FTW_DEPTH | FTW_PHYS), 0);
}

int fixture_tear_down(void **state) {
  (void)state;
  fixture_remove("");
  host_close(&fixture);
  return 0;
}

static void make_parents(const char *path, char full[2 * PATH_MAX]) {
  text_format(full, 2 * (size_t)PATH_MAX, "%s/%s", fixture.prefix, path);
  for (char *slash = full + strlen(fixture.prefix);
       (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(full, 0755);
    *slash = '/';
  }
}

void fixture_folder(const char *path) {
  char full[2 * PATH_MAX];

  make_parents(path, full);
  assert_int_equal(mkdir(full, 0755), 0);
}

void fixture_file(const char *path, const char *format, ...) {
  char full[2 * PATH_MAX];
  va_list args;

  make_parents(path, full);
  FILE *file = fopen(full, "w");
  assert_non_null(file);
  va_start(args, format);
  vfprintf(file, format, args);
  va_end(args);
  assert_int_equal(fclose(file), 0);
}

void fixture_link(const char *path, const char *target) {
  char full[2 * PATH_MAX];

  make_parents(path, full);
  assert_int_equal(symlink(target, full), 0);
}

void assert_contains(const char *text, const char *part) {
  if (!strstr(text, part))
    assert_string_equal(text, part);
}

void check_near(double got, double wanted, const char *file, int line) {
  if (!(fabs(got - wanted) <= 1e-5 * fabs(wanted))) {
    print_error("%g is not %g\n", got, wanted);
    _fail(file, line);
  }
}

/* The words are parts of a suite's file name, or of a test's name. */
static bool is_chosen(const struct suite *suite, const struct CMUnitTest *test,
                      char **words) {
  bool chosen = !*words;

  for (; *words; words++)
    chosen |= strstr(suite->name, *words) || strstr(test->name, *words);
  return chosen;
}

int main(int argc, char **argv) {
  size_t total = 0, failed = 0;

  sampler_become_helper(argv[0]);

  for (const struct suite *s = suites; s < suites + nr_suites; s++) {
    struct CMUnitTest chosen[MAX_TESTS];
    size_t count = 0;

    for (size_t i = 0; i < s->count; i++)
      if (is_chosen(s, &s->tests[i], argv + 1))
        chosen[count++] = s->tests[i];
    total += count;
    if (count)
      failed +=
          (size_t)_cmocka_run_group_tests(s->name, chosen, count, NULL, NULL);
  }
  printf("%s: %zu passed, %zu failed\n", basename(argv[0]), total - failed,
         failed);
  return failed > 0 || (total == 0 && argc == 1);
}
