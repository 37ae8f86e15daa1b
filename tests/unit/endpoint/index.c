// SPDX-License-Identifier: MIT
#include "endpoint/index.h"

#include "unit.h"

TEST(a_cgroups_name_stays_text_and_utf8) {
  struct roster roster = {0};

  assert_int_equal(strings_add(roster_add(&roster, "a"), "/<é>&\xff\1"), 0);
  char *page = index_page(&roster);
  assert_contains(page, "<td>/&#60;é&#62;&#38;��\n");
  free(page);
  roster_done(&roster);
}

SUITE(PLAIN(a_cgroups_name_stays_text_and_utf8));
