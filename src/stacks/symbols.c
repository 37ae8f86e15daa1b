// SPDX-License-Identifier: MIT
/* A binary's table of symbols, and looking an address up in it. */
#include "stacks/binary.h"

#include "base/text.h"
#include "stacks/files.h"
#include "stacks/search.h"

#include <lzma.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_ALIASES 16
#define SYMBOLS_AT_ONCE 1024
#define MAX_MINI_DEBUG_BYTES ((size_t)32 << 20)
#define MAX_XZ_MEMORY ((uint64_t)72 << 20) /* what "xz -9" needs */

/* In `name`: the rest is an offset into `own_names`, and not into the file. */
#define IN_MEMORY (UINT32_C(1) << 31)

/*
 * A symbol without a size reaches to the next one. In .dynsym the functions
 * in between may have been stripped, so there it gets only a short
 * function's size.
 */
#define SIZELESS_IN_SYMTAB 65536
#define SIZELESS_IN_DYNSYM 256

static Elf64_Sym symbol_at(const char *bytes, bool wide) {
  Elf64_Sym symbol;
  Elf32_Sym narrow;

  if (wide)
    return *(Elf64_Sym *)memcpy(&symbol, bytes, sizeof(symbol));
  memcpy(&narrow, bytes, sizeof(narrow));
  return (Elf64_Sym){.st_name = narrow.st_name,
                     .st_info = narrow.st_info,
                     .st_shndx = narrow.st_shndx,
                     .st_value = narrow.st_value,
                     .st_size = narrow.st_size};
}

/* Assembly often gives no size. A local label without a type is no function. */
static bool is_code(const Elf64_Sym *symbol) {
  int type = ELF64_ST_TYPE(symbol->st_info);
  bool is_label =
      !symbol->st_size && ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;

  return (type == STT_FUNC || type == STT_GNU_IFUNC ||
          (type == STT_NOTYPE && !is_label)) &&
         symbol->st_shndx != SHN_UNDEF && symbol->st_name &&
         symbol->st_name < IN_MEMORY && symbol->st_size <= UINT32_MAX;
}

void binary_add_symbol(struct binary *binary, uint64_t start, uint32_t size,
                       const char *name) {
  size_t bytes = strlen(name) + 1, offset = binary->own_names.count;

  if (!binary_charge(binary, 2 * (bytes + sizeof(struct symbol))) ||
      array_reserve(&binary->own_names, bytes) < 0 ||
      array_push(&binary->symbols,
                 (struct symbol){start, size, (uint32_t)offset | IN_MEMORY}) <
          0)
    return;
  memcpy(binary->own_names.items + offset, name, bytes);
  binary->own_names.count += bytes;
}

/* In pieces, since libelf would keep the whole table. */
static void read_symbols(struct binary *binary, int fd, const GElf_Shdr *table,
                         bool wide) {
  size_t size = wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
  char chunk[SYMBOLS_AT_ONCE * sizeof(Elf64_Sym)];
  uint64_t count = table->sh_size / size,
           room = (binary->room - binary->bytes) / sizeof(struct symbol);

  /* Half, because sorting needs as much again, and others need some too. */
  binary->incomplete |= count > room / 2;
  count = MIN(count, room / 2);
  for (uint64_t done = 0; done < count; done += SYMBOLS_AT_ONCE) {
    ssize_t n = pread(fd, chunk, MIN(count - done, SYMBOLS_AT_ONCE) * size,
                      (off_t)(table->sh_offset + done * size));
    if (n <= 0 || array_reserve(&binary->symbols, SYMBOLS_AT_ONCE) < 0)
      break;
    for (size_t at = 0; at + size <= (size_t)n; at += size) {
      Elf64_Sym symbol = symbol_at(chunk + at, wide);

      if (is_code(&symbol))
        binary->symbols.items[binary->symbols.count++] = (struct symbol){
            symbol.st_value, (uint32_t)symbol.st_size, symbol.st_name};
    }
  }
  binary_charge(binary, binary->symbols.count * sizeof(struct symbol));
}

static bool load_table(struct binary *binary, Elf *elf, int fd,
                       const char *name) {
  GElf_Shdr table, names;

  if (!elf || !elf_section(elf, name, &table) ||
      !gelf_getshdr(elf_getscn(elf, table.sh_link), &names))
    return false;

  binary->names_offset = names.sh_offset;
  binary->names_size = names.sh_size;
  binary->sizeless_reach =
      table.sh_type == SHT_DYNSYM ? SIZELESS_IN_DYNSYM : SIZELESS_IN_SYMTAB;
  read_symbols(binary, fd, &table, gelf_getclass(elf) == ELFCLASS64);
  return binary->symbols.count > 0;
}

static void add_symbols_of(struct binary *binary, Elf *elf) {
  struct symbol_table table;
  const char *name;
  GElf_Sym symbol;

  symbol_table_open(&table, elf, ".symtab");
  for (size_t i = 0; (name = symbol_table_get(&table, i, &symbol)); i++)
    if (*name && is_code(&symbol))
      binary_add_symbol(binary, symbol.st_value, (uint32_t)symbol.st_size,
                        name);
}

