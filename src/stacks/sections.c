// SPDX-License-Identifier: MIT
#include "stacks/sections.h"

#include "base/text.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_SECTIONS 1024
#define MAX_SMALL_SECTION 65536 /* notes, and the names of sections */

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

Elf *elf_open(int fd) {
  union {
    Elf32_Ehdr narrow;
    Elf64_Ehdr wide;
  } header;

  if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
      memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
    return NULL;

  /* libelf allocates for each section at once, and 0 can stand for millions. */
  bool wide = header.wide.e_ident[EI_CLASS] == ELFCLASS64;
  size_t sections = wide ? header.wide.e_shnum : header.narrow.e_shnum;
  size_t segments = wide ? header.wide.e_phnum : header.narrow.e_phnum;
  if (sections > MAX_SECTIONS || segments > MAX_SECTIONS ||
      (!sections && (wide ? header.wide.e_shoff : header.narrow.e_shoff)))
    return NULL;

  elf_version(EV_CURRENT);
  Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
  if (elf && !is_modest(elf)) {
    elf_end(elf);
    return NULL;
  }
  return elf;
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
  for (size_t i = 0; i < MIN(note.n_descsz, BUILD_ID_SIZE / 2); i++)
    text_append(ret, BUILD_ID_SIZE, "%02x",
                ((const uint8_t *)data->d_buf)[bits + i]);
}
