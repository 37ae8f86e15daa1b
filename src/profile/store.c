// SPDX-License-Identifier: MIT
#include "profile/store.h"

#include "base/hash.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BLOCK_BYTES ((size_t)64 << 10)

struct arena_block {
  struct arena_block *older;
  uint64_t words[];
};

struct index_slot {
  uint32_t hash, id; /* id 0: the slot is free */
};

void *arena_take(struct arena *arena, size_t size) {
  size = roundup(size, sizeof(uint64_t));
  if (!arena->newest || size > arena->left) {
    size_t room = MAX(size, BLOCK_BYTES);
    struct arena_block *block = calloc(1, sizeof(*block) + room);

    if (!block)
      return NULL;
    block->older = arena->newest;
    *arena = (struct arena){block, room};
  }
  arena->left -= size;
  return (char *)arena->newest->words + arena->left;
}

void *arena_copy(struct arena *arena, const void *data, size_t size) {
  void *copy = arena_take(arena, size);

  return copy && size ? memcpy(copy, data, size) : copy;
}

void arena_done(struct arena *arena) {
  for (struct arena_block *block = arena->newest, *older; block;
       block = older) {
    older = block->older;
    free(block);
  }
  *arena = (struct arena){0};
}

uint32_t index_next(const struct index *index, uint64_t hash, size_t *cursor) {
  while (index->count) {
    struct index_slot slot =
        index->slots[(hash + (*cursor)++) & (index->capacity - 1)];

    if (!slot.id || slot.hash == (uint32_t)hash)
      return slot.id;
  }
  return 0;
}

static void place(struct index *index, struct index_slot slot) {
  size_t mask = index->capacity - 1, i = slot.hash & mask;

  while (index->slots[i].id)
    i = (i + 1) & mask;
  index->slots[i] = slot;
  index->count++;
}

int index_add(struct index *index, uint64_t hash, uint32_t id) {
  if (2 * index->count >= index->capacity) {
    struct index grown = {.capacity = MAX(2 * index->capacity, 64)};

    grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
    if (!grown.slots)
      return -ENOMEM;
    for (size_t i = 0; i < index->capacity; i++)
      if (index->slots[i].id)
        place(&grown, index->slots[i]);
    free(index->slots);
    *index = grown;
  }
  place(index, (struct index_slot){(uint32_t)hash, id});
  return 0;
}

void index_done(struct index *index) {
  free(index->slots);
  *index = (struct index){0};
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = 0;

    memcpy(&word, (const char *)data + at, MIN(size - at, sizeof(word)));
    hash = (hash + word + 1) * HASH_MULTIPLIER;
    hash ^= hash >> 32;
  }
  return hash;
}
