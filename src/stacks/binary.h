// SPDX-License-Identifier: MIT
/*
 * What an ELF file says about its code. The file is read and never mapped, so
 * whoever truncates it cannot send us SIGBUS. Addresses are those in the file.
 */
#ifndef CGPERF_STACKS_BINARY_H
#define CGPERF_STACKS_BINARY_H

#include "base/array.h"
#include "stacks/demangle.h"
#include "stacks/golang.h"
#include "stacks/hazards.h"
#include "stacks/messages.h"
#include "stacks/sections.h"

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

  size_t bytes;          /* of memory */
  bool incomplete;       /* something would have taken more than `room` */
  bool lacks_debug_file; /* it is stripped, and none was found */

  /* The names of its symbols stay in the file: its own, or its debug file. */
  char *names_path; /* of the debug file, or NULL */
  bool names_on_host;
  struct file_version names_version;

  /* The binary's own. */
  size_t room;
  Elf *elf, *debug_elf;

  Dwarf_CFI *eh_frame;
  Dwarf *dwarf;
  bool has_bad_rules;
  const Elf_Data *index; /* .eh_frame_hdr */
  uint64_t index_address;
  ARRAY(struct symbol) symbols;

  uint64_t names_offset, names_size;
  ARRAY(struct segment) stubs;
};

/* How to find a separate debug file. */
struct debug_search {
  const char *path; /* of the binary */
  /* Opens a path in the process's root or the host's, or returns -errno. */
  int (*open)(void *data, const char *path, bool on_host);
  void *data;
  struct hazard hazard;
};

/*
 * Reads the file, and keeps no descriptor. It takes at most about `room` bytes
 * of memory, and leaves out what cannot be read. NULL if that is everything.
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

/*
 * Finds the symbol around an address. `names_fd` is the file with the names:
 * see `names_path`.
 */
bool binary_symbol(const struct binary *binary, int names_fd, uint64_t address,
                   uint64_t *ret_start, char ret_name[SYMBOL_SIZE]);

/* For binary.c and symbols.c alone. */

/* Returns the debug file that it has found, to be closed, or a negative errno.
 */
int binary_load_symbols(struct binary *binary, int fd,
                        const struct debug_search *search);
bool binary_charge(struct binary *binary, uint64_t bytes);

#endif
