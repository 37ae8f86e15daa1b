// SPDX-License-Identifier: MIT
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#define GUESS_MAX_LENGTH 127
#define UTF8_REPLACEMENT "\xef\xbf\xbd"

bool text_format(char *buffer, size_t size, const char *format, ...) {
  va_list args;

  va_start(args, format);
  int length = vsnprintf(buffer, size, format, args);
  va_end(args);
  return length >= 0 && (size_t)length < size;
}

bool text_append(char *buffer, size_t size, const char *format, ...) {
  size_t used = strlen(buffer);
  va_list args;

  va_start(args, format);
  int length = vsnprintf(buffer + used, size - used, format, args);
  va_end(args);
  return length >= 0 && (size_t)length < size - used;
}

void text_list(char *buffer, size_t size, const char *item) {
  text_append(buffer, size, "%s%s", *buffer ? ", " : "", item);
}

const char *text_after(const char *text, const char *prefix) {
  size_t length = strlen(prefix);

  return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix) {
  size_t whole = strlen(text), tail = strlen(suffix);

  return whole >= tail && strcmp(text + whole - tail, suffix) == 0;
}

bool path_is_within(const char *path, const char *folder) {
  const char *rest = text_after(path, folder);

  return rest && (!*rest || *rest == '/' || text_ends_with(folder, "/"));
}

char *text_trim(char *text) {
  char *end = text + strlen(text);

  while (end > text && strchr(TEXT_SPACE, end[-1]))
    *--end = '\0';
  return text + strspn(text, TEXT_SPACE);
}

size_t text_mark_length(const char *text) {
  return text_after(text, "\xef\xbb\xbf") ? 3 : 0;
}

size_t text_only_word(const char *text, const char **ret) {
  size_t length = 0;

  text += text_mark_length(text);
  text += strspn(text, TEXT_SPACE);
  while (text[length] > ' ' && text[length] <= '~')
    length++;
  *ret = text;
  return text[length + strspn(text + length, TEXT_SPACE)] ? 0 : length;
}

bool text_is_made_of(const char *text, const char *characters) {
  return *text && !text[strspn(text, characters)];
}

bool text_has_word(const char *list, const char *separators, const char *word) {
  while (*list) {
    size_t length = strcspn(list, separators);
    if (length == strlen(word) && strncmp(list, word, length) == 0)
      return true;
    list += length;
    list += strspn(list, separators);
  }
  return false;
}

static int to_unsigned(const char *text, const char *digits, int base,
                       uint64_t *ret) {
  if (!text_is_made_of(text, digits))
    return -EINVAL;
  errno = 0;
  uint64_t number = strtoull(text, NULL, base);
  if (errno)
    return -ERANGE;
  *ret = number;
  return 0;
}

bool text_fits_any(const char *patterns, const char *text) {
  char pattern[64];

  for (size_t length; *patterns;
       patterns += length + (patterns[length] == ' ')) {
    length = strcspn(patterns, " ");
    text_format(pattern, sizeof(pattern), "%.*s", (int)length, patterns);
    if (fnmatch(pattern, text, 0) == 0)
      return true;
  }
  return false;
}

int text_to_u64(const char *text, uint64_t *ret) {
  return to_unsigned(text, TEXT_DIGITS, 10, ret);
}

char *text_lower(char *text) {
  for (char *c = text; *c; c++)
    *c = (char)tolower((unsigned char)*c);
  return text;
}

int text_to_literal(const char *text, uint64_t *ret) {
  if (*text != '0')
    return text_to_u64(text, ret);
  switch (text[1] | ('a' - 'A')) {
  case 'x':
    return to_unsigned(text + 2, TEXT_HEX "ABCDEF", 16, ret);
  case 'b':
    return to_unsigned(text + 2, "01", 2, ret);
  case 'o':
    return to_unsigned(text + 2, "01234567", 8, ret);
  default:
    return to_unsigned(text, "01234567", 8, ret);
  }
}

int text_to_device(const char *text, dev_t *ret) {
  size_t digits = strspn(text, TEXT_DIGITS);
  uint64_t minor;

  if (!digits || text[digits] != ':' ||
      text_to_u64(text + digits + 1, &minor) < 0)
    return -EINVAL;
  *ret = makedev((unsigned)strtoul(text, NULL, 10), (unsigned)minor);
  return 0;
}

int text_to_double(const char *text, const char **ret_end, double *ret) {
  locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!c_locale)
    return -ENOMEM;

  char *end;
  double number = strtod_l(text, &end, c_locale);
  freelocale(c_locale);
  if (end == text || !isfinite(number))
    return -EINVAL;
  *ret_end = end;
  *ret = number;
  return 0;
}

