// SPDX-License-Identifier: MIT
#include "base/array.h"

#include <stdlib.h>
#include <string.h>

int array_grow(void *items_address, size_t *capacity, size_t needed,
               size_t item_size) {
  size_t doubled = *capacity * 2;
  size_t wanted = doubled > needed ? doubled : needed;
  void *items;

  memcpy(&items, items_address, sizeof(items));
  items = reallocarray(items, wanted, item_size);
  if (!items)
    return -ENOMEM;
  memcpy(items_address, &items, sizeof(items));
  *capacity = wanted;
  return 0;
}

int strings_add(strings_t *strings, const char *text) {
  char *copy = strdup(text);

  if (!copy || array_push(strings, copy) < 0) {
    free(copy);
    return -ENOMEM;
  }
  return 0;
}

void strings_done(strings_t *strings) {
  ARRAY_FOREACH (text, strings)
    free(*text);
  free(strings->items);
  *strings = (strings_t){0};
}

static int compare_strings(const void *a, const void *b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(strings_t *strings) {
  array_sort(strings, compare_strings);
}

bool strings_equal(const strings_t *a, const strings_t *b) {
  bool equal = a->count == b->count;

  for (size_t i = 0; equal && i < a->count; i++)
    equal = strcmp(a->items[i], b->items[i]) == 0;
  return equal;
}
