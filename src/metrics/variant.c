// SPDX-License-Identifier: MIT
#include "metrics/variant.h"

#include "base/text.h"
#include "metrics/formula.h"

#include <math.h>
#include <string.h>

/* Variables are the events, then `seconds` and `units`, then the formulas. */
#define MAX_VARIABLES (GROUP_MAX_EVENTS + 2 + GROUP_MAX_SERIES)
#define MAX_EXPRESSION 256
#define MAX_OPTIONAL 8

void variant_free(struct variant *variant) {
  if (variant->has_cpu)
    regfree(&variant->cpu);
  for (size_t i = 0; i < variant->nr_events; i++)
    free(variant->events[i].event);
  for (size_t i = 0; i < variant->nr_formulas; i++)
    free(variant->formulas[i].formula);
  for (size_t i = 0; i < variant->nr_checks; i++) {
    free(variant->checks[i].text);
    free(variant->checks[i].left);
    free(variant->checks[i].right);
  }
  free(variant);
}

int variant_set_cpu(struct variant *variant, const char *expression,
                    struct error *error) {
  char whole[MAX_EXPRESSION + 16], cause[128];

  /* Other repeats, and back references, can cost regcomp() without bound. */
  size_t optional = 0;
  for (const char *c = expression; *c; c++)
    optional += *c == '?';
  if (strlen(expression) > MAX_EXPRESSION || optional > MAX_OPTIONAL ||
      !text_is_made_of(expression, TEXT_ALPHANUMERIC "-.|()[]?"))
    return fail(
        error, EINVAL,
        "may have up to %d letters, digits and - . | ( ) [ ], and %d of ?",
        MAX_EXPRESSION, MAX_OPTIONAL);
  text_format(whole, sizeof(whole), "^(%s)(-|$)", expression);
  int code =
      regcomp(&variant->cpu, whole, REG_EXTENDED | REG_ICASE | REG_NOSUB);
  if (code != 0) {
    regerror(code, &variant->cpu, cause, sizeof(cause));
    return fail(error, EINVAL, "not a regular expression: %s", cause);
  }
  variant->has_cpu = true;
  return 0;
}

bool variant_suits(const struct variant *variant, const char *model, bool smt) {
  return variant->smt != (smt ? SMT_OFF : SMT_ON) &&
         (!variant->has_cpu || regexec(&variant->cpu, model, 0, NULL, 0) == 0);
}

static int parse(const struct variant *variant, const char *formula,
                 struct formula **ret, struct error *error) {
  const char *names[MAX_VARIABLES];
  size_t count = 0;

  for (size_t i = 0; i < variant->nr_events; i++)
    names[count++] = variant->events[i].name;
  names[count++] = "seconds";
  names[count++] = "units";
  for (size_t i = 0; i < variant->nr_formulas; i++)
    names[count++] = variant->formulas[i].name;

  int status = formula_parse(formula, names, count, ret, error);
  return status < 0 ? fail_in(error, status, "formula \"%.200s\"", formula) : 0;
}

int variant_add_formula(struct variant *variant, const char *name,
                        const char *formula, struct error *error) {
  if (variant->nr_formulas == GROUP_MAX_SERIES)
    return fail(error, EINVAL, "a group has at most %d formulas",
                GROUP_MAX_SERIES);

  struct variant_formula *added = &variant->formulas[variant->nr_formulas];
  int status = parse(variant, formula, &added->formula, error);
  if (status < 0)
    return status;
  text_format(added->name, sizeof(added->name), "%s", name);
  added->series = NOT_SENT;
  variant->nr_formulas++;
  return 0;
}

int variant_add_check(struct variant *variant, const char *text,
                      struct error *error) {
  size_t length = strcspn(text, "<=");
  const char *right =
      text_after(text + length, text[length] == '<' ? "<=" : "=");
  char left[FORMULA_MAX_LENGTH + 2];

  if (!right || strchr(text, '>') || strpbrk(right, "<="))
    return fail(error, EINVAL,
                "expected \"FORMULA = FORMULA\" or \"FORMULA <= FORMULA\"");
  if (variant->nr_checks == VARIANT_MAX_CHECKS)
    return fail(error, EINVAL, "a group has at most %d checks",
                VARIANT_MAX_CHECKS);

  struct variant_check *added = &variant->checks[variant->nr_checks++];
  added->equal = text[length] == '=';
  added->text = strdup(text);
  if (!added->text)
    return fail_errno(error, -ENOMEM);
  text_format(left, sizeof(left), "%.*s", (int)length, text);
  int status = parse(variant, left, &added->left, error);
  return status < 0 ? status : parse(variant, right, &added->right, error);
}

/* A side without a value is NaN, and then nothing contradicts the check. */
static bool fails(const struct variant_check *check, const double *variables) {
  double left = formula_evaluate(check->left, variables);
  double right = formula_evaluate(check->right, variables);
  double slack = CHECK_TOLERANCE * fabs(right);

  return left > right + slack || (check->equal && left < right - slack);
}

const char *variant_evaluate(const struct variant *variant,
                             const struct counts *counts,
                             double ret[GROUP_MAX_SERIES]) {
  double variables[MAX_VARIABLES];
  size_t count = 0;

  for (size_t i = 0; i < GROUP_MAX_SERIES; i++)
    ret[i] = NAN;
  for (size_t i = 0; i < variant->nr_events; i++) {
    variables[count++] = counts->aligned[i];
    if (variant->events[i].series != NOT_SENT)
      ret[variant->events[i].series] = counts->of[i] / counts->seconds;
  }
  variables[count++] = counts->seconds;
  variables[count++] = counts->units;
  for (size_t i = 0; i < variant->nr_formulas; i++) {
    double number = formula_evaluate(variant->formulas[i].formula, variables);

    variables[count++] = number;
    if (variant->formulas[i].series != NOT_SENT)
      ret[variant->formulas[i].series] = number;
  }
  for (size_t i = 0; i < variant->nr_checks; i++)
    if (fails(&variant->checks[i], variables))
      return variant->checks[i].text;
  return NULL;
}
