// SPDX-License-Identifier: MIT
/*
 * Reads the data of a running HotSpot JVM. For debuggers, libjvm.so exports a
 * table that says where each field of its structures is, and we go by that.
 */
#ifndef CGPERF_STACKS_JVM_H
#define CGPERF_STACKS_JVM_H

#include "stacks/memory.h"
#include "stacks/source.h"

#define JVM_MAX_HEAPS 8

/* The fields that we read. Not every version has each of them. */
#define JVM_FIELDS(X)                                                          \
  X(VERSION, "Abstract_VM_Version", "_vm_major_version")                       \
  X(CALL_STUB, "StubRoutines", "_call_stub_return_address")                    \
  X(FLAGS, "JVMFlag", "flags")                                                 \
  X(NR_FLAGS, "JVMFlag", "numFlags")                                           \
  X(FLAG_NAME, "JVMFlag", "_name")                                             \
  X(FLAG_VALUE, "JVMFlag", "_addr")                                            \
  X(HEAPS, "CodeCache", "_heaps")                                              \
  X(ARRAY_LENGTH, "GrowableArrayBase GenericGrowableArray", "_len")            \
  X(ARRAY_ITEMS, "GrowableArray<int>", "_data")                                \
  X(HEAP_MEMORY, "CodeHeap", "_memory")                                        \
  X(HEAP_MAP, "CodeHeap", "_segmap")                                           \
  X(HEAP_SHIFT, "CodeHeap", "_log2_segment_size")                              \
  X(SPACE_START, "VirtualSpace", "_low_boundary")                              \
  X(SPACE_END, "VirtualSpace", "_high_boundary")                               \
  X(BLOCK_IS_USED, "HeapBlock::Header", "_used")                               \
  X(BLOB_NAME, "CodeBlob", "_name")                                            \
  X(BLOB_SIZE, "CodeBlob", "_size")                                            \
  X(BLOB_CODE, "CodeBlob", "_code_begin")                                      \
  X(BLOB_CODE_OFFSET, "CodeBlob", "_code_offset")                              \
  X(BLOB_FRAME_WORDS, "CodeBlob", "_frame_size")                               \
  X(BLOB_FRAME_COMPLETE, "CodeBlob", "_frame_complete_offset")                 \
  X(BLOB_MUTABLE_DATA, "CodeBlob", "_mutable_data")                            \
  X(BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size")                      \
  X(COMPILED_METHOD, "nmethod CompiledMethod", "_method")                      \
  X(COMPILED_ID, "nmethod", "_compile_id")                                     \
  X(COMPILED_STUBS, "nmethod", "_stub_offset")                                 \
  X(COMPILED_SAVED_PC, "nmethod", "_orig_pc_offset")                           \
  X(COMPILED_DATA, "nmethod", "_immutable_data")                               \
  X(COMPILED_POINTS, "nmethod", "_scopes_pcs_offset")                          \
  X(COMPILED_DEPENDENCIES, "nmethod", "_dependencies_offset")                  \
  X(COMPILED_SCOPES, "CompiledMethod", "_scopes_data_begin")                   \
  X(COMPILED_SCOPES_OFFSET, "nmethod", "_scopes_data_offset")                  \
  X(COMPILED_METADATA, "nmethod", "_metadata_offset")                          \
  X(POINT_OFFSET, "PcDesc", "_pc_offset")                                      \
  X(POINT_SCOPE, "PcDesc", "_scope_decode_offset")                             \
  X(METHOD_BODY, "Method", "_constMethod")                                     \
  X(BODY_POOL, "ConstMethod", "_constants")                                    \
  X(BODY_FLAGS, "ConstMethod", "_flags _flags._flags")                         \
  X(BODY_CODE_SIZE, "ConstMethod", "_code_size")                               \
  X(BODY_NAME, "ConstMethod", "_name_index")                                   \
  X(POOL_CLASS, "ConstantPool", "_pool_holder")                                \
  X(POOL_SOURCE, "ConstantPool", "_source_file_name_index")                    \
  X(CLASS_SOURCE, "InstanceKlass", "_source_file_name_index")                  \
  X(CLASS_POOL, "InstanceKlass", "_constants")                                 \
  X(CLASS_NAME, "Klass", "_name")                                              \
  X(SYMBOL_LENGTH, "Symbol", "_length")                                        \
  X(SYMBOL_TEXT, "Symbol", "_body")

#define JVM_FIELD_NAME(name, ...) JVM_##name,
enum jvm_field { JVM_FIELDS(JVM_FIELD_NAME) NR_JVM_FIELDS };

/* The structures whose sizes we need. */
enum jvm_type {
  JVM_BLOCK,
  JVM_BODY,
  JVM_FLAG,
  JVM_POINT,
  JVM_POOL,
  NR_JVM_TYPES
};

struct jvm {
  unsigned version; /* such as 17; or 0 for one that we do not know */
  struct {
    uint64_t place; /* its offset, or the address of a static one */
    uint8_t size;   /* 0 if this version lacks it */
  } fields[NR_JVM_FIELDS];
  uint64_t sizes[NR_JVM_TYPES];

  struct code_heap {
    uint64_t start, end, map;
    unsigned shift;
  } heaps[JVM_MAX_HEAPS];
  size_t nr_heaps;
  uint64_t call_stub; /* where a call from C to Java returns to */

  /* How often compiled code says which inlined method it belongs to. */
  bool marks_all_code, marks_loops;
};

/* The addresses of libjvm.so's symbols with these names, in the process. */
#define JVM_SYMBOLS 12
extern const char *const jvm_symbol_names[JVM_SYMBOLS];

/* Returns false if the JVM cannot be read, or has not started yet. */
bool jvm_load(const struct process_memory *memory,
              const uint64_t symbols[JVM_SYMBOLS], struct jvm *ret);

/* A JVM with its memory. */
struct jvm_view {
  const struct jvm *jvm;
  const struct process_memory *memory;
};

/* A field of an object, or of 0 if it is static. 0 if it cannot be read. */
static inline uint64_t jvm_get(const struct jvm_view *view, uint64_t object,
                               enum jvm_field field) {
  return memory_number(view->memory, object + view->jvm->fields[field].place,
                       view->jvm->fields[field].size);
}

static inline bool jvm_has(const struct jvm_view *view, enum jvm_field field) {
  return view->jvm->fields[field].size;
}

/* A piece of generated code. */
struct jvm_blob {
  enum { BLOB_STUB, BLOB_INTERPRETER, BLOB_COMPILED } kind;
  uint64_t address, code, end;
  char name[48];
};

/* Returns false if the address is in none. */
bool jvm_find_blob(const struct jvm_view *view, uint64_t address,
                   struct jvm_blob *ret);

#endif
