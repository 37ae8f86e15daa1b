// SPDX-License-Identifier: MIT
#include "profile/words.h"

#include "base/array.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

#define FIRST_WIDE 0x1100 /* from here on, allow a character two columns */

size_t utf8_decode(const char *text, uint32_t *ret) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)text;
  uint32_t code = *bytes;
  size_t length = code < 0x80 ? 1 : code < 0xe0 ? 2 : code < 0xf0 ? 3 : 4;

  if (length > 1) {
    if (code < 0xc0 || code >= 0xf8)
      return 0;
    code &= 0x7fU >> length;
  }
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xc0) != 0x80)
      return 0;
    code = code << 6 | (bytes[i] & 0x3f);
  }
  if (code < least[length] || code > 0x10ffff ||
      (code >= 0xd800 && code <= 0xdfff))
    return 0;
  *ret = code;
  return length;
}

size_t utf8_repair(const char *text, char *buffer, size_t size) {
  size_t used = 0;

  while (*text) {
    uint32_t code;
    size_t length = utf8_decode(text, &code);
    size_t needed = length ? length : strlen(UTF8_REPLACEMENT);

    if (used + needed >= size)
      break;
    memcpy(buffer + used, length ? text : UTF8_REPLACEMENT, needed);
    used += needed;
    text += length ? length : 1;
  }
  buffer[used] = '\0';
  return used;
}

/* Steps over one character, or one stray byte. */
static uint32_t next_code(const char **text) {
  uint32_t code = 0;
  size_t length = utf8_decode(*text, &code);

  *text += length ? length : 1;
  return code;
}

/* Where the text stops fitting. */
static const char *end_within(const char *text, size_t columns) {
  for (const char *next = text; *text; text = next) {
    size_t width = next_code(&next) < FIRST_WIDE ? 1 : 2;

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
  for (const char *next = text; text < end; text = next) {
    uint32_t code = next_code(&next);

    /* XML has no way to write these. */
    if (code < ' ' || code == 0xfffe || code == 0xffff)
      fputs(UTF8_REPLACEMENT, out);
    else if (code < 0x80 && strchr("<>&\"'", (int)code))
      fprintf(out, "&#%u;", code);
    else
      fwrite(text, 1, (size_t)(next - text), out);
  }
  if (*end && columns > 0)
    fputs("…", out);
}

void markup_put(FILE *out, const char *text) {
  markup_put_cut(out, text, SIZE_MAX);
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
