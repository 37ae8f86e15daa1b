// SPDX-License-Identifier: MIT
/*
 * What the unit tests and the replays share. Each is one program, with a suite
 * for each source file. Its arguments choose suites or tests by a part of their
 * name, as in "unit cgroup/tree".
 */
#ifndef CGPERF_UNIT_UNIT_H
#define CGPERF_UNIT_UNIT_H

#include "base/array.h"
#include "base/host.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#undef fail /* cmocka's macro, and our function */

#define MAX_TESTS 128 /* in one suite */

void suite_register(const char *name, const struct CMUnitTest *tests,
                    size_t count);

/* Lists a file's tests, and has main() run them. */
#define SUITE(...)                                                             \
  static const struct CMUnitTest suite[] = {__VA_ARGS__};                      \
  _Static_assert(COUNT_OF(suite) <= MAX_TESTS, "split this file");             \
  __attribute__((constructor)) static void register_suite(void) {              \
    suite_register(__FILE__, suite, COUNT_OF(suite));                          \
  }                                                                            \
  struct needs_a_semicolon

#define TEST(name) static void name(void **state __attribute__((unused)))
#define PLAIN(name) cmocka_unit_test(name)

/*
 * A test that has `fixture`, an empty folder that stands for the host's root.
 */
#define WITH_FIXTURE(name)                                                     \
  cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

extern struct host fixture;

int fixture_set_up(void **state);
int fixture_tear_down(void **state);

/* These three make the folders above the path too. */
void fixture_folder(const char *path);
void fixture_file(const char *path, const char *format, ...) PRINTF_LIKE(2);
void fixture_link(const char *path, const char *target);

void fixture_remove(const char *path);

void assert_contains(const char *text, const char *part);

/* Within 0.001%, and not NaN. */
#define assert_near(got, wanted) check_near(got, wanted, __FILE__, __LINE__)
void check_near(double got, double wanted, const char *file, int line);

#endif
