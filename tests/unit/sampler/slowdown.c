// SPDX-License-Identifier: MIT
#include "sampler/slowdown.h"

#include "base/clock.h"
#include "unit.h"

/* Adds 100 ms with so many in the probes and on CPUs, at a limit of 10%. */
static bool is_too_much(struct slowdown *slowdown, uint64_t probes,
                        uint64_t cpu) {
  return slowdown_add(
      slowdown,
      (struct time_spent){probes * NS_PER_MS, cpu * NS_PER_MS, 100 * NS_PER_MS},
      0.1);
}

TEST(a_storm_is_stopped_as_soon_after_a_quiet_hour) {
  struct slowdown slowdown = {0};

  for (int i = 0; i < 36000; i++)
    assert_false(is_too_much(&slowdown, 0, 1));
  assert_false(is_too_much(&slowdown, 90, 100));
  assert_false(is_too_much(&slowdown, 90, 100));
  assert_true(is_too_much(&slowdown, 90, 100));
}

TEST(the_share_is_of_the_cpu_time_or_else_of_the_clock) {
  struct slowdown busy = {0}, quiet = {0};

  for (int i = 0; i < 1000; i++) {
    assert_false(is_too_much(&busy, 64, 800));
    assert_false(is_too_much(&quiet, 5, 10));
  }
  assert_near(slowdown_share(&busy), 0.08);
  assert_near(slowdown_share(&quiet), 0.05);
}

SUITE(PLAIN(a_storm_is_stopped_as_soon_after_a_quiet_hour),
      PLAIN(the_share_is_of_the_cpu_time_or_else_of_the_clock));
