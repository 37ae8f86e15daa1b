// SPDX-License-Identifier: MIT
/*
 * The built-in formulas against examples worked from the vendors' definitions.
 */
#include "base/text.h"
#include "metrics/catalog.h"
#include "metrics/variant.h"
#include "unit.h"

#include <math.h>

static const struct example {
  const char *model;
  bool smt;
  size_t skipped; /* variants that suit the CPU, but not this host */
  double counts[GROUP_MAX_EVENTS];
  double retiring, bad_speculation, frontend_bound, backend_bound;
  const char *other;
  double other_value;
} examples[] = {
    /* 4,000 slots; 1,400 - 1,200 + 4 x 50 of them are lost to speculation. */
    {"GenuineIntel-6-55-4",
     false,
     0,
     {1000, 800, 1200, 1400, 50},
     30,
     10,
     20,
     40,
     NULL,
     0},
    /* Alone for a quarter of the time: 4 x 1,600 / 2 x 1.25 = 4,000 slots. */
    {"GenuineIntel-6-55-7",
     true,
     0,
     {1600, 800, 1200, 1400, 100, 10, 40},
     30,
     10,
     20,
     40,
     NULL,
     0},
    /* 25% less 2% dropped; 35% and 5 x 10 of 5,000 for clears. */
    {"GenuineIntel-6-6A-6",
     true,
     0,
     {5000, 1530, 510, 1275, 1785, 100, 10},
     30,
     11,
     23,
     36,
     NULL,
     0},
    {"GenuineIntel-6-6A-6",
     true,
     1,
     {5000, 1500, 1250, 1750, 100, 10},
     30,
     11,
     23,
     36,
     NULL,
     0},
    {"GenuineIntel-6-8F-8",
     true,
     0,
     {6000, 1800, 600, 1500, 2100, 300, 480, 900, 1200, 120},
     30,
     12,
     23,
     35,
     "core_bound",
     15},
    {"GenuineIntel-6-CF-2",
     true,
     0,
     {6000, 1800, 600, 1500, 2100, 300, 480, 900, 1200, 120},
     30,
     12,
     23,
     35,
     "fetch_bandwidth",
     10},
    {"GenuineIntel-6-AD-1",
     true,
     0,
     {6000, 1800, 600, 1500, 2100, 300, 480, 900, 1200, 120},
     30,
     12,
     23,
     35,
     "machine_clears",
     4},
    {"GenuineIntel-6-8F-8",
     true,
     1,
     {6000, 1800, 1500, 2100, 120},
     30,
     12,
     23,
     35,
     NULL,
     0},
    {"GenuineIntel-19-1-0",
     true,
     0,
     {30, 10, 25, 35, 5, 8, 15, 20},
     30,
     10,
     25,
     35,
     "light_operations",
     25},
    {"AuthenticAMD-25-11-1",
     true,
     0,
     {1000, 1800, 2100, 1200, 1500},
     30,
     5,
     20,
     25,
     "smt_contention",
     20},
    {"AuthenticAMD-26-2-1",
     true,
     0,
     {1000, 2400, 2800, 1600, 2000},
     30,
     5,
     20,
     25,
     "smt_contention",
     20},
    /* 40% of the slots are used, 90% of that retires; 1 flush in 100 cycles. */
    {"arm-41-d40-r1p1",
     false,
     0,
     {1000, 900, 1000, 4800, 2000, 2800, 10},
     36,
     8,
     21,
     35,
     NULL,
     0},
    {"arm-41-d4f-r0p1",
     false,
     0,
     {1000, 900, 1000, 4800, 2000, 2800, 10},
     36,
     8,
     24,
     32,
     NULL,
     0},
    {"arm-41-d49-r0p3",
     false,
     0,
     {1000, 900, 1000, 3000, 1250, 1750, 10},
     36,
     8,
     24,
     32,
     NULL,
     0},
    {"arm-41-d49-r0p0",
     false,
     0,
     {1000, 900, 1000, 4000, 2250, 1750, 10},
     36,
     8,
     24,
     32,
     NULL,
     0},
};

static bool broken_check; /* by the latest value_of() */

static double value_of(const struct example *example, const char *name) {
  struct counts counts = {.seconds = 1, .units = 1};
  double values[GROUP_MAX_SERIES], value = -1;
  size_t suited = 0;
  struct catalog catalog;
  struct error error;

  memcpy(counts.aligned, example->counts, sizeof(counts.aligned));
  assert_int_equal(catalog_init(&catalog, &error), 0);
  const struct group *group = catalog_find(&catalog, "topdown", &error);
  ARRAY_FOREACH (variant, &group->variants) {
    if (!variant_suits(*variant, example->model, example->smt) ||
        suited++ != example->skipped)
      continue;
    broken_check = variant_evaluate(*variant, &counts, values);
    for (size_t i = 0; i < group->nr_series; i++)
      if (strcmp(group->series[i].name, name) == 0)
        value = values[i];
  }
  catalog_done(&catalog);
  return value;
}

TEST(topdown_on_each_cpu) {
  for (const struct example *e = examples; e < examples + COUNT_OF(examples);
       e++) {
    assert_near(value_of(e, "retiring"), e->retiring);
    assert_near(value_of(e, "bad_speculation"), e->bad_speculation);
    assert_near(value_of(e, "frontend_bound"), e->frontend_bound);
    assert_near(value_of(e, "backend_bound"), e->backend_bound);
    if (e->other)
      assert_near(value_of(e, e->other), e->other_value);
  }
}

TEST(other_cpus_get_stalls_under_other_names) {
  static const char *const models[] = {
      "AuthenticAMD-23-1-2", "arm-41-d0c-r3p1", "",
      /* These have no event for the back end. */
      "AuthenticAMD-23-31-0", "AuthenticAMD-25-1-1", "AuthenticAMD-26-50-0"};

  for (size_t i = 0; i < COUNT_OF(models); i++) {
    const struct example example = {.model = models[i],
                                    .counts = {100, 20, 45}};

    assert_near(value_of(&example, "frontend_stalls"), 20);
    assert_int_equal(!isnan(value_of(&example, "backend_stalls")), i < 3);
    assert_true(isnan(value_of(&example, "backend_bound")));
  }
}

/* The examples' first count is of slots or cycles, which the others divide. */
TEST(shares_of_too_few_slots_break_a_check) {
  for (const struct example *e = examples; e < examples + COUNT_OF(examples);
       e++) {
    struct example impossible = *e;

    impossible.counts[0] /= 3;
    value_of(e, "retiring");
    assert_false(broken_check);
    value_of(&impossible, "retiring");
    /* The hardware's own shares are checked as they are read: see set.h. */
    assert_true(broken_check || (e->other && text_after(e->model, "Genuine")));
  }
}

SUITE(PLAIN(topdown_on_each_cpu),
      PLAIN(other_cpus_get_stalls_under_other_names),
      PLAIN(shares_of_too_few_slots_break_a_check));
