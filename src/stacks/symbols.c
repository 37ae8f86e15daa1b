// SPDX-License-Identifier: MIT
/* A binary's symbols: its own, or those of its separate debug file. */
#include "stacks/binary.h"

#include "base/text.h"
#include "stacks/files.h"
#include "stacks/search.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#define MAX_ALIASES 16
#define MAX_CHECKSUMMED ((off_t)128 << 20)

#define SYMBOLS_AT_ONCE 1024

static int by_start(const void *left, const void *right) {
  const struct symbol *a = left, *b = right;

  return ORDER(a->start, b->start);
}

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

/* A symbol without a size would lend its name to whatever follows it. */
static bool is_code(const Elf64_Sym *symbol) {
  int type = ELF64_ST_TYPE(symbol->st_info);

  return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
         symbol->st_shndx != SHN_UNDEF && symbol->st_name && symbol->st_size &&
         symbol->st_size <= UINT32_MAX;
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
  array_sort(&binary->symbols, by_start);
}

static bool load_table(struct binary *binary, Elf *elf, int fd,
                       const char *name) {
  GElf_Shdr table, names;

  if (!elf || !elf_section(elf, name, &table) ||
      !gelf_getshdr(elf_getscn(elf, table.sh_link), &names))
    return false;

  binary->names_offset = names.sh_offset;
  binary->names_size = names.sh_size;
  read_symbols(binary, fd, &table, gelf_getclass(elf) == ELFCLASS64);
  return binary->symbols.count > 0;
}

static bool has_checksum(int fd, GElf_Word wanted) {
  unsigned char chunk[65536];
  uLong sum = 0;
  off_t at = 0;

  if (lseek(fd, 0, SEEK_END) > MAX_CHECKSUMMED)
    return false;
  for (ssize_t n;
       at < MAX_CHECKSUMMED && (n = pread(fd, chunk, sizeof(chunk), at)) > 0;
       at += n)
    sum = crc32(sum, chunk, (uInt)n);
  return sum == wanted;
}

/* Returns the file at a path in either root, if it is of this very build. */
static int try_debug_file(struct binary *binary,
                          const struct debug_search *search, const char *path,
                          GElf_Word checksum) {
  int places = text_after(path, DEBUG_FOLDER "/") ? 2 : 1;

  for (int on_host = 0; on_host < places; on_host++) {
    int fd = search->open(search->data, path, on_host);
    Elf *elf = fd < 0 ? NULL : elf_open(fd);
    char build_id[BUILD_ID_SIZE];

    if (elf) {
      elf_build_id(elf, build_id);
      if (strcmp(build_id, binary->build_id) == 0 &&
          (*build_id || has_checksum(fd, checksum)) &&
          (binary->names_path = strdup(path))) {
        binary->debug_elf = elf;
        binary->names_on_host = on_host;
        return fd;
      }
    }
    elf_end(elf);
    if (fd >= 0)
      close(fd);
  }
  return -ENOENT;
}

static int find_debug_file(struct binary *binary,
                           const struct debug_search *search) {
  /* Before and after the binary's folder. */
  static const char *const places[][2] = {
      {"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
  const char *slash = strrchr(search->path, '/'), *link = NULL;
  char path[PATH_MAX];
  GElf_Word checksum;
  GElf_Shdr header;
  int fd = -ENOENT;

  if (*binary->build_id &&
      text_format(path, sizeof(path), DEBUG_FOLDER "/.build-id/%.2s/%s.debug",
                  binary->build_id, binary->build_id + 2))
    fd = try_debug_file(binary, search, path, 0);
  if (fd < 0 && slash && elf_section(binary->elf, ".gnu_debuglink", &header) &&
      header.sh_size < PATH_MAX)
    link = dwelf_elf_gnu_debuglink(binary->elf, &checksum);
  for (size_t i = 0; fd < 0 && link && i < COUNT_OF(places); i++)
    if (text_format(path, sizeof(path), "%s%.*s%s/%s", places[i][0],
                    (int)(slash - search->path), search->path, places[i][1],
                    link) &&
        strcmp(path, search->path) != 0)
      fd = try_debug_file(binary, search, path, checksum);
  return fd;
}

static void note_version(struct binary *binary, int names_fd) {
  struct stat about;

  if (fstat(names_fd, &about) == 0)
    binary->names_version = file_version_of(&about);
}

int binary_load_symbols(struct binary *binary, int fd,
                        const struct debug_search *search) {
  struct hazard outer;
  int debug_fd = -ENOENT;

  note_version(binary, fd);
  if (load_table(binary, binary->elf, fd, ".symtab"))
    return -ENOENT;
  if (hazard_begin(search->hazard, &outer))
    debug_fd = find_debug_file(binary, search);

  bool found = load_table(binary, binary->debug_elf, debug_fd, ".symtab");
  if (found)
    note_version(binary, debug_fd);
  hazard_end(outer);
  binary->lacks_debug_file = debug_fd < 0;
  if (!found) {
    free(binary->names_path);
    binary->names_path = NULL;
    load_table(binary, binary->elf, fd, ".dynsym");
  }
  return debug_fd;
}

static bool read_name(const struct binary *binary, int fd,
                      const struct symbol *symbol, char ret[SYMBOL_SIZE]) {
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

bool binary_symbol(const struct binary *binary, int names_fd, uint64_t address,
                   uint64_t *ret_start, char ret_name[SYMBOL_SIZE]) {
  size_t after = count_up_to(binary->symbols.items, binary->symbols.count,
                             sizeof(struct symbol), address);
  bool found = false;

  /* Those just before may be aliases, or labels inside the one that we want. */
  for (size_t i = after; i > 0 && after - i < MAX_ALIASES; i--) {
    const struct symbol *symbol = &binary->symbols.items[i - 1];
    char name[SYMBOL_SIZE];

    if (found && symbol->start != *ret_start)
      break;
    if (address - symbol->start < symbol->size &&
        read_name(binary, names_fd, symbol, name) &&
        (!found || is_plainer(name, ret_name))) {
      memcpy(ret_name, name, strlen(name) + 1);
      *ret_start = symbol->start;
      found = true;
    }
  }
  return found;
}
