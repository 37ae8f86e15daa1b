// SPDX-License-Identifier: MIT
/*
 * Names the stubs of the PLT, as "memcpy@plt". A stub jumps through a slot of
 * the GOT, and the slot's relocation says which function belongs there.
 */
#include "stacks/binary.h"

#include "base/text.h"
#include "stacks/search.h"

#include <string.h>
#include <sys/param.h>

#define MAX_STUBS 65536
#define MAX_IFUNCS 128 /* each takes a pass over the symbols */

struct stub {
  uint64_t slot; /* first, as they are sorted by it */
  uint64_t start;
  uint32_t size;
  uint32_t symbol;  /* in .dynsym, or 0 */
  uint64_t chooser; /* or else the function that chooses an IFUNC's version */
};

typedef ARRAY(struct stub) stubs_t;

/* "jmp *slot(%rip)", perhaps after endbr64 and with a prefix. */
static uint64_t slot_on_x86(const uint8_t *code, size_t size, uint64_t start) {
  size_t at = size >= 16 && memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
  int32_t distance;

  at += code[at] == 0xf2;
  if (code[at] != 0xff || code[at + 1] != 0x25)
    return 0;
  memcpy(&distance, code + at + 2, sizeof(distance));
  return start + at + 6 + (uint64_t)(int64_t)distance;
}

/* "adrp x16, page" and "ldr x17, [x16, offset]". */
static uint64_t slot_on_arm64(const uint8_t *code, uint64_t start) {
  uint32_t words[2];

  memcpy(words, code, sizeof(words));
  if ((words[0] & 0x9f00001f) != 0x90000010 ||
      (words[1] & 0xffc003ff) != 0xf9400211)
    return 0;

  uint64_t pages = (words[0] >> 5 & 0x7ffff) << 2 | (words[0] >> 29 & 3);
  pages = (pages ^ 0x100000) - 0x100000; /* it has a sign */
  return (start & ~UINT64_C(0xfff)) + (pages << 12) +
         8 * (uint64_t)(words[1] >> 10 & 0xfff);
}

/* Stubs have 8 or 16 bytes, and each reaches to the next. */
static void list_stubs(const struct binary *binary, int fd,
                       const struct segment *table, stubs_t *stubs) {
  size_t step = ARCH_IS_ARM64 ? 4 : 8;
  size_t size = MIN(table->size, (size_t)16 * MAX_STUBS), first = stubs->count;
  uint8_t *code = malloc(size + 1);

  size = code ? elf_read(binary->elf, fd, table->address, code, size) : 0;
  for (size_t at = 0; at + 8 <= size && stubs->count < MAX_STUBS; at += step) {
    uint64_t start = table->address + at;
    uint64_t slot = ARCH_IS_ARM64 ? slot_on_arm64(code + at, start)
                                  : slot_on_x86(code + at, size - at, start);
    struct stub *last =
        stubs->count > first ? &stubs->items[stubs->count - 1] : NULL;

    if (slot && last)
      last->size = (uint32_t)MIN(last->size, start - last->start);
    if (slot &&
        array_push(stubs, (struct stub){slot, start,
                                        .size = (uint32_t)MIN(16, size - at)}) <
            0)
      break;
  }
  free(code);
}

static void note_relocation(void *data, const Elf64_Rela *relocation) {
  stubs_t *stubs = data;
  size_t after = count_up_to(stubs->items, stubs->count, sizeof(struct stub),
                             relocation->r_offset);
  struct stub *stub = after ? &stubs->items[after - 1] : NULL;

  if (stub && stub->slot == relocation->r_offset) {
    stub->symbol = (uint32_t)ELF64_R_SYM(relocation->r_info);
    stub->chooser = stub->symbol ? 0 : (uint64_t)relocation->r_addend;
  }
}

/* Of an IFUNC's aliases, the shortest is the one that people know. */
static const char *name_of_ifunc(const struct symbol_table *table,
                                 uint64_t chooser) {
  const char *best = NULL, *name;
  GElf_Sym symbol;

  for (size_t i = 0; (name = symbol_table_get(table, i, &symbol)); i++)
    if (symbol.st_value == chooser &&
        GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC &&
        (!best || strlen(name) < strlen(best)))
      best = name;
  return best;
}

static void add_names(struct binary *binary, int fd, const stubs_t *stubs) {
  Elf *elf = elf_open(fd);
  struct symbol_table table;
  size_t ifuncs = 0;

  /* A static program has no .dynsym, and its stubs are all for IFUNCs. */
  if (!symbol_table_open(&table, elf, ".dynsym"))
    symbol_table_open(&table, elf, ".symtab");
  ARRAY_FOREACH (stub, stubs) {
    const char *name =
        stub->chooser && ifuncs++ < MAX_IFUNCS
            ? name_of_ifunc(&table, stub->chooser)
            : symbol_table_get(&table, stub->symbol, &(GElf_Sym){0});

    if (name && *name)
      binary_add_symbol(binary, stub->start, stub->size, name);
  }
  elf_end(elf);
}

void binary_load_stubs(struct binary *binary, int fd) {
  stubs_t stubs = {0};
  GElf_Shdr header;

  for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
    if (text_has_word(".plt .plt.sec .plt.got .iplt", " ",
                      elf_section_name(binary->elf, section, &header)))
      binary->incomplete |=
          array_push(&binary->stubs,
                     (struct segment){header.sh_addr, header.sh_offset,
                                      header.sh_size}) < 0;
  ARRAY_FOREACH (table, &binary->stubs)
    list_stubs(binary, fd, table, &stubs);
  if (stubs.count) {
    array_sort(&stubs, compare_starts);
    elf_visit_relocations(binary->elf, fd, note_relocation, &stubs);
    add_names(binary, fd, &stubs);
  }
  free(stubs.items);
}

bool binary_is_stub(const struct binary *binary, uint64_t address) {
  ARRAY_FOREACH (stubs, &binary->stubs)
    if (address - stubs->address < stubs->size)
      return true;
  return false;
}
