// SPDX-License-Identifier: MIT
/* How each version of CPython lays out its data, and reading a code object. */
#ifndef CGPERF_STACKS_PYTHON_CODE_H
#define CGPERF_STACKS_PYTHON_CODE_H

#include "stacks/memory.h"
#include "stacks/source.h"

/* All offsets are those of the usual 64-bit build, with the GIL. */
struct python_version {
  struct python_walk walk; /* its first member is an offset in _PyRuntime */
  unsigned minor;          /* 11 for Python 3.11 */
  uint8_t name, line_table, bytecode; /* in a code object */
  uint8_t other_text;                 /* in a string that is not ASCII */
};

/* NULL for a version that we do not know. */
const struct python_version *python_version_find(unsigned minor);

/*
 * Reads the function, file and line of a frame. `code_type` is the address of
 * PyCode_Type. Returns false if its code object has been freed since.
 */
bool python_read_line(const struct python_version *version,
                      const struct process_memory *memory, uint64_t code_type,
                      const struct python_frame *frame,
                      struct source_line *ret);

#endif
