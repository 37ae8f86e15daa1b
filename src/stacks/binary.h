// SPDX-License-Identifier: MIT
/*
 * What an ELF file says about its code. The file is read and never mapped, so
 * whoever truncates it cannot send us SIGBUS. Addresses are those in the file.
 */
#ifndef CGPERF_STACKS_BINARY_H
#define CGPERF_STACKS_BINARY_H

#include "base/array.h"
#include "stacks/debug_info.h"
#include "stacks/demangle.h"
#include "stacks/golang.h"
#include "stacks/hazards.h"
#include "stacks/messages.h"
#include "stacks/sections.h"

#include <elfutils/libdw.h>

#define BINARY_MAX_SEGMENTS 8

struct symbol {
  uint64_t start;
  uint32_t size; /* or 0 */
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
  struct debug_info *debug_info; /* or NULL */
  Elf *elf;                      /* it can no longer read from the file */

  size_t bytes, dwarf_bytes; /* of memory: for tables, and for lines */
  bool incomplete;           /* a table would have taken more than `room` */
  bool lacks_room_for_lines;
  bool lacks_debug_file; /* it is stripped, and none was found */

  /* The names of its symbols stay in the file: its own, or its debug file. */
  char *names_path; /* of the debug file, or NULL */
  enum file_kind names_place;
  struct file_version names_version;

  /* The binary's own. */
  size_t room;
  Elf *debug_elf;
  uint64_t first_address; /* of the file's first byte */
  Dwarf_CFI *eh_frame;
  bool has_bad_rules;
  const Elf_Data *index; /* .eh_frame_hdr */
  uint64_t index_address;
  ARRAY(struct symbol) symbols;
  ARRAY(char) own_names; /* those that are not in the file as they stand */
  uint64_t names_offset, names_size, sizeless_reach;
  ARRAY(struct segment) stubs;
};

/* How to find a separate debug file, and what to take from DWARF. */
struct debug_search {
  const char *path; /* of the binary */
  /* Opens a path in one of the places for debug files, or returns -errno. */
  int (*open)(void *data, enum file_kind place, const char *path);
  void *data;
  struct hazard hazard;
  size_t dwarf_room; /* the memory that lines may take */
  bool skips_lines;
};

/*
 * Reads the file, and keeps no descriptor. Its tables take at most about `room`
 * bytes, and it leaves out what cannot be read. NULL if that is everything.
 */
struct binary *binary_load(int fd, const struct debug_search *search,
                           size_t room);
void binary_free(struct binary *binary);

/*
 * What a process adds to the file's addresses, going by one of its ranges.
 * Returns false if the file has no code in that range.
 */
bool binary_bias(const struct binary *binary, const struct code_range *range,
                 uint64_t *ret);

/* Where the file has the code of an address. Returns false if it has none. */
bool binary_offset(const struct binary *binary, uint64_t address,
                   uint64_t *ret);

/* How to unwind from an address, for the caller to free(); or NULL. */
Dwarf_Frame *binary_rule(struct binary *binary, uint64_t address);

/* The start of the last function with rules that begins up to an address. */
bool binary_function_start(const struct binary *binary, uint64_t address,
                           uint64_t *ret);

/* Whether it is in the PLT, whose stubs have no frame. */
bool binary_is_stub(const struct binary *binary, uint64_t address);

struct found_symbol {
  uint64_t start, end; /* the end is 0 if it has no size */
  char name[SYMBOL_SIZE];
};

/*
 * Finds the symbol around an address. `names_fd` is the file with the names:
 * see `names_path`.
 */
bool binary_symbol(const struct binary *binary, int names_fd, uint64_t address,
                   struct found_symbol *ret);

/* The steps of binary_load(), which have files of their own. */

/* Returns false if there is no room for so many more bytes of tables. */
bool binary_charge(struct binary *binary, uint64_t bytes);

/* Returns a descriptor to close, or a negative errno. */
int binary_find_debug_file(struct binary *binary,
                           const struct debug_search *search);
void binary_load_dwarf(struct binary *binary, const struct debug_search *search,
                       Elf *elf, int fd);
void binary_load_go(struct binary *binary, int fd);
void binary_load_symbols(struct binary *binary, int fd, int debug_fd);
void binary_load_stubs(struct binary *binary, int fd);

/* It copies the name. */
void binary_add_symbol(struct binary *binary, uint64_t start, uint32_t size,
                       const char *name);

/* The bytes of a section and their address, or NULL. */
Elf_Data *binary_read_section(struct binary *binary, const char *name,
                              uint64_t *ret_address);

#endif
