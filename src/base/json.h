// SPDX-License-Identifier: MIT
/* JSON in and out, on top of yajl. */
#ifndef CGPERF_BASE_JSON_H
#define CGPERF_BASE_JSON_H

#include "base/log.h"

#include <stdint.h>
#include <stdio.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_tree.h>

#define JSON_MAX_BYTES ((size_t)16 << 20)
#define JSON_MAX_DEPTH 64

/*
 * Parse a document, to be freed with yajl_tree_free(). A byte order mark and
 * comments are allowed. A syntax error gives -EINVAL and names its line.
 */
int json_parse(const char *text, yajl_val *ret, struct error *error);
int json_load(int dir, const char *path, yajl_val *ret, struct error *error);

/* These give NULL for a missing key, and for anything that is not an object. */
yajl_val json_get(yajl_val object, const char *key);
const char *json_get_string(yajl_val object, const char *key);

/* The number of elements; 0 for anything that is not an array. */
static inline size_t json_length(yajl_val array) {
  return YAJL_IS_ARRAY(array) ? array->u.array.len : 0;
}

/* A generator that prints to `out`; end it with yajl_gen_free(). */
yajl_gen json_writer(FILE *out);

/* The same without any space between the values. */
yajl_gen json_compact_writer(FILE *out);

/* Bytes that are not UTF-8 are written as '?'. */
void json_put_string(yajl_gen writer, const char *text);
void json_put_number(yajl_gen writer, double number);

#endif
