// SPDX-License-Identifier: MIT
/* Finds Go's tables among the sections of a binary. */
#include "stacks/binary.h"

#include <string.h>

struct loaded_section {
  Elf_Data *data;
  uint64_t address;
};

/* lld leaves a pointer at 0 in the file, and gives it only to the loader. */
static void relocate(void *data, const Elf64_Rela *relocation) {
  const struct loaded_section *section = data;
  uint64_t offset = relocation->r_offset - section->address;

  if (ELF64_R_TYPE(relocation->r_info) ==
          (ARCH_IS_ARM64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE) &&
      offset < section->data->d_size &&
      section->data->d_size - offset >= sizeof(relocation->r_addend))
    memcpy((char *)section->data->d_buf + offset, &relocation->r_addend,
           sizeof(relocation->r_addend));
}

static bool load(struct binary *binary, int fd, const char *name,
                 struct loaded_section *ret) {
  ret->data = binary_read_section(binary, name, &ret->address);
  if (ret->data)
    elf_visit_relocations(binary->elf, fd, relocate, ret);
  return ret->data;
}

/* Returns the table's address, or 0. */
static uint64_t find_table(struct binary *binary, int fd) {
  /* A C linker merges the second into the third. */
  static const char *const homes[] = {".gopclntab", ".data.rel.ro.gopclntab",
                                      ".data.rel.ro"};
  struct loaded_section home = {0};

  for (size_t i = 0; !home.data && i < COUNT_OF(homes); i++)
    load(binary, fd, homes[i], &home);
  for (size_t at = 0; home.data && at < home.data->d_size; at += 8)
    if (go_table_parse((const char *)home.data->d_buf + at,
                       home.data->d_size - at, &binary->go))
      return home.address + at;
  return 0;
}

/* The list has no size of its own, so this takes the rest of its section. */
static void load_inlined_calls(struct binary *binary) {
  struct go_table *go = &binary->go;
  GElf_Shdr header;

  for (Elf_Scn *section = NULL;
       !go->inlined && (section = elf_nextscn(binary->elf, section));) {
    if (!*elf_section_name(binary->elf, section, &header) ||
        !(header.sh_flags & SHF_ALLOC))
      continue;

    uint64_t skipped = go->inlined_address - header.sh_addr;
    const Elf_Data *data =
        skipped < header.sh_size &&
                binary_charge(binary, header.sh_size - skipped)
            ? elf_getdata_rawchunk(binary->elf,
                                   (int64_t)(header.sh_offset + skipped),
                                   header.sh_size - skipped, ELF_T_BYTE)
            : NULL;
    if (data) {
      go->inlined = data->d_buf;
      go->inlined_size = data->d_size;
    }
  }
}

void binary_load_go(struct binary *binary, int fd) {
  static const char *const module_homes[] = {".go.module", ".noptrdata"};
  struct loaded_section home;
  GElf_Shdr header;
  uint64_t table = elf_section(binary->elf, ".go.buildinfo", &header)
                       ? find_table(binary, fd)
                       : 0;

  for (size_t i = 0; table && i < COUNT_OF(module_homes); i++) {
    if (load(binary, fd, module_homes[i], &home) &&
        go_table_find_module(&binary->go, table, home.data->d_buf,
                             home.data->d_size)) {
      load_inlined_calls(binary);
      return;
    }
  }
}
