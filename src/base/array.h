// SPDX-License-Identifier: MIT
/* Growable arrays of any type. A zeroed array is empty; free() its items. */
#ifndef CGPERF_BASE_ARRAY_H
#define CGPERF_BASE_ARRAY_H

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#define COUNT_OF(fixed) (sizeof(fixed) / sizeof((fixed)[0]))

#define ARRAY(type)                                                            \
  struct {                                                                     \
    type *items;                                                               \
    size_t count, capacity;                                                    \
  }

/* Makes room for `extra` more items. Returns 0 or -ENOMEM. */
#define array_reserve(array, extra)                                            \
  ((array)->capacity - (array)->count >= (extra)                               \
       ? 0                                                                     \
       : array_grow(&(array)->items, &(array)->capacity,                       \
                    (array)->count + (extra), sizeof(*(array)->items)))

/* Appends a value. Returns 0 or -ENOMEM. */
#define array_push(array, ...)                                                 \
  (array_reserve(array, 1) < 0                                                 \
       ? -ENOMEM                                                               \
       : ((array)->items[(array)->count++] = (__VA_ARGS__), 0))

/* Points `item` at each item in turn. The array must not grow meanwhile. */
#define ARRAY_FOREACH(item, array)                                             \
  for (__typeof__(&*(array)->items) item = (array)->items;                     \
       item && item < (array)->items + (array)->count; item++)

#define array_sort(array, compare)                                             \
  ((array)->count > 1 ? qsort((array)->items, (array)->count,                  \
                              sizeof(*(array)->items), compare)                \
                      : (void)0)

/* The sign of a - b, for comparison functions. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* For array_reserve(). Returns 0 or -ENOMEM. */
int array_grow(void *items_address, size_t *capacity, size_t needed,
               size_t item_size);

/* Strings that the array owns. */
typedef ARRAY(char *) strings_t;

/* Appends a copy of the text. Returns 0 or -ENOMEM. */
int strings_add(strings_t *strings, const char *text);
void strings_sort(strings_t *strings);
void strings_done(strings_t *strings);

/* Whether both have the same strings in the same order. */
bool strings_equal(const strings_t *a, const strings_t *b);

#endif
