// SPDX-License-Identifier: MIT
#include "http/pages.h"

#include "unit.h"

TEST(a_cgroups_name_stays_text_and_a_missing_load_is_no_zero) {
  struct load load = {"a", {1.5, NAN, 3 << 20}};
  struct roster roster = {0};
  char *page;
  size_t size;
  FILE *out = open_memstream(&page, &size);

  assert_int_equal(strings_add(roster_add(&roster, "a"), "/<é>&\xff\1"), 0);
  page_write_index(&roster, &(loads_t){&load, 1, 1}, out);
  fclose(out);
  assert_contains(page,
                  ">1.50<td title=\"not measured in the last interval\">–"
                  "<td data-value=\"3145728\">3 MiB<td>/&#60;é&#62;&#38;��\n");
  free(page);
  roster_done(&roster);
}

SUITE(PLAIN(a_cgroups_name_stays_text_and_a_missing_load_is_no_zero));
