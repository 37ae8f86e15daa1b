// SPDX-License-Identifier: MIT
/*
 * What an ELF file says about its code. The file is read and never mapped, so
 * whoever truncates it cannot send us SIGBUS. Addresses are those in the file.
 */
#ifndef CGPERF_SAMPLER_BINARY_H
#define CGPERF_SAMPLER_BINARY_H

#include "base/array.h"
#include "sampler/demangle.h"
#include "sampler/golang.h"
#include "sampler/sections.h"

#include <elfutils/libdw.h>

#define BINARY_MAX_SEGMENTS 8

struct symbol {
  uint64_t start;
  uint32_t size;
  uint32_t name; /* in the string table, which stays in the file */
};

struct segment {
  uint64_t address, offset, size;
};

struct binary {
  char build_id[BUILD_ID_SIZE];                 /* in hex, or "" */
  struct segment segments[BINARY_MAX_SEGMENTS]; /* the executable ones */
  size_t nr_segments;
  uint64_t entry;
  struct go_table go;

  size_t bytes;    /* of memory */
  bool incomplete; /* something would have taken more than `room` */
  bool wants_root; /* it needs a debug file, and had no root to look in */

  /* The binary's own. */
  size_t room;
  Elf *elf, *debug_elf;
  int debug_fd;
  Dwarf_CFI *eh_frame;
  Dwarf *dwarf;
  bool has_bad_rules;
  const Elf_Data *index; /* .eh_frame_hdr */
  uint64_t index_address;
  ARRAY(struct symbol) symbols;
  int names_fd;
  uint64_t names_offset, names_size;
  ARRAY(struct segment) stubs;
};

/* Where a separate debug file may be. */
struct debug_search {
  const char *path;    /* of the binary */
  int root, host_root; /* folders, or -1 */
};

/*
 * Borrows the descriptor, and takes at most about `room` bytes of memory. What
 * cannot be read is left out. NULL if that is everything.
 */
struct binary *binary_load(int fd, const struct debug_search *search,
                           size_t room);
void binary_free(struct binary *binary);

/* The address of an offset in the file. */
bool binary_address(const struct binary *binary, uint64_t offset,
                    uint64_t *ret);

/* How to unwind from an address, for the caller to free(); or NULL. */
Dwarf_Frame *binary_rule(struct binary *binary, uint64_t address);

/* Where the function around an address with a rule begins, or the address. */
uint64_t binary_function_start(const struct binary *binary, uint64_t address);

/* Whether it is in the PLT, whose stubs have no frame. */
bool binary_is_stub(const struct binary *binary, uint64_t address);

/* symbols.c */

bool binary_symbol(const struct binary *binary, uint64_t address,
                   uint64_t *ret_start, char ret_name[SYMBOL_SIZE]);

/* What the files that make a binary share. */

void binary_load_symbols(struct binary *binary, int fd,
                         const struct debug_search *search);
bool binary_charge(struct binary *binary, uint64_t bytes);

#endif
