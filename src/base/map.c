// SPDX-License-Identifier: MIT
/* Linear probing in a table that is at most half full. */
#include "base/map.h"

#include "base/hash.h"

#include <errno.h>
#include <stdlib.h>

struct map_slot {
  uint64_t key;
  void *value; /* NULL: the slot is free */
};

static size_t home_of(const struct map *map, uint64_t key) {
  return (size_t)(key * HASH_MULTIPLIER >> 32) & (map->capacity - 1);
}

/* The slot that holds the key, or the free one where it belongs. */
static size_t find(const struct map *map, uint64_t key) {
  size_t i = home_of(map, key);

  while (map->slots[i].value && map->slots[i].key != key)
    i = (i + 1) & (map->capacity - 1);
  return i;
}

static int grow(struct map *map) {
  struct map grown = {.count = map->count,
                      .capacity = map->capacity ? 2 * map->capacity : 16};

  grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
  if (!grown.slots)
    return -ENOMEM;
  for (size_t i = 0; i < map->capacity; i++)
    if (map->slots[i].value)
      grown.slots[find(&grown, map->slots[i].key)] = map->slots[i];
  free(map->slots);
  *map = grown;
  return 0;
}

void *map_get(const struct map *map, uint64_t key) {
  return map->count ? map->slots[find(map, key)].value : NULL;
}

int map_put(struct map *map, uint64_t key, void *value) {
  if (!map_get(map, key)) {
    if (2 * map->count >= map->capacity && grow(map) < 0)
      return -ENOMEM;
    map->count++;
  }
  map->slots[find(map, key)] = (struct map_slot){key, value};
  return 0;
}

void map_remove(struct map *map, uint64_t key) {
  if (!map_get(map, key))
    return;

  /* Pull back each later entry whose probe would now stop at the hole. */
  size_t mask = map->capacity - 1;
  size_t hole = find(map, key);
  for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
    size_t probed = (i - home_of(map, map->slots[i].key)) & mask;
    if (probed >= ((i - hole) & mask)) {
      map->slots[hole] = map->slots[i];
      hole = i;
    }
  }
  map->slots[hole].value = NULL;
  map->count--;
}

void map_done(struct map *map) {
  free(map->slots);
  *map = (struct map){0};
}
