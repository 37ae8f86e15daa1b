// SPDX-License-Identifier: MIT
#include "stacks/python_code.h"

#include "base/array.h"

#include <sys/param.h>

#define MAX_LINE_TABLE_BYTES 65536

/* These offsets are the same in all versions. */
enum { OBJECT_TYPE = 8, TEXT_STATE = 32, BYTES_DATA = 32 };
enum { STATE_IS_COMPACT = 1 << 5, STATE_IS_ASCII = 1 << 6 };

#define THREADS(list, next, first, id, top, cframe)                            \
  .first_interpreter = (list), .next_interpreter = (next),                     \
  .first_thread = (first), .next_thread = 8, .thread_id = (id),                \
  .top_frame = (top), .through_cframe = (cframe)
#define FRAMES(back, its_code, its_instruction, its_marker)                    \
  .previous = (back), .code = (its_code), .instruction = (its_instruction),    \
  .marker = (its_marker), .instruction_is_pointer = (its_marker) != 0
#define CODE(file, line, text)                                                 \
  .names = (file), .first_line = (line), .ascii_text = (text)

/*
 * The last columns are the version; the name, the line table and the bytecode
 * in a code object; and the text in a string that is not ASCII. From 3.13 on,
 * the interpreter says itself where its lists of threads are.
 */
// clang-format off
static const struct python_version versions[] = {
  {{THREADS(32, 0, 8,  176, 24, -1), FRAMES(24, 32, 104, 0), CODE(104, 40, 48)}, 9,  112, 120, 0,   72},
  {{THREADS(32, 0, 8,  176, 24, -1), FRAMES(24, 32, 96, 0),  CODE(104, 40, 48)}, 10, 112, 120, 0,   72},
  {{THREADS(40, 0, 16, 152, 56, 8),  FRAMES(48, 32, 56, 68), CODE(112, 72, 48)}, 11, 128, 136, 184, 72},
  {{THREADS(40, 0, 72, 136, 56, 0),  FRAMES(8,  0,  56, 70), CODE(112, 68, 40)}, 12, 128, 136, 192, 56},
  {{THREADS(0,  0, 0,  152, 72, -1), FRAMES(8,  0,  56, 70), CODE(112, 68, 40)}, 13, 128, 136, 200, 56},
  {{THREADS(0,  0, 0,  152, 72, -1), FRAMES(8,  0,  56, 74), CODE(112, 68, 40)}, 14, 128, 136, 208, 56},
};
// clang-format on

const struct python_version *python_version_find(unsigned minor) {
  for (size_t i = 0; i < COUNT_OF(versions); i++)
    if (versions[i].minor == minor)
      return &versions[i];
  return NULL;
}

/* A string has 1, 2 or 4 bytes for each of its characters. */
static bool read_text(const struct python_version *version,
                      const struct process_memory *memory, uint64_t object,
                      char ret[PLACE_NAME_SIZE]) {
  uint64_t length = memory_pointer(memory, object + PYTHON_OBJECT_LENGTH);
  uint64_t state = memory_number(memory, object + TEXT_STATE, 1);
  uint64_t data = object + (state & STATE_IS_ASCII ? version->walk.ascii_text
                                                   : version->other_text);
  size_t width = state >> 2 & 7;
  char *end = ret;

  if (!(state & STATE_IS_COMPACT) || (width != 1 && width != 2 && width != 4))
    return false;
  for (uint64_t i = 0; i < length && end < ret + PLACE_NAME_SIZE - 4; i++) {
    uint64_t code = memory_number(memory, data + i * width, width);

    if (!code || code > 0x10ffff)
      return false;
    end = utf8_put(end, (uint32_t)code);
  }
  *end = '\0';
  return end > ret;
}

/* Line tables. Each gives the line of the instruction so many bytes in. */

/* Pairs: how far the next line's code begins, and how the line changes. */
static int64_t line_in_3_9(struct byte_stream *table, int64_t line,
                           int64_t offset) {
  while (table->at < table->end && (offset -= stream_byte(table)) >= 0)
    line += (int8_t)stream_byte(table);
  return line;
}

