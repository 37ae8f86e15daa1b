// SPDX-License-Identifier: MIT
#include "counters/event.h"
#include "unit.h"

static struct perf_event_attr resolved(const char *name) {
  struct perf_event_attr attr = {0};
  struct error error;

  assert_int_equal(event_resolve(name, &attr, &error), 0);
  return attr;
}

TEST(takes_generic_names_and_raw_codes) {
  assert_int_equal(resolved("branch-misses").config,
                   PERF_COUNT_HW_BRANCH_MISSES);
  assert_int_equal(resolved("faults").type, PERF_TYPE_SOFTWARE);
  assert_int_equal(resolved("r01c2").type, PERF_TYPE_RAW);
  assert_int_equal(resolved("r01c2").config, 0x1c2);
  assert_true(resolved("cycles:u").exclude_kernel);
  assert_false(resolved("cycles:u").exclude_user);
  assert_true(resolved("r3c:H").exclude_guest);
}

TEST(counts_time_in_guests_unless_told_otherwise) {
  assert_false(resolved("cycles").exclude_guest);
  assert_false(resolved("PERF_COUNT_HW_CPU_CYCLES").exclude_guest);
  assert_false(resolved("PERF_COUNT_HW_CPU_CYCLES").exclude_host);
  assert_false(resolved("PERF_COUNT_HW_CPU_CYCLES").exclude_kernel);
  assert_true(resolved("PERF_COUNT_HW_CPU_CYCLES:u").exclude_kernel);
  assert_true(resolved("PERF_COUNT_HW_CPU_CYCLES:mg=1").exclude_host);
}

TEST(refuses_what_it_does_not_know) {
  static const char *const names[] = {"nonsense", "r", "r12345678901234567",
                                      "cycles,instructions", "cycles:x"};
  struct perf_event_attr attr;
  struct error error;

  for (size_t i = 0; i < COUNT_OF(names); i++) {
    assert_int_equal(event_resolve(names[i], &attr, &error), -ENOENT);
    assert_contains(error.text, names[i]);
  }
}

SUITE(PLAIN(takes_generic_names_and_raw_codes),
      PLAIN(counts_time_in_guests_unless_told_otherwise),
      PLAIN(refuses_what_it_does_not_know));
