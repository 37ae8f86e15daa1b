// SPDX-License-Identifier: MIT
#include "monitor/block.h"

#include <stdlib.h>
#include <string.h>

static void free_selectors(selectors_t *selectors) {
  ARRAY_FOREACH (selector, selectors)
    selector_done(selector);
  free(selectors->items);
}

void block_done(struct block *block) {
  free_selectors(&block->match);
  free_selectors(&block->ignore);
  free(block->name);
  strings_done(&block->collect);
  strings_done(&block->send);
}

int block_add_selector(selectors_t *selectors, const char *text,
                       struct error *error) {
  if (array_reserve(selectors, 1) < 0)
    return fail_errno(error, -ENOMEM);

  int status = selector_parse(text, &selectors->items[selectors->count], error);
  selectors->count += status == 0;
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

  ARRAY_FOREACH (selector, &block->match)
    enough |= !selector->is_name &&
              pattern_wildcards(selector->pattern) >= block->needs.wildcards;
  if (!enough)
    return fail(
        error, EINVAL,
        "Name has %%{%zu}, but no Match has that many wildcards in a path",
        block->needs.wildcards);
  return 0;
}

static bool has_names(const selectors_t *selectors) {
  ARRAY_FOREACH (selector, selectors)
    if (selector->is_name)
      return true;
  return false;
}

/* Without an identity, names match nothing. */
static const struct selector *first_match(const selectors_t *selectors,
                                          const char *path,
                                          const struct identity *identity,
                                          struct captures *ret) {
  ARRAY_FOREACH (selector, selectors)
    if ((identity || !selector->is_name) &&
        selector_matches(selector, path, identity, ret))
      return selector;
  return NULL;
}

bool block_may_select(const struct block *block, const char *path) {
  struct captures ignored;

  return (block->match.count == 0 || has_names(&block->match) ||
          first_match(&block->match, path, NULL, &ignored)) &&
         !first_match(&block->ignore, path, NULL, &ignored);
}

bool block_needs_identity(const struct block *block) {
  return block->kinds || !block->name || block->needs.identity ||
         has_names(&block->match) || has_names(&block->ignore);
}

bool block_select(const struct block *block, const char *path,
                  const struct identity *identity, char ret[NAME_SIZE]) {
  struct captures captures = {0}, ignored;
  const struct selector *match =
      first_match(&block->match, path, identity, &captures);
  struct identity by_path;

  if ((block->match.count && !match) ||
      first_match(&block->ignore, path, identity, &ignored) ||
      (block->kinds && !(block->kinds & identity->kind)))
    return false;
  if (identity && identity->was_named_by_path && !block->kinds &&
      !(match && match->is_name)) {
    by_path = *identity;
    name_from_path(path, by_path.name);
    identity = &by_path;
  }
  return template_expand(block->name ? block->name : "%{name}", path, &captures,
                         identity, ret);
}
