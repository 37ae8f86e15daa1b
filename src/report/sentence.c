// SPDX-License-Identifier: MIT
#include "report/sentence.h"

#include "base/text.h"

#include <stdarg.h>
#include <string.h>

#define NAME_BYTES 900

void sentence_add(struct sentence *sentence, const char *format, ...) {
  size_t length = strlen(sentence->text);
  va_list args;

  va_start(args, format);
  vsnprintf(sentence->text + length, sizeof(sentence->text) - length, format,
            args);
  va_end(args);
}

void sentence_add_name(struct sentence *sentence, const char *words,
                       const char *name) {
  char text[NAME_BYTES];
  bool is_cut = utf8_repair(name, text, sizeof(text)) < strlen(name);

  text_make_printable(text);
  sentence_add(sentence, "%s" SENTENCE_MARK "%s%s" SENTENCE_MARK, words, text,
               is_cut ? "…" : "");
}

struct sentence sentence_plain(const struct sentence *sentence) {
  struct sentence plain = {""};
  char *end = plain.text;

  for (const char *at = sentence->text; *at; at++)
    if (*at != *SENTENCE_MARK)
      *end++ = *at;
  return plain;
}
