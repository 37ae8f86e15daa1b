// SPDX-License-Identifier: MIT
/* Opening a stranger's ELF file with libelf, and finding its sections. */
#ifndef CGPERF_STACKS_SECTIONS_H
#define CGPERF_STACKS_SECTIONS_H

#include <gelf.h>

#define BUILD_ID_SIZE 129

/* Borrows the descriptor. NULL if it is not ELF, or would cost too much. */
Elf *elf_open(int fd);

/* "" for a section that has no bytes in the file. */
const char *elf_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *ret);
Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *ret);

/* In hex, or "". */
void elf_build_id(Elf *elf, char ret[BUILD_ID_SIZE]);

#endif
