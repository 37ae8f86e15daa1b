// SPDX-License-Identifier: MIT
#include "stacks/site.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define MAX_VDSO_INSTRUCTIONS 512 /* in one function */
#define ENTRY_BYTES 64 /* of code at an entry point, which may have no rule */

/* Unwinding */

/* arm64's vDSO has no rules, and its busiest functions have no frame either. */
static enum way way_in_vdso(const struct site *site,
                            const struct binary *binary, int fd,
                            uint64_t address) {
  uint32_t code[MAX_VDSO_INSTRUCTIONS];
  char name[SYMBOL_SIZE];
  uint64_t start;

  /* A handler returns to the very start of this, as if a call preceded it. */
  if (binary_symbol(binary, fd, address + 1, &start, name) &&
      strcmp(name, "__kernel_rt_sigreturn") == 0)
    return BY_SIGNAL;
  if (!binary_symbol(binary, fd, address, &start, name))
    return BY_FRAME_POINTER;

  uint64_t size = address - start;
  if (size > sizeof(code) ||
      pread(fd, code, size, (off_t)(site->offset - size)) != (ssize_t)size)
    return BY_FRAME_POINTER;
  for (size_t i = 0; i < size / sizeof(*code); i++)
    if ((code[i] & 0xfe407fff) == 0xa8007bfd ||
        (code[i] & 0xff8003ff) == 0xd10003ff)
      return BY_FRAME_POINTER; /* stp x29, x30, [sp...] or sub sp, sp */
  return BY_SIZE;
}

void site_init(struct site *site, const struct code_file *file, int names_fd,
               uint64_t offset) {
  static const enum way go_ways[] = {[GO_FRAME_PLAIN] = BY_SIZE,
                                     [GO_FRAME_OUTERMOST] = OUTERMOST,
                                     [GO_FRAME_UNKNOWN] = DEAD_END};
  struct binary *binary = file->binary;
  struct go_function go;
  uint64_t address;

  *site = (struct site){.serial = file->serial, .offset = offset};
  if (!binary || !binary_address(binary, offset, &address))
    return;
  if (go_table_find(&binary->go, address, &go)) {
    site->way = go_ways[go.frame];
    site->frame_size = go.frame_size;
  } else if (ARCH_IS_ARM64 && file->is_vdso) {
    site->way = way_in_vdso(site, binary, names_fd, address);
  } else if ((site->rule = binary_rule(binary, address))) {
    site->way = BY_RULE;
  } else if (binary_is_stub(binary, address)) {
    site->way = BY_SIZE;
  } else if (address - binary->entry < ENTRY_BYTES) {
    site->way = OUTERMOST;
  }
}

void site_done(struct site *site) {
  free(site->rule);
  *site = (struct site){0};
}

enum step site_unwind(const struct site *site, struct unwinder *unwinder) {
  switch (site->way) {
  case BY_FRAME_POINTER:
    return unwind_by_frame_pointer(unwinder);
  case BY_RULE:
    return unwind_by_rule(unwinder, site->rule);
  case BY_SIZE:
    return unwind_by_size(unwinder, site->frame_size);
  case BY_SIGNAL:
    return unwind_signal(unwinder);
  default:
    return site->way == OUTERMOST ? STEP_OUTERMOST : STEP_LOST;
  }
}

/* Naming */

/* Moves *address to the start of the function, where that is known. */
static void find_symbol(const struct site *site, const struct code_file *file,
                        const struct binary *binary, int names_fd,
                        uint64_t *address, char ret[SYMBOL_SIZE]) {
  struct go_function go;
  bool is_signal = false;

  if (site->rule)
    dwarf_frame_info(site->rule, NULL, NULL, &is_signal);
  if (binary && go_table_find(&binary->go, *address, &go)) {
    text_format(ret, SYMBOL_SIZE, "%s", go.name);
    *address = go.start;
  } else if (site->way == BY_SIGNAL || is_signal) {
    text_format(ret, SYMBOL_SIZE, "[signal]");
  } else if (binary && binary_is_stub(binary, *address)) {
    text_format(ret, SYMBOL_SIZE, "%s@plt", basename(file->path));
  } else if (!binary ||
             !binary_symbol(binary, names_fd, *address, address, ret)) {
    if (site->rule)
      *address = binary_function_start(binary, *address);
    text_format(ret, SYMBOL_SIZE, "%s+0x%" PRIx64, basename(file->path),
                *address);
  } else if (file->is_vdso) {
    text_append(ret, SYMBOL_SIZE, "@vdso");
  }
}

/* A short false name can keep the demangler busy for years. */
static bool try_to_demangle(const struct code_file *file, const char *symbol,
                            char ret[SYMBOL_SIZE]) {
  struct hazard hazard = file->hazard, outer;

  hazard.kind = HAZARD_DEMANGLING;
  bool done = hazard_begin(hazard, &outer) && demangle(symbol, ret);
  hazard_end(outer);
  return done;
}

static enum name_problem problem_of(const struct code_file *file,
                                    int names_fd) {
  if (!file->binary || names_fd < 0)
    return NAMES_UNREADABLE;
  return file->binary->incomplete ? NAMES_TOO_LARGE : NAMES_COMPLETE;
}

/*
 * A place stands for a function at its address in the file, so processes share
 * it, and a long recording has few different stacks.
 */
int site_describe(const struct site *site, const struct code_file *file,
                  int names_fd, struct place_facts facts, struct channel *out) {
  const struct binary *binary = file->binary;
  char symbol[SYMBOL_SIZE], plain[SYMBOL_SIZE];
  uint64_t address = site->offset;

  if (binary && !binary_address(binary, site->offset, &address))
    binary = NULL;
  find_symbol(site, file, binary, names_fd, &address, symbol);
  facts.problem = (uint16_t)problem_of(file, names_fd);
  if (binary) {
    const struct segment *last = &binary->segments[binary->nr_segments - 1];

    facts.address = address;
    facts.start = binary->segments[0].address;
    facts.offset = binary->segments[0].offset;
    facts.limit = last->address + last->size;
  }

  const struct iovec parts[1 + PLACE_TEXTS] = {
      {&facts, sizeof(facts)},
      [1 + PLACE_NAME] =
          text_part(try_to_demangle(file, symbol, plain) ? plain : symbol),
      [1 + PLACE_SYMBOL] = text_part(symbol),
      [1 + PLACE_FILE] = text_part(file->path),
      [1 + PLACE_BUILD_ID] = text_part(binary ? binary->build_id : "")};
  return channel_put_parts(out, FROM_STACKS_PLACE, parts, COUNT_OF(parts));
}
