// SPDX-License-Identifier: MIT
#include "metrics/formula.h"
#include "unit.h"

#include "base/text.h"

#include <math.h>

static const char *const names[] = {"a", "b_2", "zero"};

static double evaluate(const char *text) {
  struct formula *formula = NULL;
  struct error error;

  assert_int_equal(formula_parse(text, names, 3, &formula, &error), 0);
  double result = formula_evaluate(formula, (double[]){200, 100, 0});
  free(formula);
  return result;
}

static void refused(const char *text, const char *message) {
  struct formula *formula;
  struct error error;

  assert_int_equal(formula_parse(text, names, 3, &formula, &error), -EINVAL);
  assert_contains(error.text, message);
}

TEST(follows_the_usual_precedence) {
  assert_near(evaluate("a / b_2"), 2);
  assert_near(evaluate("1 + 2 * 3 - 4"), 3);
  assert_near(evaluate("a - b_2 - 10"), 90);
  assert_near(evaluate("a / 10 / 2"), 10);
  assert_near(evaluate("-(1+2)*-1.5e1"), 45);
  assert_near(evaluate("max(1, min(a, 7, b_2), .5)"), 7);
  assert_false(signbit(evaluate("-zero")));
}

TEST(gives_no_value_after_a_division_by_zero) {
  assert_true(isnan(evaluate("a / zero")));
  assert_true(isnan(evaluate("min(a / zero, 1)")));
  assert_true(isnan(evaluate("max(0, zero / zero)")));
  assert_true(isnan(evaluate("1 / (a / zero)")));
  assert_true(isnan(evaluate("1e308 * 10")));
}

TEST(says_what_is_wrong_and_where) {
  refused("", "expected a number, a name or \"(\" at the end");
  refused("a +* 2", "at column 4");
  refused("(a", "expected \")\"");
  refused("a b_2", "expected one of + - * / at column 3");
  refused("min(a)", "expected \",\"");
  refused("1e999", "a finite number");
  refused("A", "unknown name \"A\"; allowed: a, b_2, zero, min, max");
}

TEST(takes_the_deepest_formula_and_no_deeper) {
  char text[FORMULA_MAX_LENGTH] = "", deeper[FORMULA_MAX_LENGTH + 8];

  for (int i = 1; i < FORMULA_MAX_DEPTH; i++)
    text_append(text, sizeof(text), "max(0,1+1*");
  text_append(text, sizeof(text), "1");
  for (int i = 1; i < FORMULA_MAX_DEPTH; i++)
    text_append(text, sizeof(text), ")");
  assert_near(evaluate(text), FORMULA_MAX_DEPTH);
  text_format(deeper, sizeof(deeper), "(%s)", text);
  refused(deeper, "nested more than");
}

SUITE(PLAIN(follows_the_usual_precedence),
      PLAIN(gives_no_value_after_a_division_by_zero),
      PLAIN(says_what_is_wrong_and_where),
      PLAIN(takes_the_deepest_formula_and_no_deeper));
