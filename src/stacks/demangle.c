// SPDX-License-Identifier: MIT
#include "stacks/demangle.h"

#include "base/array.h"
#include "base/text.h"

#include <libiberty/demangle.h>
#include <string.h>

struct demangled_name {
  char *text;
  size_t length;
  bool too_long;
};

static void append(const char *piece, size_t length, void *data) {
  struct demangled_name *output = data;

  output->too_long |= length >= SYMBOL_SIZE - output->length;
  if (output->too_long)
    return;
  memcpy(output->text + output->length, piece, length);
  output->length += length;
  output->text[output->length] = '\0';
}

/* The character of an escape such as "$ue4$" or "$LT$", and its length. */
static unsigned long parse_escape(const char *text, size_t *ret_length) {
  static const char names[][5] = {"$SP$", "$BP$", "$RF$", "$LT$",
                                  "$GT$", "$LP$", "$RP$", "$C$"};
  size_t digits = text_after(text, "$u") ? strspn(text + 2, TEXT_HEX) : 0;

  *ret_length = digits + 3;
  if (digits && digits <= 6 && text[digits + 2] == '$')
    return strtoul(text + 2, NULL, 16);
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    *ret_length = strlen(names[i]);
    if (text_after(text, names[i]))
      return (unsigned char)"@*&<>(),"[i];
  }
  return 0;
}

/*
 * In Rust's older names, libiberty decodes only ASCII. From the first other
 * letter on, it leaves the rest of an identifier as it is.
 */
static void decode_rest(char *name) {
  char *out = strstr(name, "$u");
  size_t length;

  if (!out)
    return;

  /* rustc puts "_" before an identifier that would begin with "$". */
  const char *in = out;
  if (out > name && out[-1] == '_' && (out == name + 1 || out[-2] == ':'))
    out--;
  for (; *in; in += length) {
    unsigned long code = parse_escape(in, &length);

    if (code) {
      out = utf8_put(out, (uint32_t)code);
    } else if (text_after(in, "..")) {
      out = mempcpy(out, "::", length = 2);
    } else {
      *out++ = *in;
      length = 1;
    }
  }
  *out = '\0';
}

bool demangle(const char *name, char ret[SYMBOL_SIZE]) {
  struct demangled_name rust = {.text = ret}, cxx = {.text = ret};

  if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
    return false;
  /* Rust's older names are also valid as C++. */
  if (rust_demangle_callback(name, DMGL_NO_OPTS, append, &rust)) {
    if (rust.length > 0)
      decode_rest(ret);
    return rust.length > 0 && !rust.too_long;
  }
  return cplus_demangle_v3_callback(name, DMGL_NO_OPTS, append, &cxx) &&
         cxx.length > 0 && !cxx.too_long;
}
