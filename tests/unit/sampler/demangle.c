// SPDX-License-Identifier: MIT
#include "sampler/demangle.h"

#include "base/text.h"
#include "unit.h"

#include <pthread.h>
#include <stdatomic.h>

/* 62 to the 10th lifetimes, in a part that is not printed. */
#define ENDLESS "_RNvC1a1bYFGzzzzzzzzzz_EuC1a"

TEST(cxx_and_both_kinds_of_rust) {
  static const char *const cases[][2] = {
      {"_ZN4shop4CartIlE5totalEl", "shop::Cart<long>::total"},
      {"_ZN4shop5totalEl.cold", "shop::total"},
      {"_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total"},
      {"_RNvNtCs1234_4shop4cart5total", "shop::cart::total"},
  };
  char name[SYMBOL_SIZE];

  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    assert_true(demangle(cases[i][0], name));
    assert_string_equal(name, cases[i][1]);
  }
  assert_false(demangle("main", name));
  assert_false(demangle("", name));
}

TEST(names_without_end_are_given_up) {
  char name[SYMBOL_SIZE], doubling[512] = "_Z1fI1aIiiE";

  for (int i = 1; i < 36; i++)
    text_append(doubling, sizeof(doubling), "S0_IS%c_S%c_E",
                (TEXT_DIGITS TEXT_UPPER)[i], (TEXT_DIGITS TEXT_UPPER)[i]);
  text_append(doubling, sizeof(doubling), "Evv");
  assert_false(demangle(doubling, name));
  assert_false(demangle("_RNvB_1a", name));
  assert_false(demangle(ENDLESS, name));
  assert_true(demangle("_Z1fv", name));
}

static void *spin(void *stop) {
  while (!atomic_load((atomic_bool *)stop))
    ;
  return NULL;
}

/* As when a run downloads profiles while it samples. */
TEST(the_time_limit_is_the_callers_alone) {
  static atomic_bool stop;
  char name[SYMBOL_SIZE];
  pthread_t thread;

  assert_int_equal(pthread_create(&thread, NULL, spin, &stop), 0);
  for (int i = 0; i < 8; i++)
    assert_false(demangle(ENDLESS, name));
  atomic_store(&stop, true);
  pthread_join(thread, NULL);
}

SUITE(PLAIN(the_time_limit_is_the_callers_alone),
      PLAIN(cxx_and_both_kinds_of_rust), PLAIN(names_without_end_are_given_up));
