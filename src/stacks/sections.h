// SPDX-License-Identifier: MIT
/* Opens an untrusted ELF file with libelf, and finds its sections. */
#ifndef CGPERF_STACKS_SECTIONS_H
#define CGPERF_STACKS_SECTIONS_H

#include <gelf.h>
#include <stdbool.h>

#define BUILD_ID_SIZE 129

/* Borrows the descriptor. NULL if it is not ELF, or would cost too much. */
Elf *elf_open(int fd);

/* The same for bytes from malloc(), which it borrows. */
Elf *elf_open_memory(char *bytes, size_t size);

/* "" for a section that has no bytes in the file. */
const char *elf_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *ret);
Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *ret);

/* In hex, or "". */
void elf_build_id(Elf *elf, char ret[BUILD_ID_SIZE]);
void build_id_format(const uint8_t *bytes, size_t size,
                     char ret[BUILD_ID_SIZE]);

/* Reads the file's bytes at an address, and returns how many it could read. */
size_t elf_read(Elf *elf, int fd, uint64_t address, void *buffer, size_t size);

/* An ELF file with its descriptor. Both are borrowed. */
struct elf_file {
  Elf *elf;
  int fd;
};

/* elf_read() as the `read` of a `struct code`, with an elf_file as `data`. */
size_t elf_file_read(void *data, uint64_t address, void *buffer, size_t size);

/* Visits what the dynamic loader would write into a 64-bit file's memory. */
typedef void relocation_visitor(void *data, const Elf64_Rela *relocation);
void elf_visit_relocations(Elf *elf, int fd, relocation_visitor *visit,
                           void *data);

/*
 * libelf keeps a table in memory until elf_end(), so open it through an Elf
 * handle of its own.
 */
struct symbol_table {
  Elf *elf;
  Elf_Data *symbols;
  size_t names;
};

/* `elf` may be NULL. A table that is missing or too large is left empty. */
bool symbol_table_open(struct symbol_table *table, Elf *elf, const char *name);

/* Returns a symbol's name, or NULL past the end of the table. */
const char *symbol_table_get(const struct symbol_table *table, size_t index,
                             GElf_Sym *ret);

/* Sets ret[N] if the file defines names[N] in a table such as ".dynsym". */
void elf_find_symbols(int fd, const char *table_name, const char *const *names,
                      size_t count, GElf_Sym *ret);

#endif
