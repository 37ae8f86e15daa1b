// SPDX-License-Identifier: MIT
#include "stacks/java_methods.h"

#include <string.h>
#include <sys/param.h>

#define MAX_LINE_TABLE_BYTES 65536
#define HAS_LINE_TABLE 1 /* among the flags of a method's body */
#define MAX_NUMBER_BYTES 5

/* HotSpot's UNSIGNED5. From Java 20 on it leaves out the byte 0. */
static uint32_t take_number(const struct jvm_view *view,
                            struct byte_stream *stream) {
  uint32_t least = view->jvm->version >= 20, sum = 0;

  for (int i = 0; i < MAX_NUMBER_BYTES; i++) {
    uint32_t byte = stream_byte(stream);

    sum += (byte - least) << 6 * i;
    if (byte < 192)
      break;
  }
  return sum;
}

static uint32_t take_signed(const struct jvm_view *view,
                            struct byte_stream *stream) {
  uint32_t number = take_number(view, stream);

  return number >> 1 ^ -(number & 1);
}

/* One method */

/* A class points back to its constants, which no stray address would do. */
bool java_method_read(const struct jvm_view *view, uint64_t address,
                      struct java_method *ret) {
  ret->body = jvm_get(view, address, JVM_METHOD_BODY);
  ret->pool = jvm_get(view, ret->body, JVM_BODY_POOL);
  ret->holder = jvm_get(view, ret->pool, JVM_POOL_CLASS);
  ret->bytecode = ret->body + view->jvm->sizes[JVM_BODY];
  ret->bytecode_size = jvm_get(view, ret->body, JVM_BODY_CODE_SIZE);
  return ret->holder &&
         jvm_get(view, jvm_get(view, ret->holder, JVM_CLASS_POOL),
                 JVM_POOL_CLASS) == ret->holder;
}

static bool read_symbol(const struct jvm_view *view, uint64_t symbol,
                        char ret[PLACE_NAME_SIZE]) {
  size_t length =
      MIN(jvm_get(view, symbol, JVM_SYMBOL_LENGTH), PLACE_NAME_SIZE - 1);

  return *memory_text(view->memory,
                      symbol + view->jvm->fields[JVM_SYMBOL_TEXT].place, ret,
                      length + 1);
}

static bool read_constant(const struct jvm_view *view, uint64_t pool,
                          uint64_t index, char ret[PLACE_NAME_SIZE]) {
  uint64_t slot = pool + view->jvm->sizes[JVM_POOL] + index * sizeof(slot);

  return index &&
         read_symbol(view, memory_pointer(view->memory, slot) & ~UINT64_C(1),
                     ret);
}

/* The table follows the bytecode. Its entries need not be in order. */
static uint32_t find_line(const struct jvm_view *view,
                          const struct java_method *method, uint64_t index) {
  uint64_t start = method->bytecode + method->bytecode_size;
  struct byte_stream table = {view->memory, start,
                              start + MAX_LINE_TABLE_BYTES};
  uint32_t at = 0, line = 0, best_at = 0, best = 0;

  if (!(jvm_get(view, method->body, JVM_BODY_FLAGS) & HAS_LINE_TABLE))
    return 0;
  for (uint8_t byte; (byte = stream_byte(&table));) {
    at += byte == UINT8_MAX ? take_signed(view, &table) : byte >> 3U;
    line += byte == UINT8_MAX ? take_signed(view, &table) : byte & 7U;
    if (at <= index && at >= best_at) {
      best_at = at;
      best = line;
    }
  }
  return best;
}

bool java_method_add_line(const struct jvm_view *view,
                          const struct java_method *method, uint64_t index,
                          struct source_lines *ret) {
  char class[PLACE_NAME_SIZE], name[PLACE_NAME_SIZE], file[PLACE_NAME_SIZE];
  uint64_t source = jvm_has(view, JVM_POOL_SOURCE)
                        ? jvm_get(view, method->pool, JVM_POOL_SOURCE)
                        : jvm_get(view, method->holder, JVM_CLASS_SOURCE);

  if (!read_symbol(view, jvm_get(view, method->holder, JVM_CLASS_NAME),
                   class) ||
      !read_constant(view, method->pool,
                     jvm_get(view, method->body, JVM_BODY_NAME), name))
    return false;

  struct source_line *line =
      source_add(ret, class, "", find_line(view, method, index));
  if (read_constant(view, method->pool, source, file))
    text_format(line->file, sizeof(line->file), "%.*s%s",
                (int)(basename(class) - class), class, file);
  for (char *slash = line->function; (slash = strchr(slash, '/'));)
    *slash = '.';
  text_append(line->function, sizeof(line->function), ".%s", name);
  return true;
}

/* Compiled methods */

/*
 * The compiler marks some points in the code, always the calls and the
 * safepoints. Each has a scope: a method, its bytecode, and the calling scope.
 */
struct debugging_data {
  uint64_t points, nr_points, scopes, methods;
};

