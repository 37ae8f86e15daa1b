// SPDX-License-Identifier: MIT
/* A workload's binary and its debug file, which follows it in the input. */
#include "fuzz.h"

#include "base/embed.h"

#include "stacks/binary.h"
#include "stacks/unwind.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* src/stacks/Makemodule.am makes the seed, with this link and build id. */
#define BINARY "lib/specimen.so"
#define BY_LINK "lib/specimen.debug"
#define BY_BUILD_ID "usr/lib/debug/.build-id/01/23abcd.debug"

#define ROOM ((size_t)1 << 20)
#define BYTES_LOOKED_AT 48 /* from the start of each symbol and segment */

EMBED(specimen, "tests/fuzz/specimen.seed");

/* All that the tracer asks about an address. True if it is in local(). */
static bool look_at(struct binary *binary, int names_fd, uint64_t address) {
  static const char stack[256];
  struct go_function function;
  struct unwinder unwinder;
  struct found_symbol symbol;
  struct source_lines lines;
  uint64_t start = 0;

  lines.count = 0;
  if (go_table_find(&binary->go, address, &function))
    go_table_lines(&binary->go, &function, address, &lines);
  debug_info_lines(binary->debug_info, address, &lines);
  binary_is_stub(binary, address);
  binary_function_start(binary, address, &start);
  HOLDS(start <= address);

  Dwarf_Frame *rule = binary_rule(binary, address);
  unwind_begin(&unwinder, (uint64_t[NR_REGISTERS]){0}, stack, sizeof(stack));
  if (rule)
    unwind_by_rule(&unwinder, rule);
  free(rule);

  if (!binary_symbol(binary, names_fd, address, &symbol))
    return false;
  HOLDS(symbol.start <= address && *symbol.name &&
        strlen(symbol.name) < SYMBOL_SIZE);
  return strcmp(symbol.name, "local") == 0 && lines.count == 1;
}

/* Whether it found the function that only the seed's debug file names. */
static bool explore(struct binary *binary, int names_fd) {
  bool found = false;

  HOLDS(binary->bytes <= ROOM && strlen(binary->build_id) < BUILD_ID_SIZE);
  for (uint64_t at = 0; at < BYTES_LOOKED_AT; at += 16) {
    for (size_t i = 0; i < binary->nr_segments; i++)
      look_at(binary, names_fd, binary->segments[i].address + at);
    for (size_t i = 0; i < MIN(binary->symbols.count, 6); i++)
      found |= look_at(binary, names_fd, binary->symbols.items[i].start + at);
  }
  return found;
}

static int open_debug_file(void *data, enum file_kind place, const char *path) {
  (void)data, (void)place;
  return openat(fake.root, path + 1, O_RDONLY | O_CLOEXEC);
}

static bool load(void) {
  struct debug_search search = {
      .path = "/" BINARY, .open = open_debug_file, .dwarf_room = ROOM};
  int fd = openat(fake.root, BINARY, O_RDONLY | O_CLOEXEC);

  HOLDS(fd >= 0);

  struct binary *binary = binary_load(fd, &search, ROOM);
  if (binary && binary->names_path) {
    close(fd);
    fd = open_debug_file(NULL, binary->names_place, binary->names_path);
  }

  bool found = binary && explore(binary, fd);
  binary_free(binary);
  close(fd);
  return found;
}

static void elf(char *input, size_t size) {
  static const char *const places[] = {BY_LINK, BY_BUILD_ID};
  const char *debug =
      size ? memmem(input + 1, size - 1, ELFMAG, SELFMAG) : NULL;
  size_t first = debug ? (size_t)(debug - input) : size;
  bool is_seed = size == (size_t)(specimen_end - specimen) &&
                 memcmp(input, specimen, size) == 0;

  fake_bytes(BINARY, input, first);
  for (size_t i = 0; i < COUNT_OF(places); i++) {
    fake_bytes(places[i], input + first, size - first);
    HOLDS(load() || !is_seed);
    unlinkat(fake.root, places[i], 0);
  }
}

static void write_specimen(FILE *out) {
  fwrite(specimen, 1, (size_t)(specimen_end - specimen), out);
}

const struct fuzzer elf_fuzzers[] = {
    {"elf", elf, .write_seed = write_specimen},
    {0},
};
