// SPDX-License-Identifier: MIT
#include "stacks/demangle.h"

#include <libiberty/demangle.h>
#include <string.h>

struct output {
  char *text;
  size_t length;
  bool too_long;
};

static void append(const char *piece, size_t length, void *data) {
  struct output *output = data;

  output->too_long |= length >= SYMBOL_SIZE - output->length;
  if (output->too_long)
    return;
  memcpy(output->text + output->length, piece, length);
  output->length += length;
  output->text[output->length] = '\0';
}

bool demangle(const char *name, char ret[SYMBOL_SIZE]) {
  struct output rust = {.text = ret}, cxx = {.text = ret};

  if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
    return false;
  /* Rust's older names are also valid as C++. */
  if (rust_demangle_callback(name, DMGL_NO_OPTS, append, &rust))
    return rust.length > 0 && !rust.too_long;
  return cplus_demangle_v3_callback(name, DMGL_NO_OPTS, append, &cxx) &&
         cxx.length > 0 && !cxx.too_long;
}
