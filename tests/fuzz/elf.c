// SPDX-License-Identifier: MIT
/* A workload's binary and its debug file, which follows it in the input. */
#include "fuzz.h"

#include "base/embed.h"
#include "base/fd.h"
#include "sampler/image.h"
#include "sampler/unwind.h"

#include <string.h>
#include <unistd.h>

/* src/sampler/Makemodule.am makes the seed, with this link and build id. */
#define BINARY "lib/specimen.so"
#define BY_LINK "lib/specimen.debug"
#define BY_BUILD_ID "usr/lib/debug/.build-id/01/23abcd.debug"

#define ROOM ((size_t)1 << 20)
#define BYTES_LOOKED_AT 48 /* from the start of each symbol and segment */

EMBED(specimen, "tests/fuzz/specimen.seed");

/* All that the tracer asks about an address. True if it is in local(). */
static bool look_at(struct binary *binary, uint64_t address) {
  static const char stack[256];
  struct go_function function;
  struct unwinder unwinder;
  char name[SYMBOL_SIZE];
  uint64_t start;

  go_table_find(&binary->go, address, &function);
  binary_is_stub(binary, address);
  HOLDS(binary_function_start(binary, address) <= address);

  Dwarf_Frame *rule = binary_rule(binary, address);
  unwind_begin(&unwinder, (uint64_t[NR_REGISTERS]){0}, stack, sizeof(stack));
  if (rule)
    unwind_by_rule(&unwinder, rule);
  free(rule);

  if (!binary_symbol(binary, address, &start, name))
    return false;
  HOLDS(start <= address && *name && strlen(name) < SYMBOL_SIZE);
  return strcmp(name, "local") == 0;
}

/* Whether it found the function that only the seed's debug file names. */
static bool explore(struct binary *binary) {
  bool found = false;

  HOLDS(binary->bytes <= ROOM && strlen(binary->build_id) < BUILD_ID_SIZE);
  for (uint64_t at = 0, address; at < BYTES_LOOKED_AT; at += 16) {
    for (size_t i = 0; i < binary->nr_segments; i++)
      if (binary_address(binary, binary->segments[i].offset + at, &address))
        look_at(binary, address);
    for (size_t i = 0; i < MIN(binary->symbols.count, 4); i++)
      found |= look_at(binary, binary->symbols.items[i].start + at);
  }
  return found;
}

static bool load(void) {
  struct images images = {.host = &fake, .max_bytes = ROOM};
  struct root root = {.dir = fake.root, .users = 1};
  size_t fds = fd_count();
  struct stat about;

  HOLDS(fstatat(fake.root, BINARY, &about, 0) == 0);
  struct image *image = images_get(&images, 1, &root,
                                   &(struct area){.device = about.st_dev,
                                                  .inode = about.st_ino,
                                                  .path = "/" BINARY});
  HOLDS(image && image->fd >= 0);

  struct binary *binary = image_binary(&images, image);
  bool found = binary && explore(binary);
  image_release(image);
  images_done(&images);
  HOLDS(images.bytes == 0 && root.users == 1 && fd_count() == fds);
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
