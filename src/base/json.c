// SPDX-License-Identifier: MIT
#include "base/json.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

static int enter(void *depth) {
  return ++*(int *)depth <= JSON_MAX_DEPTH;
}

static int leave(void *depth) {
  --*(int *)depth;
  return 1;
}

static size_t line_at(const char *text, size_t offset) {
  size_t line = 1;

  for (size_t i = 0; i < offset; i++)
    line += text[i] == '\n' && text[i + 1];
  return line;
}

/* yajl_tree_parse() tells no position, and its trees are freed by recursion. */
static int check(const char *text, struct error *error) {
  static const yajl_callbacks callbacks = {.yajl_start_map = enter,
                                           .yajl_end_map = leave,
                                           .yajl_start_array = enter,
                                           .yajl_end_array = leave};
  size_t offset = strlen(text);
  int depth = 0, status = 0;

  yajl_handle parser = yajl_alloc(&callbacks, NULL, &depth);
  if (!parser)
    return fail_errno(error, -ENOMEM);
  yajl_config(parser, yajl_allow_comments, 1);

  yajl_status result = yajl_parse(parser, (const unsigned char *)text, offset);
  if (result == yajl_status_ok)
    result = yajl_complete_parse(parser);
  else
    offset = yajl_get_bytes_consumed(parser);

  if (result == yajl_status_client_canceled) {
    status = fail(error, EINVAL, "line %zu: nested more than %d deep",
                  line_at(text, offset), JSON_MAX_DEPTH);
  } else if (result != yajl_status_ok) {
    char *cause = (char *)yajl_get_error(parser, 0, NULL, 0);
    status = fail(error, EINVAL, "line %zu: %.*s", line_at(text, offset),
                  cause ? (int)strcspn(cause, "\n") : 0, cause ? cause : "");
    yajl_free_error(parser, (unsigned char *)cause);
  }
  yajl_free(parser);
  return status;
}

int json_parse(const char *text, yajl_val *ret, struct error *error) {
  text += text_mark_length(text);

  int status = check(text, error);
  if (status < 0)
    return status;

  yajl_val tree = yajl_tree_parse(text, NULL, 0);
  if (!tree)
    return fail_errno(error, -ENOMEM);
  *ret = tree;
  return 0;
}

int json_load(int dir, const char *path, yajl_val *ret, struct error *error) {
  char *text;

  int status = file_read_text(dir, path, JSON_MAX_BYTES, &text, error);
  if (status < 0)
    return status;
  status = json_parse(text, ret, error);
  free(text);
  return status;
}

yajl_val json_get(yajl_val object, const char *key) {
  const char *path[] = {key, NULL};

  return object ? yajl_tree_get(object, path, yajl_t_any) : NULL;
}

const char *json_get_string(yajl_val object, const char *key) {
  yajl_val value = json_get(object, key);

  return YAJL_GET_STRING(value);
}

static void print(void *out, const char *text, size_t length) {
  fwrite(text, 1, length, out);
}

yajl_gen json_compact_writer(FILE *out) {
  yajl_gen writer = yajl_gen_alloc(NULL);

  if (writer) {
    yajl_gen_config(writer, yajl_gen_print_callback, print, out);
    yajl_gen_config(writer, yajl_gen_validate_utf8, 1);
  }
  return writer;
}

yajl_gen json_writer(FILE *out) {
  yajl_gen writer = json_compact_writer(out);

  if (writer)
    yajl_gen_config(writer, yajl_gen_beautify, 1);
  return writer;
}

void json_put_string(yajl_gen writer, const char *text) {
  unsigned char ascii[PATH_MAX];
  size_t length = 0;

  if (yajl_gen_string(writer, (const unsigned char *)text, strlen(text)) !=
      yajl_gen_invalid_string)
    return;
  for (; *text && length < sizeof(ascii); text++)
    ascii[length++] = *text & 0x80 ? '?' : (unsigned char)*text;
  yajl_gen_string(writer, ascii, length);
}

void json_put_number(yajl_gen writer, double number) {
  char text[32];

  text_format(text, sizeof(text), "%.15g", number);
  yajl_gen_number(writer, text, strlen(text));
}
