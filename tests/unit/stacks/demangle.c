// SPDX-License-Identifier: MIT
#include "stacks/demangle.h"

#include "base/text.h"
#include "unit.h"

TEST(cxx_and_both_kinds_of_rust) {
  static const char *const cases[][2] = {
      {"_ZN4shop4CartIlE5totalEl", "shop::Cart<long>::total"},
      {"_ZN4shop5totalEl.cold", "shop::total"},
      {"_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total"},
      {"_RNvNtCs1234_4shop4cart5total", "shop::cart::total"},
      {"_ZN4shop13gr$uf6$$udf$e17h0123456789abcdefE", "shop::größe"},
      {"_ZN15_$u5408$$u8a08$3add17h0123456789abcdefE", "合計::add"},
  };
  char name[SYMBOL_SIZE];

  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    assert_true(demangle(cases[i][0], name));
    assert_string_equal(name, cases[i][1]);
  }
  assert_false(demangle("main", name));
  assert_false(demangle("", name));
}

/* One that takes for ever ends the helper: see test_confinement.py. */
TEST(a_name_that_is_too_long_or_refers_to_itself_stays_as_it_is) {
  char name[SYMBOL_SIZE], doubling[512] = "_Z1fI1aIiiE";

  for (int i = 1; i < 12; i++)
    text_append(doubling, sizeof(doubling), "S0_IS%c_S%c_E",
                (TEXT_DIGITS TEXT_UPPER)[i], (TEXT_DIGITS TEXT_UPPER)[i]);
  text_append(doubling, sizeof(doubling), "Evv");
  assert_false(demangle(doubling, name));
  assert_false(demangle("_RNvB_1a", name));
  assert_true(demangle("_Z1fv", name));
}

SUITE(PLAIN(cxx_and_both_kinds_of_rust),
      PLAIN(a_name_that_is_too_long_or_refers_to_itself_stays_as_it_is));