/* Fedora and RHEL keep the symbols that .dynsym lacks in a packed ELF file. */
static void load_mini_debug_info(struct binary *binary) {
  GElf_Shdr header;
  Elf_Scn *section = elf_section(binary->elf, ".gnu_debugdata", &header);
  const Elf_Data *packed = section && binary_charge(binary, header.sh_size)
                               ? elf_rawdata(section, NULL)
                               : NULL;
  char *bytes = packed && packed->d_buf ? malloc(MAX_MINI_DEBUG_BYTES) : NULL;
  size_t taken = 0, size = 0;

  if (bytes && lzma_stream_buffer_decode(&(uint64_t){MAX_XZ_MEMORY}, 0, NULL,
                                         packed->d_buf, &taken, packed->d_size,
                                         (uint8_t *)bytes, &size,
                                         MAX_MINI_DEBUG_BYTES) == LZMA_OK) {
    Elf *elf = elf_open_memory(bytes, size);

    add_symbols_of(binary, elf);
    elf_end(elf);
  }
  free(bytes);
}

void binary_load_symbols(struct binary *binary, int fd, int debug_fd) {
  bool has_own = load_table(binary, binary->elf, fd, ".symtab");
  bool has_others =
      !has_own && load_table(binary, binary->debug_elf, debug_fd, ".symtab");
  struct stat about;

  if (fstat(has_others ? debug_fd : fd, &about) == 0)
    binary->names_version = file_version_of(&about);
  if (!has_others) {
    free(binary->names_path);
    binary->names_path = NULL;
  }
  if (!has_own && !has_others) {
    load_table(binary, binary->elf, fd, ".dynsym");
    load_mini_debug_info(binary);
  }
  binary_load_stubs(binary, fd);
  array_sort(&binary->symbols, compare_starts);
}

/* Looking up */

static bool read_name(const struct binary *binary, int fd,
                      const struct symbol *symbol, char ret[SYMBOL_SIZE]) {
  if (symbol->name & IN_MEMORY)
    return text_format(ret, SYMBOL_SIZE, "%s",
                       binary->own_names.items + (symbol->name & ~IN_MEMORY));

  ssize_t n = symbol->name < binary->names_size
                  ? pread(fd, ret, SYMBOL_SIZE - 1,
                          (off_t)(binary->names_offset + symbol->name))
                  : 0;

  if (n <= 0 || (n < SYMBOL_SIZE - 1 && !memchr(ret, '\0', (size_t)n)))
    return false;
  ret[n] = '\0';
  ret[strcspn(ret, "@")] = '\0'; /* the version */
  return *ret;
}

/* Of "write", "__write" and "__GI___libc_write", people know the first. */
static bool is_plainer(const char *a, const char *b) {
  int order = ORDER(strspn(a, "_"), strspn(b, "_"));

  if (order == 0)
    order = ORDER(strlen(a), strlen(b));
  return (order ? order : strcmp(a, b)) < 0;
}

/* The unwinding rules show where another function begins, if it has any. */
static bool reaches(const struct binary *binary, const struct symbol *symbol,
                    uint64_t address) {
  uint64_t start;

  return address - symbol->start < binary->sizeless_reach &&
         !binary_is_stub(binary, address) &&
         !(binary_function_start(binary, address, &start) &&
           start > symbol->start);
}

static bool find_symbol(const struct binary *binary, int names_fd,
                        uint64_t address, bool is_sizeless,
                        struct found_symbol *ret) {
  const struct symbol *symbols = binary->symbols.items;
  size_t after =
      count_up_to(symbols, binary->symbols.count, sizeof(*symbols), address);
  bool found = false;

  /* Those just before may be aliases, or labels inside the one that we want. */
  for (size_t i = after; i > 0 && after - i < MAX_ALIASES; i--) {
    const struct symbol *symbol = &symbols[i - 1];
    char name[SYMBOL_SIZE];

    if ((found && symbol->start != ret->start) ||
        (is_sizeless && symbol->start != symbols[after - 1].start))
      break;
    if (is_sizeless && symbol->size)
      return false;
    if ((is_sizeless ? reaches(binary, symbol, address)
                     : address - symbol->start < symbol->size) &&
        read_name(binary, names_fd, symbol, name) &&
        (!found || is_plainer(name, ret->name))) {
      memcpy(ret->name, name, strlen(name) + 1);
      ret->start = symbol->start;
      ret->end = symbol->size ? symbol->start + symbol->size : 0;
      found = true;
    }
  }
  return found;
}

bool binary_symbol(const struct binary *binary, int names_fd, uint64_t address,
                   struct found_symbol *ret) {
  return find_symbol(binary, names_fd, address, false, ret) ||
         find_symbol(binary, names_fd, address, true, ret);
}
