// SPDX-License-Identifier: MIT
/* Recursive descent into postfix steps, which a small stack machine runs. */
#include "metrics/formula.h"

#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Each level of nesting holds at most three operands: min(a, b + c * (...)). */
#define STACK_SIZE (3 * (FORMULA_MAX_DEPTH + 1))

enum operation {
  NUMBER,
  VARIABLE,
  NEGATE,
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE,
  MINIMUM,
  MAXIMUM,
};

struct formula_step {
  enum operation operation;
  size_t variable;
  double number;
};

struct formula {
  size_t nr_steps;
  struct formula_step steps[]; /* room for one per character of the text */
};

struct formula_parser {
  const char *text, *at;
  const char *const *names;
  size_t nr_names;
  int depth;
  struct formula *formula;
  struct error *error;
};

static int parse_sum(struct formula_parser *p);
static int parse_operand(struct formula_parser *p);

static int emit(struct formula_parser *p, struct formula_step step) {
  p->formula->steps[p->formula->nr_steps++] = step;
  return 0;
}

static char peek(struct formula_parser *p) {
  p->at += strspn(p->at, TEXT_SPACE);
  return *p->at;
}

static bool take(struct formula_parser *p, char wanted) {
  if (peek(p) != wanted)
    return false;
  p->at++;
  return true;
}

static int expected(struct formula_parser *p, const char *what) {
  if (!peek(p))
    return fail(p->error, EINVAL, "expected %s at the end", what);
  return fail(p->error, EINVAL, "expected %s at column %td", what,
              p->at - p->text + 1);
}

static int parse_number(struct formula_parser *p) {
  double number;

  int status = text_to_double(p->at, &p->at, &number);
  if (status < 0)
    return status == -ENOMEM ? fail_errno(p->error, status)
                             : expected(p, "a finite number");
  return emit(p, (struct formula_step){.operation = NUMBER, .number = number});
}

static int parse_call(struct formula_parser *p, enum operation operation) {
  if (!take(p, '('))
    return expected(p, "\"(\"");
  int status = parse_sum(p);
  if (status == 0 && peek(p) != ',')
    return expected(p, "\",\"");
  while (status == 0 && take(p, ',')) {
    status = parse_sum(p);
    if (status == 0)
      emit(p, (struct formula_step){.operation = operation});
  }
  return status < 0 || take(p, ')') ? status : expected(p, "\")\"");
}

static int parse_name(struct formula_parser *p, size_t length) {
  char name[FORMULA_MAX_LENGTH + 1], known[512] = "";

  text_format(name, sizeof(name), "%.*s", (int)length, p->at);
  p->at += length;
  if (strcmp(name, "min") == 0)
    return parse_call(p, MINIMUM);
  if (strcmp(name, "max") == 0)
    return parse_call(p, MAXIMUM);
  for (size_t i = 0; i < p->nr_names; i++) {
    if (strcmp(name, p->names[i]) == 0)
      return emit(p,
                  (struct formula_step){.operation = VARIABLE, .variable = i});
    text_list(known, sizeof(known), p->names[i]);
  }
  return fail(p->error, EINVAL, "unknown name \"%s\"; allowed: %s, min, max",
              name, known);
}

static int parse_primary(struct formula_parser *p) {
  if (take(p, '(')) {
    int status = parse_sum(p);
    return status < 0 || take(p, ')') ? status : expected(p, "\")\"");
  }
  if (take(p, '-')) {
    int status = parse_operand(p);
    return status < 0 ? status
                      : emit(p, (struct formula_step){.operation = NEGATE});
  }
  if (strspn(p->at, TEXT_DIGITS "."))
    return parse_number(p);

  size_t length = strspn(p->at, TEXT_ALPHANUMERIC "_");
  return length ? parse_name(p, length)
                : expected(p, "a number, a name or \"(\"");
}

static int parse_operand(struct formula_parser *p) {
  if (++p->depth > FORMULA_MAX_DEPTH)
    return fail(p->error, EINVAL, "nested more than %d deep",
                FORMULA_MAX_DEPTH);
  int status = parse_primary(p);
  p->depth--;
  return status;
}

static int parse_product(struct formula_parser *p) {
  int status = parse_operand(p);

  while (status == 0 && (peek(p) == '*' || peek(p) == '/')) {
    enum operation operation = *p->at++ == '*' ? MULTIPLY : DIVIDE;
    status = parse_operand(p);
    if (status == 0)
      emit(p, (struct formula_step){.operation = operation});
  }
  return status;
}

static int parse_sum(struct formula_parser *p) {
  int status = parse_product(p);

  while (status == 0 && (peek(p) == '+' || peek(p) == '-')) {
    enum operation operation = *p->at++ == '+' ? ADD : SUBTRACT;
    status = parse_product(p);
    if (status == 0)
      emit(p, (struct formula_step){.operation = operation});
  }
  return status;
}

int formula_parse(const char *text, const char *const *names, size_t nr_names,
                  struct formula **ret, struct error *error) {
  struct formula_parser p = {.text = text,
                             .at = text,
                             .names = names,
                             .nr_names = nr_names,
                             .error = error};
  size_t length = strlen(text);

  if (length > FORMULA_MAX_LENGTH)
    return fail(error, EINVAL, "longer than %d characters", FORMULA_MAX_LENGTH);
  p.formula =
      calloc(1, sizeof(*p.formula) + length * sizeof(struct formula_step));
  if (!p.formula)
    return fail_errno(error, -ENOMEM);

  int status = parse_sum(&p);
  if (status == 0 && peek(&p))
    status = expected(&p, "one of + - * /");
  if (status < 0) {
    free(p.formula);
    return status;
  }
  *ret = p.formula;
  return 0;
}

static double apply(enum operation operation, double a, double b) {
  switch (operation) {
  case ADD:
    return a + b;
  case SUBTRACT:
    return a - b;
  case MULTIPLY:
    return a * b;
  case DIVIDE:
    return a / b;
  case MINIMUM:
    return a < b ? a : b;
  default:
    return a > b ? a : b;
  }
}

double formula_evaluate(const struct formula *formula,
                        const double *variables) {
  double stack[STACK_SIZE], top = NAN;
  size_t size = 0;

  for (size_t i = 0; i < formula->nr_steps; i++) {
    const struct formula_step *step = &formula->steps[i];

    if (step->operation == NUMBER || step->operation == VARIABLE) {
      stack[size++] = top;
      top =
          step->operation == NUMBER ? step->number : variables[step->variable];
    } else if (step->operation == NEGATE) {
      top = 0 - top; /* never -0 */
    } else if (size > 0) {
      top = apply(step->operation, stack[--size], top);
    }
    if (!isfinite(top))
      return NAN;
  }
  return top;
}
