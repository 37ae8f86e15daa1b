// SPDX-License-Identifier: MIT
/* The input is the memory of a Python or a JVM, from the address 0 on. */
#include "fuzz.h"

#include "stacks/disassembly.h"
#include "stacks/java_methods.h"
#include "stacks/python_code.h"
#include "stacks/runtimes.h"
#include "stacks/walk.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define SEED_BYTES 8192

static struct memory_cache cache;
static char seed[SEED_BYTES];

static void put(uint64_t address, uint64_t word) {
  memcpy(seed + address, &word, sizeof(word));
}

static uint64_t put_text(uint64_t address, const char *text, size_t length) {
  memcpy(seed + address, text, length);
  return address;
}

static void write_seed(FILE *out) {
  fwrite(seed, 1, sizeof(seed), out);
}

static bool is_seed(const char *input, size_t size) {
  return size == sizeof(seed) && memcmp(input, seed, size) == 0;
}

static struct process_memory open_memory(const char *input, size_t size) {
  fake_bytes("mem", input, size);
  cache.batch++;
  cache.reads = 0;

  int fd = openat(fake.root, "mem", O_RDWR | O_CLOEXEC);
  HOLDS(fd >= 0 && ftruncate(fd, (off_t)roundup(size, MEMORY_BLOCK_SIZE)) == 0);
  return (struct process_memory){&cache, 1, fd};
}

static void check_line(const struct source_line *line) {
  HOLDS(strnlen(line->function, PLACE_NAME_SIZE) < PLACE_NAME_SIZE &&
        strnlen(line->file, PLACE_NAME_SIZE) < PLACE_NAME_SIZE);
}

/* Python */

enum { CODE = 256, CODE_TYPE = 1234, TEXT = 512, LINE_TABLE = 1024 };

static void write_python(FILE *out) {
  const struct python_version *version = python_version_find(11);

  put(CODE, 1);
  put(CODE + 8, CODE_TYPE);
  put(CODE + version->walk.first_line, 40);
  put(CODE + version->walk.names, TEXT);
  put(CODE + version->name, TEXT);
  put(CODE + version->line_table, LINE_TABLE);
  put(TEXT + 16, 4);
  put(TEXT + 32, 0x64); /* compact ASCII */
  put_text(TEXT + version->walk.ascii_text, "work", 4);
  put(LINE_TABLE + 16, 2);
  put_text(LINE_TABLE + 32, "\xe8\x04", 2); /* two lines on */
  write_seed(out);
}

static void python(char *input, size_t size) {
  struct process_memory memory = open_memory(input, size);

  for (unsigned minor = 9; minor <= 14; minor++) {
    const struct python_version *version = python_version_find(minor);
    uint64_t first = memory_number(&memory, CODE + version->walk.first_line, 4);
    struct source_line line;
    __u64 names[3] = {0};

    memory_copy(&memory, CODE + version->walk.names, names, sizeof(names));

    uint64_t length = memory_pointer(&memory, names[1] + PYTHON_OBJECT_LENGTH);
    uint64_t ending = memory_pointer(
        &memory, python_ending_of(&version->walk, names[1], length));
    struct python_frame frame = {
        .code = CODE,
        .instruction =
            (uint32_t)memory_number(&memory, 0, 4) + version->bytecode,
        .check = python_check(names, ending, (uint32_t)first) & 0xffffff};
    bool is_read = python_read_line(version, &memory, CODE_TYPE, &frame, &line);
    if (is_read)
      check_line(&line);
    if (minor == 11 && is_seed(input, size))
      HOLDS(is_read && strcmp(line.function, "work") == 0 && line.number == 42);
  }
  close(memory.fd);
}

/* HotSpot */

/*
 * The JVM's table may give any layout. Here each field has an offset of its
 * own, so that one object can be the heap, the blob, the method and the class
 * at once. A copy at the address 0 has the static fields.
 */
enum {
  SYMBOLS = 0x200,
  REGISTERS = 0x300,
  ENTRIES = 0x400,
  ENTRY_BYTES = 32,
  TEXTS = 0xb00,
  OBJECT = 0x1400,
  SEGMENT_MAP = OBJECT + 0x200,
  INSTRUCTIONS = OBJECT + 0x400,
  STACK = OBJECT + 0x800,
};

static void put_field(enum jvm_field field, uint64_t value) {
  put(UINT64_C(8) * field, value);
  put(OBJECT + UINT64_C(8) * field, value);
}

static uint64_t add_word(const char *words) {
  static uint64_t next = TEXTS;
  size_t length = strcspn(words, " ");

  next += length + 1;
  HOLDS(next < OBJECT);
  return put_text(next - length - 1, words, length);
}

static void write_jvm_table(void) {
#define NAMES(name, owners, names) {owners, names},
  static const char *const fields[][2] = {JVM_FIELDS(NAMES)};
  /* In the order of jvm_symbol_names. The type and "is static" share a 0. */
  static const uint64_t symbols[JVM_SYMBOLS] = {ENTRIES, ENTRY_BYTES, 0, 8,
                                                24,      24,          16};

  for (size_t i = 0; i < JVM_SYMBOLS; i++)
    put(SYMBOLS + 8 * i, symbols[i]);
  for (size_t i = 0; i < NR_JVM_FIELDS; i++) {
    put(ENTRIES + ENTRY_BYTES * i, add_word(fields[i][0]));
    put(ENTRIES + ENTRY_BYTES * i + 8, add_word(fields[i][1]));
    put(ENTRIES + ENTRY_BYTES * i + 16, i == JVM_HEAP_MEMORY ? 0
                                        : i == JVM_HEAP_MAP
                                            ? SEGMENT_MAP - OBJECT
                                            : 8 * i);
  }
  put(ENTRIES + ENTRY_BYTES * NR_JVM_FIELDS, SEED_BYTES - 1);
}

