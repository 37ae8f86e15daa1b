// SPDX-License-Identifier: MIT
/* Strings in fixed buffers. Character classes are ASCII in any locale. */
#ifndef CGPERF_BASE_TEXT_H
#define CGPERF_BASE_TEXT_H

#include "base/log.h"

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#define TEXT_DIGITS "0123456789"
#define TEXT_HEX TEXT_DIGITS "abcdef"
#define TEXT_LOWER "abcdefghijklmnopqrstuvwxyz"
#define TEXT_UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define TEXT_ALPHANUMERIC TEXT_LOWER TEXT_UPPER TEXT_DIGITS
#define TEXT_SPACE " \t\r\n"

/* Both return false if the result had to be cut. It is always terminated. */
bool text_format(char *buffer, size_t size, const char *format, ...)
    PRINTF_LIKE(3);
bool text_append(char *buffer, size_t size, const char *format, ...)
    PRINTF_LIKE(3);

/* Appends an item to a comma-separated list. */
void text_list(char *buffer, size_t size, const char *item);

/* What follows the prefix, or NULL if the text does not begin with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Whether the path is the folder, or lies under it. */
bool path_is_within(const char *path, const char *folder);

/*
 * Cuts off the space at the end, and returns where the space at the start ends.
 */
char *text_trim(char *text);

/* Changes the text itself, and returns it. */
char *text_lower(char *text);

/* The bytes of a byte order mark at the start: 3 or 0. */
size_t text_mark_length(const char *text);

/*
 * The one word of printable ASCII in a file's text, without a byte order mark
 * and the space around it. Gives its length, or 0 if there is anything else.
 */
size_t text_only_word(const char *text, const char **ret);

/* Whether the text is not empty and has only the given characters. */
bool text_is_made_of(const char *text, const char *characters);

/* Whether `word` is one of the items between separators. */
bool text_has_word(const char *list, const char *separators, const char *word);

/* Whether the text fits one of the shell patterns between spaces. */
bool text_fits_any(const char *patterns, const char *text);

/* The whole text as a decimal number. Returns 0, -EINVAL or -ERANGE. */
int text_to_u64(const char *text, uint64_t *ret);

/* The same for a number as C or Go writes it: 0x1f, 0b11, 0o17, 017 or 31. */
int text_to_literal(const char *text, uint64_t *ret);

/* The whole text as a device's numbers, such as "8:16". */
int text_to_device(const char *text, dev_t *ret);

/* The finite number that the text begins with, in any locale. */
int text_to_double(const char *text, const char **ret_end, double *ret);

/* The number after `key` in lines of "key number", or -ENODATA. */
int text_keyed(const char *text, const char *key, uint64_t *ret);

/* Marks the numbers of a list such as "0-3,8", which must be below `count`. */
int text_mark_list(const char *text, bool *marks, size_t count);

/* Replaces each `mark` and two hex digits, as in "%2F", by that byte unless it
 * is 0. */
void text_unescape(char *text, const char *mark);

/* Replaces the bytes of control characters by '?', also U+0080 to U+009F. */
void text_make_printable(char *text);

/* Steps over one character and gives its code, or over a stray byte and 0. */
uint32_t utf8_next(const char **text);

/* Writes a character in up to 4 bytes, and returns where they end. */
char *utf8_put(char *out, uint32_t code);

/*
 * Copies as many whole characters as fit, with U+FFFD for each stray byte, and
 * returns their bytes.
 */
size_t utf8_repair(const char *text, char *buffer, size_t size);

/* Both write text for XML or HTML, in an element or a quoted attribute. */
void markup_put(FILE *out, const char *text);
void markup_put_part(FILE *out, const char *text, const char *end);

/* Finds the candidates that a mistyped word was probably meant to be. */
#define MAX_GUESSES 3
struct guess {
  const char *word; /* set this, and zero the rest */
  size_t distance, count;
  char best[MAX_GUESSES][160]; /* copies of those that are equally near */
  char hint[MAX_GUESSES * 170];
};

void guess_consider(struct guess *guess, const char *candidate);

/* ` (did you mean "A" or "B"?)`, or "", to follow the word in a message. */
const char *guess_hint(struct guess *guess);

#endif
