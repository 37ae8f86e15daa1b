// SPDX-License-Identifier: MIT
#include "monitor/block.h"

#include <stdlib.h>
#include <string.h>

static void free_patterns(patterns_t *patterns) {
  ARRAY_FOREACH (pattern, patterns)
    free(*pattern);
  free(patterns->items);
}

void block_free(struct block *block) {
  if (!block)
    return;
  free_patterns(&block->match);
  free_patterns(&block->ignore);
  free(block->name);
  strings_done(&block->collect);
  strings_done(&block->send);
  free(block);
}

int block_add_pattern(patterns_t *patterns, const char *text,
                      struct error *error) {
  if (array_reserve(patterns, 1) < 0)
    return fail_errno(error, -ENOMEM);

  int status = pattern_parse(text, &patterns->items[patterns->count], error);
  patterns->count += status == 0;
  return status;
}

int block_set_name(struct block *block, const char *template,
                   struct error *error) {
  int status = template_check(template, &block->needs, error);
  if (status < 0)
    return status;
  free(block->name);
  block->name = strdup(template);
  return block->name ? 0 : fail_errno(error, -ENOMEM);
}

int block_check(const struct block *block, struct error *error) {
  bool enough = block->needs.wildcards == 0;

  ARRAY_FOREACH (pattern, &block->match)
    enough |= pattern_wildcards(*pattern) >= block->needs.wildcards;
  if (!enough)
    return fail(error, EINVAL,
                "Name has %%{%zu}, but no Match has that many wildcards",
                block->needs.wildcards);
  return 0;
}

static bool any_matches(const patterns_t *patterns, const char *path,
                        struct captures *ret) {
  ARRAY_FOREACH (pattern, patterns)
    if (pattern_match(*pattern, path, ret))
      return true;
  return false;
}

bool block_matches(const struct block *block, const char *path,
                   struct captures *ret) {
  struct captures ignored;

  ret->count = 0;
  return (block->match.count == 0 || any_matches(&block->match, path, ret)) &&
         !any_matches(&block->ignore, path, &ignored);
}

bool block_needs_identity(const struct block *block) {
  return block->kinds || !block->name || block->needs.identity;
}

bool block_name(const struct block *block, const char *path,
                const struct captures *captures,
                const struct identity *identity, char ret[NAME_SIZE]) {
  if (block->kinds && !(block->kinds & identity->kind))
    return false;
  return template_expand(block->name ? block->name : "%{name}", path, captures,
                         identity, ret);
}
