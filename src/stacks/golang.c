// SPDX-License-Identifier: MIT
#include "stacks/golang.h"

#include <string.h>

#define HEADER_SIZE 72
#define MODULE_TEXT_WORD 22
#define MODULE_INLINED_WORD 38 /* Go 1.20 has two more before it */
#define MAX_STEPS 65536        /* in one function's table of values */

/* The offsets in a function's record, past its start address. */
enum {
  FIELD_NAME = 0,
  FIELD_FRAME_SIZES = 12,
  FIELD_FILES = 16,
  FIELD_LINES = 20,
  FIELD_NR_TABLES = 24,
  FIELD_UNIT = 28,
};

/* Which of a function's further tables and lists is about inlining. */
enum { TABLE_INLINED = 2, LIST_INLINED = 3 };

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

/* A little-endian number, or 0 outside the table. */
static uint64_t number_at(const struct go_table *table, uint64_t offset,
                          size_t size) {
  uint64_t number = 0;

  if (offset < table->size && size <= table->size - offset)
    memcpy(&number, table->bytes + offset, size);
  return number;
}

bool go_table_parse(const void *bytes, size_t size, struct go_table *ret) {
  struct go_table table = {.bytes = bytes, .size = size};
  uint64_t magic = number_at(&table, 0, 6), quantum = number_at(&table, 6, 1);

  table.version = magic == 0xfffffffa   ? 16
                  : magic == 0xfffffff0 ? 18
                  : magic == 0xfffffff1 ? 20
                                        : 0;
  if (!table.version || size < HEADER_SIZE || (quantum != 1 && quantum != 4) ||
      number_at(&table, 7, 1) != 8)
    return false;

  uint64_t parts = table.version == 16 ? 24 : 32;
  table.count = number_at(&table, 8, 8);
  table.text = table.version == 16 ? 0 : number_at(&table, 24, 8);
  table.names = number_at(&table, parts, 8);
  table.units = number_at(&table, parts + 8, 8);
  table.files = number_at(&table, parts + 16, 8);
  table.values = number_at(&table, parts + 24, 8);
  table.functions = number_at(&table, parts + 32, 8);
  if (!table.count || table.names > table.values ||
      table.values > table.functions || table.functions > size ||
      table.count > (size - table.functions) / 8)
    return false;
  *ret = table;
  return true;
}

bool go_table_find_module(struct go_table *table, uint64_t address,
                          const void *data, size_t size) {
  /* It begins with pointers to the table and to the names in it. */
  const uint64_t start[] = {address, address + table->names};
  const struct go_table module = {.bytes = data, .size = size};
  const uint8_t *found = size && table->version != 16
                             ? memmem(data, size, start, sizeof(start))
                             : NULL;

  if (!found)
    return false;

  uint64_t at = (uint64_t)(found - module.bytes);
  uint64_t word = MODULE_INLINED_WORD + (table->version == 20 ? 2 : 0);
  if (!table->text)
    table->text = number_at(&module, at + sizeof(at) * MODULE_TEXT_WORD, 8);
  table->inlined_address = number_at(&module, at + sizeof(at) * word, 8);
  return true;
}

static uint32_t take_varint(const struct go_table *table, uint64_t *offset) {
  uint32_t number = 0;

  for (int shift = 0; shift < 32; shift += 7) {
    uint32_t byte = (uint32_t)number_at(table, (*offset)++, 1);

    number |= (byte & 0x7f) << shift;
    if (byte < 0x80)
      break;
  }
  return number;
}

/*
 * The value for an address in one of a function's tables, or a negative number.
 * A table holds pairs: a change of the value, and how far it then holds.
 */
static int32_t value_at(const struct go_table *table,
                        const struct go_function *function, uint64_t field,
                        uint64_t address) {
  uint64_t first = number_at(table, function->record + field, 4);
  uint64_t offset = table->values + first, reached = 0;
  uint32_t value = UINT32_MAX;

  for (int step = 0; first && step < MAX_STEPS; step++) {
    uint32_t zigzag = take_varint(table, &offset);
    if (zigzag == 0 && step > 0)
      break;
    value += zigzag & 1 ? ~(zigzag >> 1) : zigzag >> 1;
    reached += take_varint(table, &offset) * number_at(table, 6, 1);
    if (address - function->start < reached)
      return (int32_t)value;
  }
  return -1;
}

/* NULL unless a whole text begins there. */
static const char *text_at(const struct go_table *table, uint64_t offset) {
  return offset < table->size &&
                 memchr(table->bytes + offset, '\0', table->size - offset)
             ? (const char *)table->bytes + offset
             : NULL;
}

