// SPDX-License-Identifier: MIT
/* A hash table from integers to pointers. A zeroed map is empty. */
#ifndef CGPERF_BASE_MAP_H
#define CGPERF_BASE_MAP_H

#include <stddef.h>
#include <stdint.h>

struct map {
  struct map_slot *slots;
  size_t count, capacity;
};

/* NULL if the key is absent. */
void *map_get(const struct map *map, uint64_t key);

/* `value` is not NULL. Replacing the value of a key cannot fail. */
int map_put(struct map *map, uint64_t key, void *value);

void map_remove(struct map *map, uint64_t key);

/* Frees the table, not what its values point to. */
void map_done(struct map *map);

#endif