int text_keyed(const char *text, const char *key, uint64_t *ret) {
  for (const char *line = text; line; line = strchr(line, '\n')) {
    line += *line == '\n';

    const char *rest = text_after(line, key);
    if (rest && *rest++ == ' ') {
      char number[32];

      text_format(number, sizeof(number), "%.*s", (int)strcspn(rest, "\n"),
                  rest);
      return text_to_u64(number, ret);
    }
  }
  return -ENODATA;
}

int text_mark_list(const char *text, bool *marks, size_t count) {
  while (strspn(text, TEXT_DIGITS)) {
    char *end;
    unsigned long first = strtoul(text, &end, 10), last = first;

    if (*end == '-' && strspn(end + 1, TEXT_DIGITS))
      last = strtoul(end + 1, &end, 10);
    if (last < first || last >= count)
      return -ERANGE;
    while (first <= last)
      marks[first++] = true;
    text = end + strspn(end, ", ");
  }
  return *text ? -EINVAL : 0;
}

void text_unescape(char *text, const char *mark) {
  char *out = text;

  while (*text) {
    const char *hex = text_after(text, mark);

    if (hex && strspn(hex, TEXT_HEX "ABCDEF") >= 2 && !text_after(hex, "00")) {
      const char digits[] = {hex[0], hex[1], '\0'};

      *out++ = (char)strtoul(digits, NULL, 16);
      text += strlen(mark) + 2;
    } else {
      *out++ = *text++;
    }
  }
  *out = '\0';
}

void text_make_printable(char *text) {
  for (unsigned char *at = (unsigned char *)text; *at; at++)
    if (*at < ' ' || *at == 0x7f)
      *at = '?';
    else if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
      at[0] = at[1] = '?';
}

/* The bytes of the first character and its code, or 0 if it is not UTF-8. */
static size_t utf8_decode(const char *text, uint32_t *ret) {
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

char *utf8_put(char *out, uint32_t code) {
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

  *out++ = (char)(more ? 0xff80U >> more | code >> 6 * more : code);
  while (more--)
    *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
  return out;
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

uint32_t utf8_next(const char **text) {
  uint32_t code = 0;
  size_t length = utf8_decode(*text, &code);

  *text += length ? length : 1;
  return code;
}

void markup_put_part(FILE *out, const char *text, const char *end) {
  for (const char *next = text; text < end; text = next) {
    uint32_t code = utf8_next(&next);

    /* XML has no way to write these. */
    if (code < ' ' || code == 0xfffe || code == 0xffff)
      fputs(UTF8_REPLACEMENT, out);
    else if (code < 0x80 && strchr("<>&\"'", (int)code))
      fprintf(out, "&#%u;", code);
    else
      fwrite(text, 1, (size_t)(next - text), out);
  }
}

void markup_put(FILE *out, const char *text) {
  markup_put_part(out, text, text + strlen(text));
}

/* Levenshtein's, without regard to case. */
static size_t edit_distance(const char *a, const char *b) {
  size_t row[GUESS_MAX_LENGTH + 1];
  size_t length = strnlen(b, GUESS_MAX_LENGTH);

  for (size_t j = 0; j <= length; j++)
    row[j] = j;
  for (; *a; a++) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= length; j++) {
      bool differ =
          tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
      size_t best = MIN(diagonal + differ, MIN(row[j], row[j - 1]) + 1);
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row[length];
}

void guess_consider(struct guess *guess, const char *candidate) {
  size_t length = strlen(guess->word);
  size_t distance = edit_distance(guess->word, candidate);

  /* "nginx" for "service-nginx" is as good as a slip of two keys. */
  if (distance > 2 && length >= 3 && strcasestr(candidate, guess->word))
    distance = 2;
  if (distance > 2 + length / 10 || distance >= length ||
      (guess->count && distance > guess->distance) ||
      strlen(candidate) >= sizeof(*guess->best))
    return;
  if (distance < guess->distance)
    guess->count = 0;
  guess->distance = distance;
  for (size_t i = 0; i < guess->count; i++)
    if (strcmp(guess->best[i], candidate) == 0)
      return;
  if (guess->count < MAX_GUESSES)
    text_format(guess->best[guess->count++], sizeof(*guess->best), "%s",
                candidate);
}

const char *guess_hint(struct guess *guess) {
  *guess->hint = '\0';
  for (size_t i = 0; i < guess->count; i++) {
    bool is_last = i + 1 == guess->count;

    text_append(guess->hint, sizeof(guess->hint), "%s\"%s\"%s",
                i == 0    ? " (did you mean "
                : is_last ? " or "
                          : ", ",
                guess->best[i], is_last ? "?)" : "");
  }
  return guess->hint;
}
