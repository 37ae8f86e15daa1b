// SPDX-License-Identifier: MIT
#include "counters/tally.h"
#include "unit.h"

#include <math.h>

static void add(struct tally *tally, uint64_t count, uint64_t enabled,
                uint64_t running) {
  struct reading difference = {enabled, running, {count}};

  tally_add(tally, &difference, 1);
}

static struct estimate estimate_of(const struct tally *tallies, size_t count) {
  struct estimate estimate;

  tally_estimate(tallies, count, 1, &estimate);
  return estimate;
}

TEST(scales_each_cpu_by_its_own_share) {
  struct tally tally = {0};

  add(&tally, 100, 1000, 250);
  add(&tally, 900, 1000, 750);
  assert_near(estimate_of(&tally, 1).counts[0], 400 + 1200);
  assert_near(estimate_of(&tally, 1).running, 0.5);
}

TEST(estimates_a_cpu_that_never_counted_from_the_others) {
  struct tally tally = {0}, other = {0};

  add(&tally, 100, 1000, 500);
  add(&other, 0, 3000, 0);
  tally_merge(&tally, &other, 1);
  assert_true(estimate_of(&tally, 1).usable);
  assert_near(estimate_of(&tally, 1).counts[0], 800);
}

TEST(tells_idle_from_starved) {
  struct tally tally = {0};

  assert_true(estimate_of(&tally, 1).idle && estimate_of(&tally, 1).usable);
  assert_true(isnan(estimate_of(&tally, 1).running));
  add(&tally, 0, 1000000000, 0);
  assert_false(estimate_of(&tally, 1).idle || estimate_of(&tally, 1).usable);
  assert_near(estimate_of(&tally, 1).running, 0);
}

TEST(withholds_below_the_least_share) {
  struct tally below = {0}, at = {0};

  add(&below, 1, 1000, 49);
  add(&at, 1, 1000, 50);
  assert_false(estimate_of(&below, 1).usable);
  assert_true(estimate_of(&at, 1).usable);
}

TEST(never_estimates_one_kind_of_core_from_another) {
  struct tally tallies[2] = {0};

  add(&tallies[0], 1000, 1000, 1000);
  add(&tallies[1], 0, 1000, 0);
  assert_false(estimate_of(tallies, 2).usable);
  add(&tallies[1], 10, 1000, 1000);
  assert_true(estimate_of(tallies, 2).usable);
  assert_near(estimate_of(tallies, 2).counts[0], 1020);
}

SUITE(PLAIN(scales_each_cpu_by_its_own_share),
      PLAIN(estimates_a_cpu_that_never_counted_from_the_others),
      PLAIN(tells_idle_from_starved), PLAIN(withholds_below_the_least_share),
      PLAIN(never_estimates_one_kind_of_core_from_another));
