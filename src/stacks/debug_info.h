// SPDX-License-Identifier: MIT
/* A file's DWARF: lines, inlined functions, and the rules in .debug_frame. */
#ifndef CGPERF_STACKS_DEBUG_INFO_H
#define CGPERF_STACKS_DEBUG_INFO_H

#include "stacks/sections.h"
#include "stacks/source.h"

#include <elfutils/libdw.h>

struct debug_info;

/*
 * About how much memory the file's DWARF would take, with or without what gives
 * lines. It is 0 if the file has none.
 */
uint64_t debug_info_cost(Elf *elf, int fd, bool with_lines);

/* Reads it into memory. It borrows the handle. Returns NULL if it fails. */
struct debug_info *debug_info_load(Elf *elf, int fd, bool with_lines);
void debug_info_free(struct debug_info *info);

/*
 * dwz moves what the files of a package have in common to a shared file. The
 * first function gives its path and its build id, or NULL. The second takes
 * over its handle, and ignores a file of another build.
 */
const char *debug_info_shared_path(struct debug_info *info,
                                   char ret_build_id[BUILD_ID_SIZE]);
void debug_info_add_shared(struct debug_info *info, Elf *elf, int fd);

/* These two accept NULL. */
Dwarf_CFI *debug_info_rules(struct debug_info *info);

/* Adds the lines of an address, if it has any. Names may still be mangled. */
void debug_info_lines(struct debug_info *info, uint64_t address,
                      struct source_lines *ret);

#endif
