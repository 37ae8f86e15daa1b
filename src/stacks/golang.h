// SPDX-License-Identifier: MIT
/* Go's own table of functions, pclntab, which survives stripping. */
#ifndef CGPERF_STACKS_GOLANG_H
#define CGPERF_STACKS_GOLANG_H

#include "stacks/source.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It borrows the bytes. A zeroed table is empty. */
struct go_table {
  const uint8_t *bytes;
  size_t size;
  int version;   /* of the layout: 16, 18 or 20 */
  uint64_t text; /* where the code starts; 0 if the table does not say */
  uint64_t count;
  uint64_t names, units, files, values, functions; /* offsets of its parts */

  /* The linker's "go:func.*", which lists the inlined calls. */
  uint64_t inlined_address; /* or 0 */
  const uint8_t *inlined;
  size_t inlined_size;
};

enum go_frame {
  GO_FRAME_PLAIN,
  GO_FRAME_OUTERMOST,
  GO_FRAME_LEAVES_GOROUTINE, /* it may call on the thread's own stack */
  GO_FRAME_UNKNOWN,          /* it changes stacks in some other way */
};

struct go_function {
  const char *name;
  uint64_t start;
  enum go_frame frame;
  uint32_t frame_size; /* at the address, without x86's return address */
  uint64_t record;     /* where the table describes it */
};

/* Whether the bytes begin with a table of Go 1.16 or later, for 64 bits. */
bool go_table_parse(const void *bytes, size_t size, struct go_table *ret);

/*
 * Sets `text` and `inlined_address` from the runtime's moduledata, if that is
 * in the data. `address` is that of the table. The start of .text will not do
 * for `text`, as C code may come first.
 */
bool go_table_find_module(struct go_table *table, uint64_t address,
                          const void *data, size_t size);

bool go_table_find(const struct go_table *table, uint64_t address,
                   struct go_function *ret);

/* Adds the lines of an address in a function, unless they are unknown. */
void go_table_lines(const struct go_table *table,
                    const struct go_function *function, uint64_t address,
                    struct source_lines *ret);

#endif
