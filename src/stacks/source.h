// SPDX-License-Identifier: MIT
/* Where an instruction came from in the source code. */
#ifndef CGPERF_STACKS_SOURCE_H
#define CGPERF_STACKS_SOURCE_H

#include "base/text.h"
#include "stacks/messages.h"

struct source_line {
  char function[PLACE_NAME_SIZE], file[PLACE_NAME_SIZE];
  uint32_t number; /* or 0 */
};

/*
 * The first line is that of the instruction itself. If its function was
 * inlined, the next is the call of that function, and so on. The last is in the
 * function that has the frame on the stack.
 */
struct source_lines {
  size_t count;
  struct source_line items[PLACE_MAX_LINES];
};

/* Adds a line. If there are too many, it takes the place of the last one. */
static inline struct source_line *source_add(struct source_lines *lines,
                                             const char *function,
                                             const char *file,
                                             uint32_t number) {
  lines->count += lines->count < PLACE_MAX_LINES;

  struct source_line *line = &lines->items[lines->count - 1];
  text_format(line->function, sizeof(line->function), "%s", function);
  text_format(line->file, sizeof(line->file), "%s", file);
  line->number = number;
  return line;
}

#endif
