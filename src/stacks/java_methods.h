// SPDX-License-Identifier: MIT
/* The names and lines of Java methods, from a JVM's memory. */
#ifndef CGPERF_STACKS_JAVA_METHODS_H
#define CGPERF_STACKS_JAVA_METHODS_H

#include "stacks/jvm.h"

struct java_method {
  uint64_t body, pool, holder; /* the addresses of its parts and its class */
  uint64_t bytecode, bytecode_size;
};

/* Returns false if no method is at the address. */
bool java_method_read(const struct jvm_view *view, uint64_t address,
                      struct java_method *ret);

/* Adds the line of a bytecode, with a name such as "com.shop.Cart.total". */
bool java_method_add_line(const struct jvm_view *view,
                          const struct java_method *method, uint64_t index,
                          struct source_lines *ret);

/*
 * Adds the lines of an instruction in a compiled method, with those of the
 * methods that were inlined there. Returns false if that had to be estimated.
 */
bool java_compiled_lines(const struct jvm_view *view,
                         const struct jvm_blob *blob, uint64_t pc,
                         bool is_after_call, struct source_lines *ret);

#endif
