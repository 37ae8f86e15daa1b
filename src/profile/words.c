// SPDX-License-Identifier: MIT
#include "profile/words.h"

#include "base/array.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

#define FIRST_WIDE 0x1100 /* from here on, allow a character two columns */

/* Where the text stops fitting. */
static const char *end_within(const char *text, size_t columns) {
  for (const char *next = text; *text; text = next) {
    size_t width = utf8_next(&next) < FIRST_WIDE ? 1 : 2;

    if (width > columns)
      break;
    columns -= width;
  }
  return text;
}

void markup_put_cut(FILE *out, const char *text, size_t columns) {
  const char *end = end_within(text, columns);

  if (*end && columns > 0)
    end = end_within(text, columns - 1);
  markup_put_part(out, text, end);
  if (*end && columns > 0)
    fputs("…", out);
}

struct amount amount_of(double value, const char *unit) {
  static const struct {
    const char *unit;
    double step;
    const char *names[5];
  } scales[] = {
      {"nanoseconds", 1000, {" ns", " µs", " ms", " s"}},
      {"bytes", 1024, {" B", " KiB", " MiB", " GiB", " TiB"}},
      {NULL, 1000, {"", " k", " M", " G", " T"}},
  };
  size_t kind = 0, power = 0;
  struct amount amount;

  while (scales[kind].unit && strcmp(scales[kind].unit, unit) != 0)
    kind++;
  while (fabs(value) >= scales[kind].step - 0.5 &&
         power + 1 < COUNT_OF(scales->names) && scales[kind].names[power + 1]) {
    value /= scales[kind].step;
    power++;
  }
  text_format(amount.text, sizeof(amount.text),
              fabs(value) >= 100 ? "%.0f%s" : "%.3g%s", value,
              value == 0 ? "" : scales[kind].names[power]);
  return amount;
}

struct amount amount_of_change(double value, const char *unit) {
  struct amount amount;

  text_format(amount.text, sizeof(amount.text), "%s%s", value > 0 ? "+" : "",
              amount_of(value, unit).text);
  return amount;
}