struct scopes {
  size_t count;
  struct {
    uint64_t method, index;
  } items[PLACE_MAX_LINES]; /* the innermost first */
};

/* From Java 23 on, these are no longer part of the blob. */
static struct debugging_data find_data(const struct jvm_view *view,
                                       uint64_t blob) {
  bool is_apart = jvm_has(view, JVM_COMPILED_DATA);
  uint64_t base = is_apart ? jvm_get(view, blob, JVM_COMPILED_DATA) : blob;
  uint64_t start = jvm_get(view, blob, JVM_COMPILED_POINTS);
  uint64_t end = jvm_get(view, blob,
                         is_apart ? JVM_COMPILED_SCOPES_OFFSET
                                  : JVM_COMPILED_DEPENDENCIES);

  return (struct debugging_data){
      .points = base + start,
      .nr_points =
          end > start ? (end - start) / MAX(view->jvm->sizes[JVM_POINT], 1) : 0,
      .scopes =
          is_apart ? base + end : jvm_get(view, blob, JVM_COMPILED_SCOPES),
      .methods = is_apart ? jvm_get(view, blob, JVM_BLOB_MUTABLE_DATA) +
                                jvm_get(view, blob, JVM_BLOB_RELOCATION_SIZE)
                          : blob + jvm_get(view, blob, JVM_COMPILED_METADATA)};
}

static int32_t point_field(const struct jvm_view *view,
                           const struct debugging_data *data, uint64_t point,
                           enum jvm_field field) {
  return point < data->nr_points
             ? (int32_t)jvm_get(
                   view, data->points + point * view->jvm->sizes[JVM_POINT],
                   field)
             : 0;
}

/* The first point at or after an offset in the code. */
static uint64_t find_point(const struct jvm_view *view,
                           const struct debugging_data *data, int64_t offset) {
  uint64_t low = 0, high = data->nr_points;

  while (low < high) {
    uint64_t middle = low + (high - low) / 2;

    if (point_field(view, data, middle, JVM_POINT_OFFSET) < offset)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static void read_scopes(const struct jvm_view *view,
                        const struct debugging_data *data, uint64_t point,
                        struct scopes *ret) {
  uint32_t at = (uint32_t)point_field(view, data, point, JVM_POINT_SCOPE);

  for (ret->count = 0; at && ret->count < PLACE_MAX_LINES; ret->count++) {
    struct byte_stream stream = {view->memory, data->scopes + at, UINT64_MAX};

    at = take_number(view, &stream);

    /* Both count from 1. The index 0 is the method's entry. */
    uint64_t method = take_number(view, &stream);
    uint64_t index = take_number(view, &stream);
    ret->items[ret->count].method = memory_pointer(
        view->memory, data->methods + (method - 1) * sizeof(method));
    ret->items[ret->count].index = index - (index > 0);
  }
}

/* How many scopes, from the outermost, are the same calls in both. */
static size_t count_shared(const struct scopes *a, const struct scopes *b) {
  size_t shared = 0;

  for (size_t i = a->count, j = b->count;
       i-- && j-- && a->items[i].method == b->items[j].method;) {
    shared++;
    if (a->items[i].index != b->items[j].index)
      break;
  }
  return shared;
}

static bool add_line(const struct jvm_view *view, uint64_t address,
                     uint64_t index, struct source_lines *ret) {
  struct java_method method;

  return java_method_read(view, address, &method) &&
         java_method_add_line(view, &method, index, ret);
}

/*
 * An instruction belongs with the next point, if every loop has a point. If
 * not, a whole inlined method can lie between two points. Then only the methods
 * that both have in common are certain.
 */
bool java_compiled_lines(const struct jvm_view *view,
                         const struct jvm_blob *blob, uint64_t pc,
                         bool is_after_call, struct source_lines *ret) {
  struct debugging_data data = find_data(view, blob->address);
  uint64_t method = jvm_get(view, blob->address, JVM_COMPILED_METHOD);
  int64_t offset = (int64_t)(pc - blob->code) + !is_after_call;
  uint64_t point = find_point(view, &data, offset);
  bool is_exact = view->jvm->marks_all_code ||
                  point_field(view, &data, point, JVM_POINT_OFFSET) == offset;
  struct scopes next, before;

  read_scopes(view, &data, point, &next);

  size_t certain = next.count;
  if (!is_exact && !view->jvm->marks_loops) {
    read_scopes(view, &data, point - 1, &before);
    certain = count_shared(&next, &before);
  }

  bool is_sound = certain && next.items[next.count - 1].method == method;
  for (size_t i = next.count - certain; is_sound && i < next.count; i++)
    is_sound = add_line(view, next.items[i].method, next.items[i].index, ret);
  if (!is_sound) {
    ret->count = 0;
    if (add_line(view, method, 0, ret))
      ret->items->number = 0;
  }
  return is_exact || next.count <= 1;
}
