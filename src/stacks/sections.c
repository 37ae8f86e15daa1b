// SPDX-License-Identifier: MIT
#include "stacks/sections.h"

#include "base/text.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_SECTIONS 1024
#define MAX_SMALL_SECTION 65536 /* notes, and the names of sections */
#define MAX_TABLE_BYTES ((uint64_t)64 << 20) /* of symbols or relocations */
#define RELOCATIONS_AT_ONCE 1024

/* Whether the parts that libelf reads unasked are as small as real ones. */
static bool is_modest(Elf *elf) {
  size_t names;

  if (elf_getshdrstrndx(elf, &names) < 0)
    return false;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
    GElf_Shdr header;

    if (!gelf_getshdr(section, &header) ||
        (elf_ndxscn(section) == names && (header.sh_size > MAX_SMALL_SECTION ||
                                          header.sh_flags & SHF_COMPRESSED)))
      return false;
  }
  return true;
}

union any_header {
  Elf32_Ehdr narrow;
  Elf64_Ehdr wide;
};

/* libelf allocates for each section at once, and 0 can stand for millions. */
static bool may_be_opened(const union any_header *header) {
  bool wide = header->wide.e_ident[EI_CLASS] == ELFCLASS64;
  size_t sections = wide ? header->wide.e_shnum : header->narrow.e_shnum;
  size_t segments = wide ? header->wide.e_phnum : header->narrow.e_phnum;

  elf_version(EV_CURRENT);
  return memcmp(header->wide.e_ident, ELFMAG, SELFMAG) == 0 &&
         sections <= MAX_SECTIONS && segments <= MAX_SECTIONS &&
         (sections || !(wide ? header->wide.e_shoff : header->narrow.e_shoff));
}

static Elf *keep_if_modest(Elf *elf) {
  if (elf && is_modest(elf))
    return elf;
  elf_end(elf);
  return NULL;
}

Elf *elf_open(int fd) {
  union any_header header;

  return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
                 may_be_opened(&header)
             ? keep_if_modest(elf_begin(fd, ELF_C_READ, NULL))
             : NULL;
}

Elf *elf_open_memory(char *bytes, size_t size) {
  return size >= sizeof(union any_header) && may_be_opened((void *)bytes)
             ? keep_if_modest(elf_memory(bytes, size))
             : NULL;
}

const char *elf_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *ret) {
  const char *name = NULL;
  size_t names;

  if (gelf_getshdr(section, ret) && ret->sh_type != SHT_NOBITS &&
      elf_getshdrstrndx(elf, &names) == 0)
    name = elf_strptr(elf, names, ret->sh_name);
  return name ? name : "";
}

Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *ret) {
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
    if (strcmp(elf_section_name(elf, section, ret), name) == 0)
      return section;
  return NULL;
}

void build_id_format(const uint8_t *bytes, size_t size,
                     char ret[BUILD_ID_SIZE]) {
  *ret = '\0';
  for (size_t i = 0; i < MIN(size, BUILD_ID_SIZE / 2); i++)
    text_append(ret, BUILD_ID_SIZE, "%02x", bytes[i]);
}

void elf_build_id(Elf *elf, char ret[BUILD_ID_SIZE]) {
  GElf_Shdr header;
  GElf_Nhdr note;
  size_t name, bits;

  *ret = '\0';
  Elf_Scn *section = elf_section(elf, ".note.gnu.build-id", &header);
  Elf_Data *data = section && header.sh_size <= MAX_SMALL_SECTION
                       ? elf_getdata(section, NULL)
                       : NULL;
  if (!data || !gelf_getnote(data, 0, &note, &name, &bits) ||
      note.n_type != NT_GNU_BUILD_ID)
    return;
  build_id_format((const uint8_t *)data->d_buf + bits, note.n_descsz, ret);
}

size_t elf_read(Elf *elf, int fd, uint64_t address, void *buffer, size_t size) {
  GElf_Phdr segment;

  for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
    uint64_t skipped = address - segment.p_vaddr;

    if (segment.p_type == PT_LOAD && skipped < segment.p_filesz) {
      ssize_t count = pread(fd, buffer, MIN(size, segment.p_filesz - skipped),
                            (off_t)(segment.p_offset + skipped));

      return (size_t)MAX(count, 0);
    }
  }
  return 0;
}

size_t elf_file_read(void *data, uint64_t address, void *buffer, size_t size) {
  const struct elf_file *file = data;

  return elf_read(file->elf, file->fd, address, buffer, size);
}

void elf_visit_relocations(Elf *elf, int fd, relocation_visitor *visit,
                           void *data) {
  Elf64_Rela chunk[RELOCATIONS_AT_ONCE];
  uint64_t budget = MAX_TABLE_BYTES / sizeof(chunk);

  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
    GElf_Shdr header;

    if (gelf_getclass(elf) != ELFCLASS64 || !gelf_getshdr(section, &header) ||
        header.sh_type != SHT_RELA || !(header.sh_flags & SHF_ALLOC))
      continue;
    for (uint64_t done = 0; done < header.sh_size && budget;
         done += sizeof(chunk), budget--) {
      ssize_t size = pread(fd, chunk, MIN(sizeof(chunk), header.sh_size - done),
                           (off_t)(header.sh_offset + done));

      for (ssize_t i = 0; i < size / (ssize_t)sizeof(*chunk); i++)
        visit(data, &chunk[i]);
    }
  }
}

bool symbol_table_open(struct symbol_table *table, Elf *elf, const char *name) {
  GElf_Shdr header, names;
  Elf_Scn *section = elf ? elf_section(elf, name, &header) : NULL;

  *table = (struct symbol_table){.elf = elf};
  if (!section || !gelf_getshdr(elf_getscn(elf, header.sh_link), &names) ||
      MAX(header.sh_size, names.sh_size) > MAX_TABLE_BYTES ||
      names.sh_flags & SHF_COMPRESSED)
    return false;
  table->names = header.sh_link;
  table->symbols = elf_getdata(section, NULL);
  return table->symbols;
}

const char *symbol_table_get(const struct symbol_table *table, size_t index,
                             GElf_Sym *ret) {
  if (index > INT_MAX || !gelf_getsym(table->symbols, (int)index, ret))
    return NULL;

  const char *name = elf_strptr(table->elf, table->names, ret->st_name);
  return name ? name : "";
}

void elf_find_symbols(int fd, const char *table_name, const char *const *names,
                      size_t count, GElf_Sym *ret) {
  Elf *elf = elf_open(fd);
  struct symbol_table table;
  const char *name;
  GElf_Sym symbol;

  symbol_table_open(&table, elf, table_name);
  for (size_t at = 0; (name = symbol_table_get(&table, at, &symbol)); at++)
    for (size_t i = 0; i < count && symbol.st_shndx != SHN_UNDEF; i++)
      if (*name == *names[i] && strcmp(name, names[i]) == 0)
        ret[i] = symbol;
  elf_end(elf);
}
