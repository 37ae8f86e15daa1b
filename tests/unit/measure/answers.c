// SPDX-License-Identifier: MIT
#include "measure/answers.h"
#include "unit.h"

#include <math.h>

static struct check judged(const char *label, struct observed own,
                           struct observed other) {
  const struct known_answer *answer = answers;
  struct check check;

  while (strcmp(answer->label, label) != 0)
    answer++;
  answer_judge(answer, &own, &other, &check);
  return check;
}

/* A run of half a second that did `amount`, for which `value` was sent. */
static struct observed ran(double amount, double value) {
  return (struct observed){
      .work.figures = {[FIGURE_AMOUNT] = amount, [FIGURE_UNCACHED] = 1},
      .value = value,
      .seconds = 0.5};
}

static enum result instructions(double count) {
  return judged("core-instructions", ran(1000, 2 * count), ran(0, NAN)).result;
}

TEST(a_loop_may_count_a_little_more_and_hardly_less) {
  assert_int_equal(instructions(2000), RESULT_RIGHT);
  assert_int_equal(instructions(2030), RESULT_RIGHT);
  assert_int_equal(instructions(2050), RESULT_WRONG);
  assert_int_equal(instructions(1970), RESULT_WRONG);
  assert_int_equal(instructions(NAN), RESULT_ABSENT);
}

TEST(a_share_must_rise_by_ten_points) {
  const char *label = "topdown-backend_bound";

  assert_int_equal(judged(label, ran(0, 90), ran(0, 20)).result, RESULT_RIGHT);
  assert_int_equal(judged(label, ran(0, 25), ran(0, 25)).result, RESULT_WRONG);
  assert_int_equal(judged(label, ran(0, 90), ran(0, NAN)).result,
                   RESULT_ABSENT);
  assert_near(judged(label, ran(0, 90), ran(0, 20)).expected, 30);
}

TEST(half_of_the_memory_traffic_is_wrong_even_beside_other_traffic) {
  const char *label = "dram-bandwidth_write";
  struct check check = judged(label, ran(1e9, 2.9e9), ran(0, 0.9e9));

  assert_int_equal(check.result, RESULT_RIGHT);
  assert_near(check.measured, 1e9);
  assert_int_equal(judged(label, ran(1e9, 1.9e9), ran(0, 0.9e9)).result,
                   RESULT_WRONG);

  check = judged(label, ran(1e9, 12e9), ran(0, 10e9));
  assert_int_equal(check.result, RESULT_ABSENT);
  assert_contains(check.note, "too busy");
}

TEST(a_workload_that_could_not_run_proves_nothing) {
  struct observed failed = {.work.why_not = "no memory"};
  struct check check = judged("cache-mpki", failed, ran(0, 0));

  assert_int_equal(check.result, RESULT_ABSENT);
  assert_string_equal(check.note, "no memory");
  assert_true(isnan(check.measured));
}

SUITE(PLAIN(a_loop_may_count_a_little_more_and_hardly_less),
      PLAIN(a_share_must_rise_by_ten_points),
      PLAIN(half_of_the_memory_traffic_is_wrong_even_beside_other_traffic),
      PLAIN(a_workload_that_could_not_run_proves_nothing));
