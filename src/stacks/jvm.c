// SPDX-License-Identifier: MIT
#include "stacks/jvm.h"

#include "base/array.h"

#include <string.h>

#define MAX_ENTRIES 4096 /* in any of the JVM's tables */
#define MAX_HOPS 4096    /* from a segment of a blob to its first */
#define FREE_SEGMENT 0xff
#define WORD_SIZE 64

enum {
  FIELD_TABLE,
  FIELD_STRIDE,
  FIELD_OWNER,
  FIELD_NAME,
  FIELD_TYPE,
  FIELD_IS_STATIC,
  FIELD_OFFSET,
  FIELD_ADDRESS,
  TYPE_TABLE,
  TYPE_STRIDE,
  TYPE_NAME,
  TYPE_SIZE,
};

const char *const jvm_symbol_names[JVM_SYMBOLS] = {
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryTypeStringOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset"};

static char *text_at(const struct process_memory *memory, uint64_t pointer,
                     char ret[WORD_SIZE]) {
  return memory_text(memory, memory_pointer(memory, pointer), ret, WORD_SIZE);
}

static uint8_t size_of(const char *type) {
  return strcmp(type, "bool") == 0                                   ? 1
         : text_has_word("u2,int16_t,unsigned short", ",", type)     ? 2
         : text_has_word("int,u4,uint,unsigned int,jint", ",", type) ? 4
                                                                     : 8;
}

/* `table` has the values of the symbols. */
static void load_fields(const struct process_memory *memory,
                        const uint64_t *table, struct jvm *jvm) {
#define NAMES(name, owners, names) {owners, names},
  static const char *const wanted[][2] = {JVM_FIELDS(NAMES)};
  char owner[WORD_SIZE], name[WORD_SIZE], type[WORD_SIZE];
  uint64_t entry = table[FIELD_TABLE];

  for (int n = 0;
       n < MAX_ENTRIES && *text_at(memory, entry + table[FIELD_OWNER], owner);
       n++, entry += table[FIELD_STRIDE]) {
    text_at(memory, entry + table[FIELD_NAME], name);
    for (size_t i = 0; i < NR_JVM_FIELDS; i++) {
      if (!strstr(wanted[i][1], name) ||
          !text_has_word(wanted[i][1], " ", name) ||
          !text_has_word(wanted[i][0], " ", owner))
        continue;

      bool is_static = memory_number(memory, entry + table[FIELD_IS_STATIC], 4);
      jvm->fields[i].place = memory_pointer(
          memory, entry + table[is_static ? FIELD_ADDRESS : FIELD_OFFSET]);
      jvm->fields[i].size =
          size_of(text_at(memory, entry + table[FIELD_TYPE], type));
    }
  }
}

static void load_sizes(const struct process_memory *memory,
                       const uint64_t *table, struct jvm *jvm) {
  static const char *const wanted[NR_JVM_TYPES] = {
      "HeapBlock", "ConstMethod", "JVMFlag", "PcDesc", "ConstantPool"};
  uint64_t entry = table[TYPE_TABLE];
  char name[WORD_SIZE];

  for (int n = 0;
       n < MAX_ENTRIES && *text_at(memory, entry + table[TYPE_NAME], name);
       n++, entry += table[TYPE_STRIDE])
    for (size_t i = 0; i < NR_JVM_TYPES; i++)
      if (strcmp(name, wanted[i]) == 0)
        jvm->sizes[i] = memory_pointer(memory, entry + table[TYPE_SIZE]);
}

static bool flag_is_set(const struct jvm_view *view, const char *wanted) {
  uint64_t flag = jvm_get(view, 0, JVM_FLAGS);
  uint64_t count = jvm_get(view, 0, JVM_NR_FLAGS);
  char name[WORD_SIZE];

  for (uint64_t i = 0; i < count && i < MAX_ENTRIES;
       i++, flag += view->jvm->sizes[JVM_FLAG])
    if (strcmp(memory_text(view->memory, jvm_get(view, flag, JVM_FLAG_NAME),
                           name, sizeof(name)),
               wanted) == 0)
      return memory_number(view->memory, jvm_get(view, flag, JVM_FLAG_VALUE),
                           1);
  return false;
}

static void load_heaps(const struct jvm_view *view, struct jvm *jvm) {
  uint64_t list = jvm_get(view, 0, JVM_HEAPS);
  uint64_t count = jvm_get(view, list, JVM_ARRAY_LENGTH);
  uint64_t items = jvm_get(view, list, JVM_ARRAY_ITEMS);

  for (uint64_t i = 0; i < count && i < JVM_MAX_HEAPS; i++) {
    uint64_t heap = memory_pointer(view->memory, items + i * sizeof(heap));
    uint64_t space = heap + jvm->fields[JVM_HEAP_MEMORY].place;
    uint64_t map = heap + jvm->fields[JVM_HEAP_MAP].place;

    jvm->heaps[jvm->nr_heaps++] =
        (struct code_heap){jvm_get(view, space, JVM_SPACE_START),
                           jvm_get(view, space, JVM_SPACE_END),
                           jvm_get(view, map, JVM_SPACE_START),
                           jvm_get(view, heap, JVM_HEAP_SHIFT) & 63};
  }
}

/*
 * The table does not say how frames and debugging data are encoded, and that
 * changes too. So only the versions that we have tested are read.
 */
bool jvm_load(const struct process_memory *memory,
              const uint64_t symbols[JVM_SYMBOLS], struct jvm *ret) {
  const struct jvm_view view = {ret, memory};
  uint64_t table[JVM_SYMBOLS];

  *ret = (struct jvm){0};
  for (size_t i = 0; i < JVM_SYMBOLS; i++)
    table[i] = memory_pointer(memory, symbols[i]);
  load_fields(memory, table, ret);
  load_sizes(memory, table, ret);
  ret->call_stub = jvm_get(&view, 0, JVM_CALL_STUB);
  if (!ret->call_stub)
    return !symbols[FIELD_TABLE]; /* then it is no HotSpot at all */

  uint64_t version = jvm_get(&view, 0, JVM_VERSION);
  if (ARCH_IS_ARM64 ||
      (version != 11 && version != 17 && version != 21 && version != 25))
    return true;
  ret->version = (unsigned)version;
  load_heaps(&view, ret);
  ret->marks_all_code = flag_is_set(&view, "DebugNonSafepoints");
  ret->marks_loops = flag_is_set(&view, "UseCountedLoopSafepoints");
  return true;
}

/* A byte for each segment of a heap says how far back its block begins. */
static uint64_t find_block(const struct jvm_view *view,
                           const struct code_heap *heap, uint64_t address) {
  uint64_t segment = (address - heap->start) >> heap->shift;

  for (int hops = 0; hops < MAX_HOPS; hops++) {
    uint64_t back = memory_number(view->memory, heap->map + segment, 1);

    if (back == 0)
      return heap->start + (segment << heap->shift);
    if (back == FREE_SEGMENT || back > segment)
      break;
    segment -= back;
  }
  return 0;
}

bool jvm_find_blob(const struct jvm_view *view, uint64_t address,
                   struct jvm_blob *ret) {
  const struct jvm *jvm = view->jvm;
  uint64_t block = 0;

  for (size_t i = 0; i < jvm->nr_heaps; i++)
    if (address >= jvm->heaps[i].start && address < jvm->heaps[i].end)
      block = find_block(view, &jvm->heaps[i], address);
  if (!block || !jvm_get(view, block, JVM_BLOCK_IS_USED))
    return false;

  uint64_t blob = ret->address = block + jvm->sizes[JVM_BLOCK];
  ret->end = blob + jvm_get(view, blob, JVM_BLOB_SIZE);
  ret->code = jvm_has(view, JVM_BLOB_CODE)
                  ? jvm_get(view, blob, JVM_BLOB_CODE)
                  : blob + jvm_get(view, blob, JVM_BLOB_CODE_OFFSET);
  memory_text(view->memory, jvm_get(view, blob, JVM_BLOB_NAME), ret->name,
              sizeof(ret->name));
  ret->kind = text_ends_with(ret->name, "nmethod")    ? BLOB_COMPILED
              : strcmp(ret->name, "Interpreter") == 0 ? BLOB_INTERPRETER
                                                      : BLOB_STUB;
  return *ret->name && address >= ret->code && address < ret->end;
}
