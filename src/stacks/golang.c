// SPDX-License-Identifier: MIT
#include "stacks/golang.h"

#include <string.h>

#define HEADER_SIZE 72
#define MODULE_TEXT_WORD 22
#define MAX_STEPS 65536 /* in one function's table of frame sizes */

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
  table.values = number_at(&table, parts + 24, 8);
  table.functions = number_at(&table, parts + 32, 8);
  if (!table.count || table.names > table.values ||
      table.values > table.functions || table.functions > size ||
      table.count > (size - table.functions) / 8)
    return false;
  *ret = table;
  return true;
}

void go_table_find_text(struct go_table *table, uint64_t address,
                        const void *data, size_t size) {
  /* It begins with pointers to the table and to the names in it. */
  const uint64_t start[] = {address, address + table->names};
  const struct go_table module = {.bytes = data, .size = size};

  if (table->text || table->version == 16 || !size)
    return;

  const uint8_t *found = memmem(data, size, start, sizeof(start));
  if (found)
    table->text = number_at(&module,
                            (uint64_t)(found - module.bytes) +
                                MODULE_TEXT_WORD * sizeof(uint64_t),
                            8);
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

/* The table holds pairs: a change of the value, and how far it then holds. */
static bool find_frame_size(const struct go_table *table, uint64_t offset,
                            uint64_t distance, uint32_t *ret) {
  uint64_t reached = 0;
  uint32_t value = UINT32_MAX;

  for (int step = 0; step < MAX_STEPS; step++) {
    uint32_t zigzag = take_varint(table, &offset);
    if (zigzag == 0 && step > 0)
      break;
    value += zigzag & 1 ? ~(zigzag >> 1) : zigzag >> 1;
    reached += take_varint(table, &offset) * number_at(table, 6, 1);
    if (distance < reached) {
      *ret = value;
      return value <= INT32_MAX;
    }
  }
  return false;
}

/* `fields` is the offset of a function's record, past its start address. */
static bool describe(const struct go_table *table, uint64_t fields,
                     uint64_t address, struct go_function *ret) {
  uint64_t name = table->names + number_at(table, fields, 4);
  uint64_t sizes = number_at(table, fields + 12, 4);
  uint64_t flags =
      number_at(table, fields + (table->version == 20 ? 37 : 33), 1);

  if (name >= table->size ||
      !memchr(table->bytes + name, '\0', table->size - name))
    return false;
  ret->name = (const char *)table->bytes + name;
  /* The scheduler runs under mcall, on a stack with nothing above it. */
  if (flags & FLAG_TOP_FRAME || strcmp(ret->name, "runtime.mcall") == 0 ||
      strcmp(ret->name, "runtime.goexit") == 0)
    ret->frame = GO_FRAME_OUTERMOST;
  else if (flags & FLAG_WRITES_SP || !sizes ||
           !find_frame_size(table, table->values + sizes, address - ret->start,
                            &ret->frame_size))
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
  *ret = (struct go_function){.start =
                                  table->text + number_at(table, entry, width)};
  return describe(
      table, table->functions + number_at(table, entry + width, width) + width,
      address, ret);
}
