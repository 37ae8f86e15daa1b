// SPDX-License-Identifier: MIT
/*
 * Reads and writes the members of JSON objects. A missing number is read as
 * NaN, and NaN is not written.
 */
#ifndef CGPERF_BASE_JSON_MEMBERS_H
#define CGPERF_BASE_JSON_MEMBERS_H

#include "base/json.h"

#include <math.h>

static inline double member_number(yajl_val object, const char *key) {
  yajl_val value = json_get(object, key);

  return YAJL_IS_DOUBLE(value) ? YAJL_GET_DOUBLE(value) : NAN;
}

/* A text that is missing is "". */
static inline const char *member_text(yajl_val object, const char *key) {
  const char *text = json_get_string(object, key);

  return text ? text : "";
}

static inline bool member_is_true(yajl_val object, const char *key) {
  yajl_val value = json_get(object, key);

  return YAJL_IS_TRUE(value);
}

static inline void put_number(yajl_gen json, const char *key, double number) {
  if (isfinite(number)) {
    json_put_string(json, key);
    json_put_number(json, number);
  }
}

static inline void put_string(yajl_gen json, const char *key,
                              const char *text) {
  json_put_string(json, key);
  json_put_string(json, text);
}

static inline void put_bool(yajl_gen json, const char *key, bool value) {
  json_put_string(json, key);
  yajl_gen_bool(json, value);
}

static inline void open_array(yajl_gen json, const char *key) {
  json_put_string(json, key);
  yajl_gen_array_open(json);
}

static inline void open_object(yajl_gen json, const char *key) {
  json_put_string(json, key);
  yajl_gen_map_open(json);
}

#endif
