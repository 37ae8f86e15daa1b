// SPDX-License-Identifier: MIT
/* The frames of code that comes from an ELF file. */
#include "stacks/walk.h"

#include "stacks/disassembly.h"
#include "stacks/python.h"

#include <inttypes.h>
#include <string.h>

#define MAX_VDSO_INSTRUCTIONS 512 /* in one function */
#define ENTRY_BYTES 64 /* of code at an entry point, which may have no rule */

/* A site that is being filled in. */
struct inquiry {
  struct walk *walk;
  struct code_file *file;
  struct binary *binary; /* NULL if it says nothing about the address */
  uint64_t address;      /* in the binary, or else the offset in the file */
  bool is_go, has_symbol;
  struct go_function go;
  struct found_symbol symbol;
};

static int code_fd(const struct inquiry *inquiry) {
  return library_code_fd(inquiry->walk->library, inquiry->file);
}

/* Unwinding */

/* arm64's vDSO has no rules, and its busiest functions have no frame either. */
static enum way way_in_vdso(struct inquiry *inquiry, int names_fd) {
  uint64_t size = inquiry->address - inquiry->symbol.start;
  uint32_t code[MAX_VDSO_INSTRUCTIONS];
  struct found_symbol next;

  /* A handler returns to the very start of this, as if a call preceded it. */
  if (binary_symbol(inquiry->binary, names_fd, inquiry->address + 1, &next) &&
      strcmp(next.name, "__kernel_rt_sigreturn") == 0)
    return BY_SIGNAL;
  if (!inquiry->has_symbol || size > sizeof(code) ||
      elf_read(inquiry->binary->elf, code_fd(inquiry), inquiry->symbol.start,
               code, size) != size)
    return BY_FRAME_POINTER;
  for (size_t i = 0; i < size / sizeof(*code); i++)
    if ((code[i] & 0xfe407fff) == 0xa8007bfd ||
        (code[i] & 0xff8003ff) == 0xd10003ff)
      return BY_FRAME_POINTER; /* stp x29, x30, [sp...] or sub sp, sp */
  return BY_SIZE;
}

/*
 * In a function that has not set the frame pointer, that would lead past its
 * caller. So it is followed only where nothing speaks against it.
 */
static enum way way_without_rule(struct inquiry *inquiry, struct site *site) {
  bool follows_call = !inquiry->walk->unwinder.interrupted;

  if (ARCH_IS_ARM64)
    return follows_call ? BY_FRAME_POINTER : DEAD_END;

  struct elf_file file = {inquiry->binary->elf, code_fd(inquiry)};
  struct code code = {.read = elf_file_read, .data = &file};
  if (inquiry->has_symbol) {
    code.start = inquiry->symbol.start;
    code.end = inquiry->symbol.end;
  }
  if (code_frame_shape(&code, inquiry->address + follows_call, follows_call,
                       &site->shape))
    return BY_SHAPE;
  return (inquiry->has_symbol ? code_sets_frame_pointer(&code) : follows_call)
             ? BY_FRAME_POINTER
             : DEAD_END;
}

static enum way choose_way(struct inquiry *inquiry, struct site *site,
                           int names_fd) {
  static const enum way go_ways[] = {[GO_FRAME_PLAIN] = BY_SIZE,
                                     [GO_FRAME_OUTERMOST] = OUTERMOST,
                                     [GO_FRAME_LEAVES_GOROUTINE] = TO_GOROUTINE,
                                     [GO_FRAME_UNKNOWN] = DEAD_END};
  struct binary *binary = inquiry->binary;

  if (!binary)
    return BY_FRAME_POINTER;
  if (inquiry->is_go) {
    site->frame_size = inquiry->go.frame_size;
    return go_ways[inquiry->go.frame];
  }
  if (ARCH_IS_ARM64 && inquiry->file->is_vdso)
    return way_in_vdso(inquiry, names_fd);
  if ((site->rule = binary_rule(binary, inquiry->address)))
    return BY_RULE;
  if (binary_is_stub(binary, inquiry->address))
    return BY_SIZE;
  if (inquiry->address - binary->entry < ENTRY_BYTES &&
      !(inquiry->has_symbol && inquiry->symbol.start > binary->entry))
    return OUTERMOST;
  return way_without_rule(inquiry, site);
}

/* Naming */

/* A short false name can keep the demangler busy for years. */
static void make_plain(const struct code_file *file, const char *symbol,
                       char *ret, size_t size) {
  struct hazard hazard = file->hazard, outer;
  char plain[SYMBOL_SIZE];

  hazard.kind = HAZARD_DEMANGLING;
  if (hazard_begin(hazard, &outer) && demangle(symbol, plain))
    text_format(ret, size, "%s", plain);
  else if (ret != symbol)
    text_format(ret, size, "%s", symbol);
  hazard_end(outer);
}

/* Leaves a name and a start in `symbol`, and returns what follows the name. */
static const char *name_function(struct inquiry *inquiry,
                                 const struct site *site) {
  struct found_symbol *symbol = &inquiry->symbol;
  const char *file = basename(inquiry->file->path);
  bool is_stub =
      inquiry->binary && binary_is_stub(inquiry->binary, inquiry->address);
  bool is_signal = site->way == BY_SIGNAL;

  if (site->rule)
    dwarf_frame_info(site->rule, NULL, NULL, &is_signal);
  if (inquiry->is_go) {
    text_format(symbol->name, SYMBOL_SIZE, "%s", inquiry->go.name);
    symbol->start = inquiry->go.start;
    return "";
  }
  if (inquiry->has_symbol && !is_signal)
    return is_stub ? "@plt" : inquiry->file->is_vdso ? "@vdso" : "";
  symbol->start = inquiry->address;
  if (is_signal || is_stub) {
    text_format(symbol->name, SYMBOL_SIZE, "%s", is_stub ? file : "[signal]");
    return is_stub ? "@plt" : "";
  }
  if (site->rule)
    binary_function_start(inquiry->binary, inquiry->address, &symbol->start);
  text_format(symbol->name, SYMBOL_SIZE, "%s+0x%" PRIx64, file, symbol->start);
  return "";
}