/* Pairs: the size of some code, and how the line changes for it. */
static int64_t line_in_3_10(struct byte_stream *table, int64_t line,
                            int64_t offset) {
  while (table->at < table->end && offset >= 0) {
    offset -= stream_byte(table);

    int8_t change = (int8_t)stream_byte(table);
    line += change == INT8_MIN ? 0 : change;
  }
  return line;
}

static uint32_t take_varint(struct byte_stream *table) {
  uint32_t number = 0;
  uint8_t byte = 64;

  for (int shift = 0; byte & 64 && shift < 32; shift += 6)
    number |= ((byte = stream_byte(table)) & 63U) << shift;
  return number;
}

/*
 * Entries whose first byte has the top bit, a form, and a size in code units.
 */
static int64_t line_from_3_11(struct byte_stream *table, int64_t line,
                              int64_t offset) {
  enum { FORM_SAME_LINE = 10, FORM_NO_COLUMN = 13, FORM_LONG };

  while (table->at < table->end && offset >= 0) {
    uint8_t first = stream_byte(table);
    int form = first >> 3 & 15;

    if (first < 128) /* a column */
      continue;
    offset -= INT64_C(2) * ((first & 7) + 1);
    if (form == FORM_NO_COLUMN || form == FORM_LONG) {
      uint32_t change = take_varint(table);

      line += change & 1 ? -(int64_t)(change >> 1) : change >> 1;
    } else if (form > FORM_SAME_LINE && form < FORM_NO_COLUMN) {
      line += form - FORM_SAME_LINE;
    }
  }
  return line;
}

static uint32_t read_number(const struct python_version *version,
                            const struct process_memory *memory,
                            const struct python_frame *frame, uint32_t first) {
  uint64_t bytes = memory_pointer(memory, frame->code + version->line_table);
  uint64_t size = memory_pointer(memory, bytes + PYTHON_OBJECT_LENGTH);
  struct byte_stream table = {memory, bytes + BYTES_DATA,
                              bytes + BYTES_DATA + size};
  int64_t at = (int32_t)frame->instruction;

  if (size > MAX_LINE_TABLE_BYTES)
    return 0;
  return (
      uint32_t)(version->minor == 9 ? line_in_3_9(&table, first, at)
                : version->minor == 10
                    ? line_in_3_10(&table, first, 2 * at)
                    : line_from_3_11(&table, first, at - version->bytecode));
}

/*
 * Once an object is freed, its count of references is 0, or its allocator has
 * put a pointer there.
 */
static bool is_alive(const struct process_memory *memory, uint64_t object,
                     uint64_t type) {
  uint64_t references = memory_number(memory, object, 6);

  return references && references <= UINT32_MAX &&
         memory_pointer(memory, object + OBJECT_TYPE) == type;
}

bool python_read_line(const struct python_version *version,
                      const struct process_memory *memory, uint64_t code_type,
                      const struct python_frame *frame,
                      struct source_line *ret) {
  uint32_t first = (uint32_t)memory_number(
      memory, frame->code + version->walk.first_line, sizeof(first));
  __u64 names[3] = {0}; /* of the file, of the function, and another */

  memory_copy(memory, frame->code + version->walk.names, names, sizeof(names));

  uint64_t length = memory_pointer(memory, names[1] + PYTHON_OBJECT_LENGTH);
  uint64_t ending = memory_pointer(
      memory, python_ending_of(&version->walk, names[1], length));
  if (!is_alive(memory, frame->code, code_type) ||
      python_check(names, ending, first) != frame->check ||
      !read_text(version, memory, names[0], ret->file) ||
      !read_text(version, memory,
                 memory_pointer(memory, frame->code + version->name),
                 ret->function))
    return false;
  ret->number = read_number(version, memory, frame, first);
  return !memory_is_spent(memory);
}