static void write_jvm(FILE *out) {
  static const enum jvm_field to_object[] = {
      JVM_HEAPS,       JVM_SPACE_START, JVM_COMPILED_METHOD,
      JVM_METHOD_BODY, JVM_BODY_POOL,   JVM_POOL_CLASS,
      JVM_CLASS_POOL,  JVM_CLASS_NAME,  JVM_COMPILED_DATA};

  write_jvm_table();
  for (size_t i = 0; i < COUNT_OF(to_object); i++)
    put_field(to_object[i], OBJECT);
  put_field(JVM_VERSION, 17);
  put_field(JVM_CALL_STUB, 1);
  put_field(JVM_ARRAY_LENGTH, 1);
  put_field(JVM_ARRAY_ITEMS, UINT64_C(8) * JVM_HEAPS);
  put_field(JVM_SPACE_END, STACK);
  put_field(JVM_HEAP_SHIFT, 12);
  put(SEGMENT_MAP + UINT64_C(8) * JVM_SPACE_START, SEGMENT_MAP);
  put_field(JVM_BLOCK_IS_USED, 1);
  put_field(JVM_BLOB_NAME, add_word("nmethod"));
  put_field(JVM_BLOB_SIZE, STACK - OBJECT);
  put_field(JVM_BLOB_CODE, INSTRUCTIONS);
  put_field(JVM_BLOB_FRAME_WORDS, 2);
  put_field(JVM_COMPILED_SCOPES_OFFSET, 2);
  put_field(JVM_BODY_NAME, JVM_POOL_CLASS);
  put_field(JVM_SYMBOL_LENGTH, 1);
  put_field(JVM_SYMBOL_TEXT, 'A');
  put_text(INSTRUCTIONS, "\x5d\xc3", 2); /* pop rbp; ret */
  put(REGISTERS + 8 * REGISTER_PC, INSTRUCTIONS);
  put(REGISTERS + 8 * REGISTER_SP, STACK);
  put(STACK + 8, INSTRUCTIONS + 1);
  write_seed(out);
}

/* Returns how many frames it has found. */
static size_t walk_through(struct runtime *runtime, const char *input,
                           size_t size) {
  static struct sites sites;
  static struct user_state user;
  struct channel out = {.fd = -1};
  struct walk walk = {
      .sites = &sites, .out = &out, .user = &user, .runtime = runtime};
  uint64_t registers[NR_REGISTERS] = {0};
  enum step step = STEP_CALLER;

  user.program = ++sites.stack_number;
  memory_copy(&runtime->memory, REGISTERS, registers, sizeof(registers));

  size_t sp = MIN(registers[REGISTER_SP], size);
  unwind_begin(&walk.unwinder, registers, input + sp, size - sp);
  while (step == STEP_CALLER && walk.depth < 16 &&
         hotspot_frames(&walk, &(struct code_range){0}, &step))
    continue;
  channel_close(&out);
  return walk.depth;
}

static void jvm(char *input, size_t size) {
  struct jvm loaded;
  struct runtime runtime = {.memory = open_memory(input, size), .jvm = &loaded};
  const struct jvm_view view = {&loaded, &runtime.memory};
  uint64_t symbols[JVM_SYMBOLS];
  struct source_lines lines;
  struct jvm_blob blob;

  for (size_t i = 0; i < JVM_SYMBOLS; i++)
    symbols[i] = SYMBOLS + 8 * i;
  lines.count = 0;
  jvm_load(&runtime.memory, symbols, &loaded);
  if (jvm_find_blob(&view, INSTRUCTIONS, &blob))
    java_compiled_lines(&view, &blob, INSTRUCTIONS, false, &lines);
  for (size_t i = 0; i < lines.count; i++)
    check_line(&lines.items[i]);

  size_t depth = walk_through(&runtime, input, size);
  if (!ARCH_IS_ARM64 && is_seed(input, size))
    HOLDS(depth == 2 && strcmp(lines.items->function, "A.A") == 0);
  close(runtime.memory.fd);
}

/* Machine code */

static size_t read_code(void *data, uint64_t address, void *buffer,
                        size_t size) {
  return memory_copy(data, address, buffer, size);
}

static void count_exit(void *data, uint64_t target) {
  (void)target;
  ++*(size_t *)data;
}

static void instructions(char *input, size_t size) {
  struct process_memory memory = open_memory(input, size);
  struct code code = {read_code, &memory, 0, size};
  struct frame_shape shape;
  size_t exits = 0;

  if (code_frame_shape(&code, 0, size % 2, &shape))
    HOLDS(shape.return_slot >= 0 && shape.fp_slot < shape.return_slot);
  code_sets_frame_pointer(&code);
  code_cheap_probe(&code, 3, true);
  code_visit_exits(&code, count_exit, &exits);
  HOLDS(exits <= size);
  close(memory.fd);
}

const struct fuzzer runtime_fuzzers[] = {
    {"python", python, .write_seed = write_python},
    {"jvm", jvm, .write_seed = write_jvm},
    {"instructions", instructions,
     .seed = "\x55\x48\x89\xe5\x48\x83\xec\x10\x75\x01\x90\xc9\xc3"},
    {0},
};