/* The size of a record's fixed part, which ends with flags and a count. */
static uint64_t record_size(const struct go_table *table) {
  return table->version == 20 ? 40 : 36;
}

static bool describe(const struct go_table *table, uint64_t address,
                     struct go_function *ret) {
  uint64_t flags = number_at(table, ret->record + record_size(table) - 3, 1);
  int32_t frame_size = value_at(table, ret, FIELD_FRAME_SIZES, address);

  ret->name = text_at(table, table->names +
                                 number_at(table, ret->record + FIELD_NAME, 4));
  if (!ret->name)
    return false;
  ret->frame_size = (uint32_t)frame_size;
  /* The scheduler runs under mcall, on a stack with nothing above it. */
  if (flags & FLAG_TOP_FRAME ||
      text_has_word("runtime.mcall runtime.goexit", " ", ret->name))
    ret->frame = GO_FRAME_OUTERMOST;
  else if (frame_size >= 0 &&
           text_has_word("time.now runtime.nanotime1 runtime.walltime "
                         "runtime.walltime1 runtime.vgetrandom1 "
                         "runtime.systemstack runtime.asmcgocall",
                         " ", ret->name))
    ret->frame = GO_FRAME_LEAVES_GOROUTINE;
  else if (frame_size < 0 || flags & FLAG_WRITES_SP)
    ret->frame = GO_FRAME_UNKNOWN;
  else
    ret->frame = GO_FRAME_PLAIN;
  return true;
}

bool go_table_find(const struct go_table *table, uint64_t address,
                   struct go_function *ret) {
  size_t width = table->version == 16 ? 8 : 4;
  uint64_t low = 0, high = table->count + 1; /* the last entry is the end */

  if ((!table->text && table->version != 16) || address < table->text)
    return false;
  while (low < high) {
    uint64_t middle = low + (high - low) / 2;

    if (number_at(table, table->functions + 2 * width * middle, width) <=
        address - table->text)
      low = middle + 1;
    else
      high = middle;
  }
  if (low == 0 || low > table->count)
    return false;

  uint64_t entry = table->functions + 2 * width * (low - 1);
  *ret = (struct go_function){
      .start = table->text + number_at(table, entry, width),
      .record =
          table->functions + number_at(table, entry + width, width) + width};
  return describe(table, address, ret);
}

/* Lines */

/* The number of the inlined call that an address belongs to, or -1. */
static int32_t call_at(const struct go_table *table,
                       const struct go_function *function, uint64_t address) {
  return number_at(table, function->record + FIELD_NR_TABLES, 4) > TABLE_INLINED
             ? value_at(table, function,
                        record_size(table) + sizeof(uint32_t) * TABLE_INLINED,
                        address)
             : -1;
}

/* Gives the name of an inlined function, and an address of its call. */
static const char *read_call(const struct go_table *table,
                             const struct go_function *function, uint64_t call,
                             uint64_t *ret_address) {
  const struct go_table calls = {.bytes = table->inlined,
                                 .size = table->inlined_size};
  uint64_t end = function->record + record_size(table);
  uint64_t nr_tables = number_at(table, function->record + FIELD_NR_TABLES, 4);
  uint64_t at = number_at(table, end + 4 * (nr_tables + LIST_INLINED), 4) +
                (table->version == 20 ? 16 * call + 4 : 20 * call + 12);
  uint64_t name = number_at(&calls, at, 4);

  *ret_address = function->start + number_at(&calls, at + 4, 4);
  /* In a layout that we do not know, this would hardly be a name's start. */
  return name && number_at(table, end - 1, 1) > LIST_INLINED &&
                 !number_at(table, table->names + name - 1, 1)
             ? text_at(table, table->names + name)
             : NULL;
}

void go_table_lines(const struct go_table *table,
                    const struct go_function *function, uint64_t address,
                    struct source_lines *ret) {
  uint64_t unit = number_at(table, function->record + FIELD_UNIT, 4);

  while (ret->count < PLACE_MAX_LINES) {
    int32_t file = value_at(table, function, FIELD_FILES, address);
    int32_t line = value_at(table, function, FIELD_LINES, address);
    int32_t call = call_at(table, function, address);
    const char *path = text_at(
        table,
        table->files +
            number_at(table, table->units + 4 * (unit + (uint32_t)file), 4));
    const char *name =
        call < 0 ? function->name
                 : read_call(table, function, (uint32_t)call, &address);

    if (file < 0 || line < 0 || !path || !name)
      break;
    source_add(ret, name, path, (uint32_t)line);
    if (call < 0)
      return;
  }
  ret->count = 0;
}