static void find_lines(const struct inquiry *inquiry,
                       struct source_lines *ret) {
  struct hazard hazard = inquiry->file->hazard, outer;

  if (inquiry->is_go) {
    go_table_lines(&inquiry->binary->go, &inquiry->go, inquiry->address, ret);
    return;
  }
  hazard.kind = HAZARD_DEBUG_FILE;
  if (hazard_begin(hazard, &outer) && inquiry->binary)
    debug_info_lines(inquiry->binary->debug_info, inquiry->address, ret);
  hazard_end(outer);
  for (size_t i = 0; i + 1 < ret->count; i++)
    make_plain(inquiry->file, ret->items[i].function, ret->items[i].function,
               PLACE_NAME_SIZE);
}

static enum name_problem problem_of(const struct binary *binary, int names_fd) {
  if (!binary || names_fd < 0)
    return NAMES_UNREADABLE;
  return binary->incomplete             ? NAMES_TOO_LARGE
         : binary->lacks_room_for_lines ? NAMES_LINES_TOO_LARGE
                                        : NAMES_COMPLETE;
}

/*
 * A place has the address of its function in the file, and not that of the
 * instruction. So processes share it, and a long recording has few stacks.
 */
static void describe(struct inquiry *inquiry, struct site *site,
                     struct place_facts facts) {
  const struct binary *binary = inquiry->binary;
  const char *suffix = name_function(inquiry, site);
  char name[SYMBOL_SIZE];
  struct source_lines lines;

  make_plain(inquiry->file, inquiry->symbol.name, name, sizeof(name));
  text_append(name, sizeof(name), "%s", suffix);
  text_append(inquiry->symbol.name, SYMBOL_SIZE, "%s", suffix);
  lines.count = 0;
  find_lines(inquiry, &lines);
  if (binary) {
    const struct segment *last = &binary->segments[binary->nr_segments - 1];

    facts.address = inquiry->symbol.start;
    facts.start = binary->segments[0].address;
    facts.offset = binary->segments[0].offset;
    facts.limit = last->address + last->size;
  }
  walk_describe(
      inquiry->walk, site,
      &(struct code_place){.facts = facts,
                           .file = inquiry->file->path,
                           .build_id = binary ? binary->build_id : NULL,
                           .symbol = inquiry->symbol.name,
                           .name = name,
                           .lines = &lines});
}

static void fill_in(struct inquiry *inquiry, struct site *site,
                    const struct code_range *range) {
  struct walk *walk = inquiry->walk;
  struct code_file *file = inquiry->file;
  struct binary *binary = inquiry->binary;
  int names_fd =
      file->binary ? library_names_fd(walk->library, file, walk->user) : -1;

  if (binary) {
    inquiry->is_go = go_table_find(&binary->go, inquiry->address, &inquiry->go);
    inquiry->has_symbol =
        !inquiry->is_go &&
        binary_symbol(binary, names_fd, inquiry->address, &inquiry->symbol);
  }
  site->way = choose_way(inquiry, site, names_fd);

  const char *name = inquiry->has_symbol ? inquiry->symbol.name : NULL;
  if (binary && range->flags & RANGE_MAY_BE_PYTHON)
    site->role = python_role(python_build_of(walk->library, file), binary,
                             inquiry->address, name);
  if (name && strcmp(name, "main") == 0)
    site->role = ROLE_MAIN;
  if (text_after(basename(file->path), "_greenlet."))
    site->role = ROLE_GREENLET;

  enum name_problem problem = problem_of(file->binary, names_fd);
  if (name && !(range->flags & RANGE_MAY_BE_PYTHON) &&
      strcmp(name, PYTHON_LOOP) == 0)
    problem = NAMES_PYTHON_EMBEDDED;
  /* A process has its program at a lower address than its libraries. */
  describe(
      inquiry, site,
      (struct place_facts){.problem = (uint8_t)problem,
                           .is_program = range->file == walk->ranges[0].file});
}

bool native_frames(struct walk *walk, const struct code_range *range,
                   enum step *ret) {
  struct code_file *file =
      range->file ? library_get(walk->library, range, walk->user) : NULL;
  uint64_t address = unwind_address(&walk->unwinder), bias = 0, offset;
  bool is_known = file && file->binary &&
                  binary_bias(file->binary, range, &bias) &&
                  binary_offset(file->binary, address - bias, &offset);
  struct hazard outer;
  bool is_new;

  if (!file || (!is_known && range->flags & RANGE_IS_MOVED))
    return false;
  address -= is_known ? bias : range->start - range->offset;

  /* Code without rules is read from where it would go on. */
  uint64_t key = 4 * address + (is_known ? 2 : 0) + walk->unwinder.interrupted;
  struct site *site = sites_get(walk->sites, file->serial, key, &is_new);
  bool is_allowed = hazard_begin(file->hazard, &outer);
  if (is_new)
    fill_in(&(struct inquiry){walk, file, is_known ? file->binary : NULL,
                              .address = address},
            site, range);
  walk_add(walk, site);
  /* libdw decodes a rule's expressions only now. */
  *ret = is_allowed ? site_unwind(site, &walk->unwinder) : STEP_LOST;
  hazard_end(outer);
  return true;
}
